"""The flow that every source shares, shown with crontabs."""

import shlex

import pytest
from msgspec import UNSET
from msgspec.structs import replace
from support.routing import add_channel, run, take

from ql3.importers import crontab
from ql3.model.errors import Conflict, Forbidden, Invalid
from ql3.model.units import HOUR
from ql3.model.variables import MAX_VALUE
from ql3.operations.health import channels
from ql3.operations.tasks import adoptions, tasks, triggers
from ql3.operations.tasks.adoption_reports import Choices
from ql3.operations.variables import variables
from ql3.store import adoption_records

PLAIN = "30 * * * * /opt/first.sh\n@hourly /opt/second.sh\n"
MIXED = PLAIN + "30 * * * * date +%F\n61 * * * * /opt/late.sh\n"
SECRET = "API_TOKEN=hunter2\n30 * * * * /opt/sync.sh\n"
REVISION_TABLES = ("task_revisions", "trigger_revisions")
DATA_TABLES = (*REVISION_TABLES, "variable_versions", "adoptions")
TABLES = (*DATA_TABLES, "audit")


@pytest.fixture
def adopt(world, tmp_path):
    """Return a function that adopts, or only surveys, a crontab with the given text."""

    def call(
        text,
        operation=adoptions.apply,
        *,
        token=None,
        system=False,
        accept=(),
        active=None,
        file_name="jobs",
        **fields,
    ):
        path = tmp_path / file_name
        path.write_text(text)
        source = crontab.read(str(path), crontab.Format("UTC", system, local=False), world.now_ms)
        choices = Choices(accept=list(accept), active=active)
        return world.call(operation, token, source=source, choices=choices, **fields)

    return call


def stored(world, tables=TABLES):
    return {table: world.db.value(f"SELECT count(*) FROM {table}") for table in tables}


def results(report):
    return [line.fate for line in report.lines]


