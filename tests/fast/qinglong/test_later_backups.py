"""Adopting one installation again, from a later, the same or an earlier backup."""

import re
from itertools import count
from pathlib import Path

import pytest
from support.jobs import one_database
from support.qinglong import SYSTEM, adopt, build, write

from ql3.deployment.script_files import UNCHANGED
from ql3.model.adoption import Source
from ql3.model.tasks.members import Member
from ql3.model.tasks.stored_options import options_of
from ql3.model.units import DAY
from ql3.operations.tasks import adoptions, tasks
from ql3.operations.variables import variables
from ql3.qinglong.v2.adoption import installation, tables
from ql3.runner.local import working_copies
from ql3.scripts import files
from ql3.store import definitions, members

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.

FILES = {"scripts/a.sh": "a1", "scripts/b.sh": "b1", "config/config.sh": "export A=1"}
CRONS = [
    {"id": 1, "schedule": "0 8 * * *"},
    {"id": 2, "schedule": "0 8 * * *", "command": "task b.sh"},
]
WRITTEN = ("task_revisions", "trigger_revisions", "variable_versions", "adoptions", "audit")


@pytest.fixture
def backup(tmp_path):
    """Return a function that makes a data folder. Each is a day newer than the one before."""
    days = count(1)

    def make(crons=CRONS, files=FILES, cookies=None, **rows):
        day = next(days)
        stamp = f"2026-01-{day:02} 00:00:00.000 +00:00"
        envs = [
            {"id": number, "name": "CK", "value": value, "position": -number, "updatedAt": stamp}
            for number, value in (cookies or {1: "ann1", 2: "bob1"}).items()
        ]
        rows["Envs"] = envs + rows.get("Envs", [])
        return build(tmp_path / f"day{day}/data", crons, files, **rows)

    return make


def state(world):
    found = {table: world.db.rows(f"SELECT * FROM {table}") for table in WRITTEN}
    paths = Path(world.deployment.scripts).rglob("*")
    return repr(found), {path: path.is_file() and path.read_bytes() for path in paths}


def move(world, path, **choices):
    """Adopt, check that a dry run foretold it and wrote nothing, and return the rows' fates."""
    before = state(world)
    foretold = adopt(world, path, publish=False, accept=choices.get("accept", []))
    assert state(world) == before
    report = adopt(world, path, **choices)
    assert (report.lines, report.notes) == (foretold.lines, foretold.notes)
    assert (report.status != "unchanged") == (foretold.offers_changes or bool(report.switched))
    return {line.row: line.fate for line in report.lines if line.fate != "adopted"}


def script(world, name):
    return Path(world.deployment.scripts, name)


def cookies(world):
    return [entry.value for entry in world.call(variables.read, name="CK").entries]


def task(world, number):
    return definitions.task(world.db, "default", f"legacy-cron:{number}")


def options(world, number):
    return options_of(task(world, number).stored.read(), world.service.schemas)


