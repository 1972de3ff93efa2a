"""A crontab that release 0.1.0 adopted before, and one that a cluster adopts."""

import pytest
from msgspec import UNSET

from ql3.importers import crontab
from ql3.model.errors import Invalid
from ql3.model.tasks.stored_options import options_of
from ql3.operations.tasks import adoptions
from ql3.operations.tasks.adoption_reports import Choices
from ql3.store import definitions

JOBS = """
RAILS_ENV=production
0 2 * * * /opt/backup.sh && curl example.org
0 2 * * * /opt/backup.sh && curl example.org
0 3 * * * test -x /opt/renew && /opt/renew
"""


def read(world, text=JOBS, dialect=None):
    form = crontab.Format("UTC", system=False, local=False, dialect=dialect)
    return crontab.read_text(text, "jobs", form, world.now_ms)


def adopt_as_0_1_0(world):
    """Adopt the jobs with the ids, commands and masking of that release, and return the ids."""
    source = read(world)
    for row in source.tasks:
        row.task_id, row.former_id = row.former_id or row.task_id, UNSET
        row.options.command = row.unguarded_command or row.options.command
        row.options.idle_exit = row.unguarded_command = UNSET
    source.variables[0].masked = True
    world.call(adoptions.apply, source=source)
    return [row.task_id for row in source.tasks]


def stored_options(world, task_id):
    task = definitions.task(world.db, "default", task_id)
    return options_of(task.stored.read(), world.service.schemas)


@pytest.mark.parametrize("dialect", [None, "busybox"])
def test_a_second_import_finds_the_tasks_under_their_former_ids(world, dialect):
    ids = adopt_as_0_1_0(world)
    assert ids[0].startswith("curl-")
    source = read(world, dialect=dialect)
    report = world.call(adoptions.apply, source=source, choices=Choices(active=True))
    assert [(line.id, line.fate) for line in report.lines[:3]] == [(id, "adopted") for id in ids]
    assert report.switched == 3
    assert world.db.value("SELECT count(*) FROM task_revisions") == 3
    assert not any("no longer in the source" in note for note in report.notes)


def test_the_report_says_how_to_bring_a_guard_and_a_setting_up_to_date(world):
    guarded = adopt_as_0_1_0(world)[-1]
    *_, job, setting = world.call(adoptions.survey, source=read(world)).lines
    assert "--idle-exit 199" in job.reasons[-1]
    assert "--no-mask" in setting.reasons[-1]

    world.edit(guarded, command=read(world).tasks[-1].options.command, idle_exit=199)
    *_, job, _ = world.call(adoptions.survey, source=read(world)).lines
    assert not any("--idle-exit" in reason or "changed" in reason for reason in job.reasons)


@pytest.mark.parametrize(("choice", "label"), [("web1", "web1"), ("any", UNSET)])
def test_a_cluster_adopts_jobs_only_with_a_choice_of_node(world, monkeypatch, choice, label):
    source = read(world, "0 2 * * * /opt/backup.sh")
    token = world.sign_in("mover", "operator")
    monkeypatch.setattr(world.deployment, "clustered", True)
    assert any(
        "--node" in note for note in world.call(adoptions.survey, token, source=source).notes
    )
    with pytest.raises(Invalid, match="--node"):
        world.call(adoptions.apply, token, source=source)
    assert world.db.value("SELECT count(*) FROM task_revisions") == 0

    (line,) = world.call(adoptions.apply, token, source=source, choices=Choices(node=choice)).lines
    assert stored_options(world, line.id).node == label
    (line,) = world.call(adoptions.apply, token, source=source, choices=Choices(active=True)).lines
    assert (line.fate, line.reasons) == ("adopted", [])
