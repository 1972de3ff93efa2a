"""A definition that a daemon does not understand waits for one that does, and needs no repin."""

import pytest
from support.scheduling import end_runs, fired, reasons, restart, served, skipped

from ql3.daemon.dispatcher import Dispatcher
from ql3.model.specs import TASK_BUDGET, Registry
from ql3.model.tasks.commands import COMMANDS, QINGLONG
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import MINUTE
from ql3.operations.health import status
from ql3.operations.runs import runs
from ql3.operations.tasks import catalog, triggers

OLDER = Schemas(commands=Registry("TASK", TASK_BUDGET, [COMMANDS.descriptors[QINGLONG]]))
"""A version that knows only Tasks without options of ql3's own, such as `overlap: skip`."""


def state(world):
    return world.call(catalog.show_task, task_id="job").state


def test_an_older_daemon_parks_it_and_says_so_and_a_newer_one_takes_it_up(world):
    world.add("job", "* * * * *")
    world.add("plain", "* * * * *", overlap="allow")
    older = world.scheduler(schemas=OLDER)
    world.now_ms += MINUTE
    older.step()

    assert [run.task_id for run in world.runs()] == ["plain"]
    assert state(world) == "unsupported"
    assert reasons(world) == ["unread", "now_unsupported"]
    report = world.call(status.status)
    assert (report.unsupported_triggers, report.damaged_triggers) == (1, 0)
    assert "now_unsupported" in [problem.code for problem in report.problems]
    assert world.call(status.verify).problems == []
    assert "job:1" in world.call(triggers.repin).warnings[0]

    world.tick(5 * MINUTE)
    assert state(world) == "active"
    assert fired(world, "job") == [6 * MINUTE]
    assert ("unsupported", MINUTE, 5 * MINUTE) in skipped(world)
    assert reasons(world, world.now_ms - MINUTE) == ["unsupported"]
    assert world.call(catalog.show_trigger, trigger_id="job").revision == 1


def test_beside_an_older_node_that_always_comes_first_no_due_time_is_lost(world):
    world.add("job", "* * * * *")
    older = world.scheduler(world.connect(), OLDER)
    newer = world.scheduler(world.connect())
    for _ in range(3):
        world.now_ms += MINUTE
        older.step()
        newer.step()
        end_runs(world)
    assert (fired(world), skipped(world)) == ([MINUTE, 2 * MINUTE, 3 * MINUTE], [])


def test_an_older_daemon_does_not_read_what_it_parked_again_and_again(world, monkeypatch):
    world.add("job", "* * * * *")
    older = world.scheduler(schemas=OLDER)
    world.now_ms += MINUTE
    older.step()
    monkeypatch.setattr("ql3.store.cursors.parked", lambda *_: pytest.fail("read again"))
    older.step()
    assert state(world) == "unsupported"


def test_an_intact_trigger_that_release_0_1_0_called_damaged_fires_again(world):
    world.add("job", "* * * * *")
    world.db.execute("UPDATE triggers SET state = 'damaged'")
    world.tick(MINUTE)
    assert (state(world), fired(world)) == ("active", [MINUTE])


def test_the_times_that_a_damaged_trigger_passed_are_put_down_to_the_damage(world):
    world.add("job", "* * * * *")
    world.db.execute("UPDATE triggers SET state = 'damaged'")
    world.tick(5 * MINUTE)
    assert skipped(world) == [("damaged", MINUTE, 4 * MINUTE)]


def test_a_trigger_that_is_parked_as_another_is_resumed_is_taken_up_too(world):
    world.add("job", "* * * * *")
    world.add("plain", "* * * * *", overlap="allow")
    older = world.scheduler(schemas=OLDER)
    world.now_ms += MINUTE
    older.step()
    world.db.execute("UPDATE triggers SET state = 'damaged' WHERE task_id = 'plain'")
    world.call(triggers.disable, trigger_id="job")

    world.now_ms += MINUTE
    older.step()
    assert world.call(catalog.show_task, task_id="plain").state == "active"


def test_a_run_that_an_older_daemon_does_not_understand_waits_and_blocks_no_other(world):
    world.add("job")
    world.call(runs.start, task_id="job")
    with served(world):
        older = Dispatcher(world.db, world.deployment, OLDER, world.node)
        older.step()
        assert not older.step()
        assert [(run.state, run.attempt) for run in world.runs()] == [("queued", 0)]
        assert reasons(world)[0] == "declined"
        assert [problem.code for problem in world.call(status.status).problems] == ["declined"]

    restart(world)
    end_runs(world)
    assert [run.state for run in world.runs()] == ["succeeded"]