def fired_in_a_day(world):
    before = len(world.runs())
    for _ in range(24):
        world.tick(DAY // 24)
    return sorted(run.task_id.removeprefix("legacy-cron:") for run in world.runs()[before:])


def test_a_later_backup_brings_its_changes_and_keeps_the_edits_made_here(world, backup):
    move(
        world, backup([CRONS[0] | {"name": "old", "task_before": "echo", "isPinned": 1}, CRONS[1]])
    )
    world.edit("legacy-cron:1", retries=3, repin=True)
    script(world, "b.sh").write_text("mine")
    world.call(variables.edit_entry, name="CK", entry_id=2, value="bob-here")
    later = backup(
        [
            {"id": 1, "command": "task a.sh now", "schedule": "0 9 * * *", "labels": ["x"]},
            CRONS[1],
            {"id": 3, "command": "task new/c.sh"},
        ],
        FILES | {"scripts/a.sh": "a2", "scripts/new/c.sh": "c", "config/config.sh": "export A=2"},
        {1: "ann2", 2: "bob1", 3: "cat1"},
    )
    assert move(world, later) == {
        "1": "changed",
        "3": "new",
        "env:CK": "changed",
        "file:a.sh": "changed",
        "file:ql-config/config.sh": "changed",
    }
    names = ("a.sh", "b.sh", "new/c.sh", "ql-config/config.sh")
    assert [script(world, name).read_text() for name in names] == ["a2", "mine", "c", "export A=2"]
    assert cookies(world) == ["ann2", "bob-here", "cat1"]
    merged = options(world, 1)
    assert (merged.command, merged.retries, merged.env) == ("task a.sh now", 3, {"ID": "1"})
    assert list(merged.labels.values()) == ["x"]
    (trigger,) = definitions.triggers_of_task(world.db, ("default", "legacy-cron:1"))
    assert "0 9 * * *" in repr(trigger.stored.read().spec)

    before = state(world)
    assert move(world, later) == {}
    assert state(world) == before


@one_database
def test_the_cut_over_merges_and_activates_in_one_step(world, backup):
    move(world, backup())
    crons = [{"id": 1, "schedule": "0 9 * * *"}, CRONS[1] | {"isDisabled": 1}, {"id": 3}]
    move(world, backup([cron | {"schedule": "0 9 * * *"} for cron in crons]), active=True)
    assert fired_in_a_day(world) == ["1", "3"]


def test_a_conflict_keeps_this_side_until_it_is_accepted(world, backup):
    move(world, backup())
    world.edit("legacy-cron:1", command="task a.sh here", repin=True)
    script(world, "a.sh").write_text("mine")
    world.call(variables.edit_entry, name="CK", entry_id=1, value="ann-here")
    world.call(variables.rotate_key)
    later = backup(
        [{"id": 1, "command": "task a.sh there", "name": "named"}, CRONS[1]],
        FILES | {"scripts/a.sh": "a2"},
        {1: "ann2", 2: "bob2"},
    )
    rows = ["1", "env:CK", "file:a.sh"]
    for _ in range(2):
        report = adopt(world, later)
        assert [line.row for line in report.lines if line.fate == "conflict"] == rows
        assert not re.search("ann[12]|ann-here", repr(report))
        assert (options(world, 1).command, options(world, 1).name) == ("task a.sh here", "named")
        assert script(world, "a.sh").read_text() == "mine"
        assert cookies(world) == ["ann-here", "bob2"]
    assert move(world, later, accept=["1", "env:CK", "file:*"]) == dict.fromkeys(rows, "changed")
    assert options(world, 1).command == "task a.sh there"
    assert script(world, "a.sh").read_text() == "a2"
    assert cookies(world) == ["ann2", "bob2"]

    script(world, "a.sh").write_text("edited again")
    assert move(world, later, accept=rows) == {}
    assert script(world, "a.sh").read_text() == "edited again"


@one_database
def test_an_earlier_backup_undoes_nothing(world, backup):
    earlier = backup([*CRONS, {"id": 3}], FILES | {"config/task_before.sh": "exit"})
    later = backup(
        [CRONS[0] | {"name": "n"}, CRONS[1]], FILES | {"scripts/a.sh": "a2"}, {1: "ann2"}
    )
    move(world, later)
    before = state(world)[1]
    assert set(move(world, earlier).values()) == {"conflict", "left_out"}
    assert "seems older" in adopt(world, earlier).notes[-1]
    assert (cookies(world), options(world, 1).name, state(world)[1]) == (["ann2"], "n", before)
    assert move(world, later) == {}


@one_database
def test_another_installation_replaces_nothing(world, backup):
    move(world, backup(Apps=[{"name": "system", "client_id": "one"}]))
    other = backup(cookies={1: "x", 2: "y"}, Apps=[{"name": "system", "client_id": "two"}])
    assert move(world, other) == {"env:CK": "conflict"}
    assert cookies(world) == ["ann1", "bob1"]


def test_what_the_source_has_dropped_goes_only_if_accepted(world, backup):
    move(world, backup(Envs=[{"id": 9, "name": "OLD", "value": "x"}]))
    later = backup(CRONS[:1], {"scripts/a.sh": "a1"}, {2: "bob1"})
    rows = ["legacy-cron:2", "env:OLD", "file:b.sh"]
    assert move(world, later) == dict.fromkeys(rows, "conflict") | {"env:CK": "changed"}
    assert cookies(world) == ["bob1"]
    assert script(world, "b.sh").exists()
    assert move(world, later, accept=rows) == dict.fromkeys(rows, "removed")
    assert task(world, 2).head.archived
    assert not script(world, "b.sh").exists()
    assert script(world, "ql-config/config.sh").exists()
    assert move(world, later, accept=rows) == {}


@one_database
def test_what_was_deleted_here_stays_so_unless_accepted(world, backup):
    first = backup()
    move(world, first)
    world.call(tasks.archive, task_id="legacy-cron:2")
    world.call(variables.delete, name="CK")
    script(world, "a.sh").unlink()
    assert move(world, first) == {}
    assert [line.verdict for line in adopt(world, first).lines[:2]] == ["incomplete", "exact"]

    later = backup([CRONS[0], CRONS[1] | {"name": "n"}], FILES | {"scripts/a.sh": "a2"}, {1: "new"})
    rows = ["2", "env:CK", "file:a.sh"]
    assert move(world, later) == dict.fromkeys(rows, "conflict")
    move(world, later, accept=rows, active=True)
    assert (cookies(world), script(world, "a.sh").read_text()) == (["new"], "a2")
    assert fired_in_a_day(world) == ["1", "2"]


@one_database
def test_a_task_is_incomplete_until_a_backup_brings_its_script(world, backup):
    bare = backup(files={"config/config.sh": ""})
    for _ in range(2):
        assert [line.verdict for line in adopt(world, bare).lines[:2]] == ["incomplete"] * 2
    full = backup()
    assert move(world, full) == {
        "1": "changed",
        "2": "changed",
        "file:ql-config/config.sh": "changed",
    }
    assert {line.verdict for line in adopt(world, full).lines} == {"exact"}
    assert {line.verdict for line in adopt(world, backup(files={})).lines} == {"exact"}


@one_database
def test_files_that_a_caller_only_announces_are_not_taken_for_saved(world, backup):
    with installation.opened(str(backup())) as opened:
        source, _ = tables.read(opened, None, world.now_ms)
    source.files = {"a.sh": "0" * 64, "../outside": "0" * 64}
    report = world.call(adoptions.apply, source=source)
    verdicts = {line.row: line.verdict for line in report.lines}
    assert (verdicts["1"], verdicts["file:a.sh"]) == ("incomplete", "broken")
    assert verdicts["file:../outside"] == "broken"


@one_database
def test_a_state_file_that_a_job_has_renewed_is_not_replaced_unasked(world, backup):
    move(world, backup(files=FILES | {"scripts/cookie.txt": "1"}))
    scripts = world.deployment.scripts
    working_copies.refresh(scripts, "top", files=["cookie.txt"], folders=[], owner=UNCHANGED)
    script(world, "ql-work/top/cookie.txt").write_text("renewed here")
    assert move(world, backup(files=FILES | {"scripts/cookie.txt": "2"})) == {
        "file:cookie.txt": "conflict"
    }


@one_database
def test_subscriptions_packages_and_the_channel_follow_too(world, backup):
    def rows(hours, packages, token):
        subscription = {
            "type": "public-repo",
            "url": "https://example.org/demo/jobs.git",
            "schedule_type": "interval",
            "interval_schedule": {"type": "hours", "value": hours},
        }
        gotify = {"type": "gotify", "gotifyUrl": "http://127.0.0.1:1", "gotifyToken": token}
        return {
            "Subscriptions": [subscription],
            "Dependences": [{"name": name, "type": 1} for name in packages],
            "Auths": [SYSTEM, {"type": "notification", "info": gotify}],
        }

    move(world, backup(**rows(1, ["one"], "t1")))
    later = backup(**rows(2, ["one", "two"], "t2"))
    assert move(world, later) == {"sub:1": "changed", "pip": "changed"}
    assert world.db.value("SELECT count(*) FROM channels") == 2
    assert move(world, later) == {}


@one_database
def test_after_0_1_0_a_file_that_differs_is_a_conflict_and_the_rest_is_merged(world, backup):
    earlier, first = backup(cookies={1: "ann0", 2: "bob1"}), backup()
    move(world, first)
    world.db.execute("DELETE FROM adoptions WHERE item LIKE 'file %'")
    world.db.execute("UPDATE adoptions SET key_id = NULL, sealed = NULL")
    world.call(adoptions.apply, source=Source(name="QingLong 2.x files"))
    world.call(files.delete, path="b.sh")
    world.call(variables.edit_entry, name="CK", entry_id=2, value="bob-here")
    assert adopt(world, earlier, publish=False).counts["conflict"] == 1

    crons = [CRONS[0] | {"name": "n"}, CRONS[1]]
    later = backup(
        crons, FILES | {"scripts/a.sh": "a2", "scripts/c.sh": ""}, {1: "ann2", 2: "bob1"}
    )
    assert move(world, later) == {"1": "changed", "env:CK": "changed", "file:a.sh": "conflict"}
    assert cookies(world) == ["ann2", "bob-here"]
    assert (script(world, "b.sh").exists(), script(world, "c.sh").exists()) == (False, True)


@one_database
def test_the_panels_own_files_stay_behind_and_rows_that_name_them_say_so(world, backup):
    own = ["auth.json", "auth.json.bak", "token.json", "grpc/ca.key", "env.sh", "bak/config.sh"]
    data = backup(
        [
            {"command": "task a.sh -- /ql/data/config/tool/a.yaml"},
            {"command": "cat /ql/config/gone"},
        ],
        FILES | {"config/tool/a.yaml": "mine"},
        Envs=[
            {"id": 7, "name": "A", "value": "/ql/data/config/tool"},
            {"id": 8, "name": "B", "value": "/ql/data/config/auth.json"},
            {"id": 9, "name": "C", "value": "/ql/data/log/private-name"},
        ],
    )
    write(data / "config", dict.fromkeys(own, "secret"))
    (data / "config/link.json").symlink_to("auth.json")
    report = adopt(world, data)
    config = script(world, "ql-config")
    copied = {str(path.relative_to(config)) for path in config.rglob("*") if path.is_file()}
    assert copied == {"config.sh", "tool/a.yaml"}
    assert {line.row: line.verdict for line in report.lines} == {
        "1": "translated",
        "2": "incomplete",
        "env:A": "translated",
        "env:B": "incomplete",
        "env:C": "incomplete",
        "env:CK": "exact",
    }
    assert "private-name" not in repr(report)


@one_database
def test_a_script_that_a_pull_has_given_a_task_gets_no_second_unasked(world, backup):
    pull = {"id": 1, "command": "ql repo https://example.org/demo/jobs.git"}
    move(world, backup([pull], {}))
    world.add("pulled")
    member = Member(
        project_id="default", task_id="pulled", folder="demo_jobs", script="demo_jobs/s.js"
    )
    members.save(world.db, [member])
    later = backup([pull, {"id": 2, "command": "task demo_jobs/s.js"}], {})
    assert move(world, later) == {"2": "left_out"}


@one_database
def test_an_operator_learns_nothing_of_a_variable_and_changes_none(world, backup):
    first = backup()
    move(world, first)
    token = world.sign_in("guesser", "operator")
    same = adopt(world, first, token=token)
    renewed = adopt(world, backup(cookies={1: "ann2"}), token=token)
    assert same.lines == renewed.lines
    assert renewed.lines[-1].verdict == "incomplete"
    assert cookies(world) == ["ann1", "bob1"]