def fired_in_an_hour(world):
    before = len(world.runs())
    world.tick(HOUR // 2)
    world.tick(HOUR // 2)
    return sorted(run.task_id.partition("-")[0] for run in world.runs()[before:])


def test_the_report_classes_each_row_and_writes_nothing(world, adopt):
    before = stored(world)
    report = adopt(MIXED + SECRET, adoptions.survey)
    assert [(line.row, line.verdict, line.fate) for line in report.lines] == [
        ("1", "exact", "new"),
        ("2", "translated", "new"),
        ("3", "decision", "left_out"),
        ("4", "broken", "left_out"),
        ("6", "exact", "new"),
        ("5", "translated", "new"),
    ]
    assert report.lines[1].reasons == ["@hourly becomes 0 * * * *"]
    assert all(line.reasons for line in report.lines if line.verdict != "exact")
    assert stored(world) == before


def test_a_bad_row_blocks_nothing_and_only_a_decision_can_be_accepted(world, adopt):
    assert results(adopt(MIXED)) == ["new", "new", "left_out", "left_out"]
    assert results(adopt(MIXED, accept=["3", "4"])) == ["adopted", "adopted", "new", "left_out"]
    assert results(adopt(MIXED)) == ["adopted", "adopted", "adopted", "left_out"]
    assert stored(world)["task_revisions"] == 3
    with pytest.raises(Invalid, match="no row 9"):
        adopt(MIXED, accept=["9"])


def test_a_row_that_only_the_planner_refuses_leaves_nothing_behind(world, adopt):
    report = adopt(PLAIN + "HOME=relative\n@daily /opt/third.sh\n")
    assert [line.verdict for line in report.lines] == ["exact", "translated", "broken"]
    assert list(stored(world, REVISION_TABLES).values()) == [2, 2]


def test_a_task_that_has_the_id_already_is_never_replaced(world, adopt):
    world.add(adopt(PLAIN, adoptions.survey).lines[0].id)
    report = adopt(PLAIN, accept=["1"])
    assert results(report) == ["left_out", "new"]
    assert "a Task with this id exists" in report.lines[0].reasons[0]


def test_a_failure_at_the_last_write_undoes_all_of_them(world, adopt, monkeypatch):
    def fail(*_):
        raise Conflict("the ledger failed")

    monkeypatch.setattr(adoption_records, "save", fail)
    with pytest.raises(Conflict, match="the ledger failed"):
        adopt(SECRET)
    assert not any(stored(world, DATA_TABLES).values())
    assert world.db.value("SELECT count(*) FROM audit WHERE operation = 'task.create'") == 0


def test_triggers_fire_only_between_activation_and_deactivation(world, adopt):
    adopt(PLAIN)
    assert fired_in_an_hour(world) == []
    assert adopt(PLAIN, active=True, publish=False).switched == 2
    assert fired_in_an_hour(world) == ["first", "second"]
    assert adopt(PLAIN, active=False, publish=False).switched == 2
    assert fired_in_an_hour(world) == []


def test_activating_adopts_nothing_unless_asked_to(world, adopt):
    assert adopt(PLAIN, active=True, publish=False).status == "unchanged"
    assert stored(world)["task_revisions"] == 0
    assert adopt(PLAIN, active=True).switched == 2
    assert fired_in_an_hour(world) == ["first", "second"]


def test_running_again_changes_nothing_and_keeps_later_edits(world, adopt):
    first, second, *_ = (line.id for line in adopt(PLAIN + SECRET).lines)
    world.edit(first, command="edited")
    adopt(PLAIN + SECRET, active=True)
    world.call(triggers.disable, trigger_id=f"{second}:1")
    world.call(variables.set_variables, values={"cron.jobs.API_TOKEN": "rotated"})
    before = stored(world, DATA_TABLES)
    report = adopt("# Moved down a line.\n\n" + PLAIN + SECRET, active=True)
    assert report.status == "unchanged"
    assert set(results(report)) == {"adopted"}
    assert "the stored value differs from the source's, and is kept" in report.lines[-1].reasons
    assert stored(world, DATA_TABLES) == before
    assert fired_in_an_hour(world) == ["first", "sync"]
    assert {run.task_revision for run in world.runs(first)} == {2}


def test_an_archived_task_stays_archived(world, adopt):
    world.call(tasks.archive, task_id=adopt(PLAIN).lines[0].id)
    assert adopt(PLAIN, active=True).switched == 1
    assert fired_in_an_hour(world) == ["second"]


def test_the_same_line_in_another_crontab_says_how_to_become_a_second_job(adopt):
    first = adopt("DB_NAME=a\n0 3 * * * /opt/dump.sh\n", file_name="a").lines[0]
    twin = adopt("DB_NAME=b\n0 3 * * * /opt/dump.sh\n", file_name="b").lines[0]
    assert (twin.id, twin.fate) == (first.id, "adopted")
    assert "/a, and its Task keeps the settings" in twin.reasons[0]
    second = adopt("DB_NAME=b\n0 3 * * * /opt/dump.sh # b\n", file_name="b").lines[0]
    assert second.id != first.id
    assert second.fate == "new"


def test_a_long_list_of_vanished_jobs_says_that_it_is_cut(adopt):
    adopt("".join(f"{minute} * * * * /opt/job.sh\n" for minute in range(11)))
    assert adopt(PLAIN).notes[-1].endswith(" and more.")


def test_changes_in_the_source_are_reported_and_not_taken_over(adopt):
    second = adopt(PLAIN).lines[1].id
    report = adopt("PATH=/opt\n30 * * * * /opt/first.sh\n")
    assert report.status == "unchanged"
    assert "has changed in the source" in report.lines[0].reasons[0]
    assert f"no longer in the source, and left as they are: {second}" in report.notes[-1]


def test_a_variable_with_another_value_needs_a_decision_and_so_do_its_jobs(world, adopt):
    world.call(variables.set_variables, values={"cron.jobs.API_TOKEN": "mine"})
    assert results(adopt(SECRET)) == ["left_out", "left_out"]
    assert results(adopt(SECRET, accept=["1"])) == ["new", "new"]
    assert world.call(variables.read, name="cron.jobs.API_TOKEN").entries[0].value == "hunter2"


def test_a_job_waits_for_a_decision_when_its_variable_is_broken(adopt):
    report = adopt(f"@daily /opt/early.sh\nBIG={'x' * (MAX_VALUE + 1)}\n@daily /opt/late.sh\n")
    assert [line.verdict for line in report.lines] == ["translated", "decision", "broken"]


def test_secrets_reach_no_revision_report_or_audit_row(world, adopt):
    report = adopt(
        SECRET
        + "# was: --token hunter2\n@daily PGPASSWORD='hunter2' pg_dump shop\n"
        + "@daily mysqldump -phunter2 shop\n"
        + "export KEY=hunter2 a b c d e\n"
        + "0 3 * * KEY=hunter2 run it\n"
    )
    assert results(report) == ["new", "new", "left_out", "left_out", "left_out", "new", "new"]
    rows = [world.db.rows(f"SELECT * FROM {table}") for table in TABLES]
    assert "pg_dump shop" in repr(rows)
    assert "hunter2" not in repr((rows, report)).lower()


@pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.
def test_mailto_keeps_its_recipients_apart_once_its_advice_is_followed(world, adopt):
    text = """
        MAILTO=ann@example.org
        @daily /opt/ann.sh
        MAILTO="bob+cron@example.org, ann@example.org"
        @daily /opt/both.sh
        MAILTO=bob_cron@example.org
        @daily /opt/other.sh
        MAILTO=""
        @daily /opt/nobody.sh
    """
    report = adopt(text)
    from apprise import Apprise  # Its import warns, which only this test may ignore.

    recipients = {}
    for note in report.notes:
        if "ql3 notify add" in note:
            url, _, name, flag = shlex.split(note.partition("ql3 notify add")[2].rstrip("`"))
            assert flag == "--named-only"
            url = url.replace("DOMAIN", "example.org").replace("SERVER", "127.0.0.1")
            world.call(channels.add, url=url, name=name, named_only=True)
            ((_, recipients[name]),) = Apprise.instantiate(url).targets

    reached = []
    for line in report.lines:
        run(world, line.id, fails=False, log_bytes=1)
        reached.append({recipients[channel] for channel, _ in take(world)})
    assert reached == [
        {"ann@example.org"},
        {"ann@example.org", "bob+cron@example.org"},
        {"bob_cron@example.org"},
        set(),
    ]
    again = adopt(text)
    assert again.status == "unchanged"
    assert "ql3 notify" not in repr(again.notes)
    add_channel(world, "everything")
    assert "ql3 notify edit everything --named-only" in adopt(text).notes[-1]


def test_a_task_that_was_adopted_without_its_mail_channel_is_told_how_to_get_it(adopt, monkeypatch):
    text = "MAILTO=ann@example.org\n@daily /opt/ann.sh\n"
    options_of = crontab.reader.Reader._options
    with monkeypatch.context() as patch:
        patch.setattr(
            crontab.reader.Reader,
            "_options",
            lambda *given: replace(options_of(*given), channels=UNSET),
        )
        adopt(text)
    (line,) = adopt(text).lines
    assert line.reasons[-1].endswith("--channel mail-ann@example.org --repin")
    assert "has changed" not in repr(line.reasons)


def test_mailto_says_that_it_needs_a_channel(adopt):
    assert "to=ADDRESS" in adopt("MAILTO=me\n" + PLAIN, adoptions.survey).notes[-1]
    assert "ql3 notify add" not in repr(adopt(PLAIN, adoptions.survey))


@pytest.mark.parametrize(
    ("too_low", "enough", "text"),
    [
        ("viewer", "operator", PLAIN),
        ("operator", "admin", SECRET),
        ("admin", "owner", "@daily root /opt/job.sh"),
    ],
    ids=["tasks", "variables", "accounts"],
)
def test_adopting_needs_the_role_that_writing_by_hand_would(world, adopt, too_low, enough, text):
    with pytest.raises(Forbidden):
        adopt(text, token=world.sign_in("low", too_low), system="root" in text)
    assert not any(stored(world, DATA_TABLES).values())
    report = adopt(text, token=world.sign_in("high", enough), system="root" in text)
    assert report.status == "created"


def test_an_operator_cannot_guess_a_variable_through_the_report(world, adopt):
    adopt(SECRET)
    token = world.sign_in("guesser", "operator")
    right = adopt(SECRET, adoptions.survey, token=token)
    wrong = adopt(SECRET.replace("hunter2", "hunter3"), adoptions.survey, token=token)
    assert right.lines == wrong.lines
