"""One Task cannot take every slot, and work that does not start is reported."""

import json

import pytest
from support.scheduling import end_runs, served, start_runs

from ql3.daemon import log
from ql3.daemon.duties.turn import Turn
from ql3.daemon.duties.watch_queue import WatchQueue
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import HOUR, MINUTE, SECOND
from ql3.operations.health import dismissals, status
from ql3.operations.runs import run_details, runs
from ql3.store import attempts, channels, endings


@pytest.fixture
def node(world):
    """A served world with four slots."""
    world.node.concurrency = 4
    with served(world):
        yield world


def fill_slots(world):
    running = len(attempts.running(world.db, world.node.name))
    return start_runs(world, slots=world.node.concurrency - running)


def problems(world):
    return [problem.code for problem in world.call(status.status).problems]


def add_and_start(world, count, prefix="job", **options):
    for number in range(count):
        world.add(f"{prefix}{number}", **options)
        world.call(runs.start, task_id=f"{prefix}{number}")


@pytest.mark.parametrize(("slots", "taken"), [(1, 1), (2, 1), (4, 3), (16, 12)])
def test_a_task_that_hangs_leaves_a_quarter_of_the_slots(node, slots, taken):
    node.node.concurrency = slots
    node.add("hangs", "* * * * *", overlap="allow")
    for _ in range(slots + 1):
        node.tick(MINUTE)
        fill_slots(node)
    assert sum(run.state == "running" for run in node.runs()) == taken

    add_and_start(node, slots)
    assert len(fill_slots(node)) == slots - taken


def test_a_run_that_has_waited_for_a_minute_is_a_problem_until_it_starts(node):
    add_and_start(node, 5)
    fill_slots(node)
    node.now_ms += MINUTE
    assert problems(node) == []
    node.now_ms += 1
    assert problems(node) == ["behind_slots"]
    end_runs(node)
    assert problems(node) == []


def test_a_run_that_the_daemon_leaves_lying_is_not_said_to_be_starting(node):
    add_and_start(node, 1)
    node.now_ms += 2 * MINUTE
    assert problems(node) == ["not_started"]


def test_a_catch_up_run_has_not_waited_since_its_due_time(node):
    node.add("job", "0 * * * *", misfire="fire_once")
    node.tick(HOUR + 30 * MINUTE)
    assert problems(node) == []


def test_a_long_list_says_how_much_it_leaves_out(node):
    add_and_start(node, 44)
    fill_slots(node)
    node.now_ms += 2 * MINUTE
    *shown, more = node.call(status.status).problems
    assert (len(shown), more.code, more.values) == (10, "more", {"count": 30, "listing": "waiting"})

    end_runs(node, "failed", 1)
    *shown, more = node.call(status.status).problems
    assert (len(shown), more.code, more.values) == (10, "more", {"count": 34, "listing": "failing"})
    node.call(dismissals.dismiss_all)
    assert problems(node) == []


def test_dismissing_a_failure_spares_a_newer_one(node):
    node.add("job")
    for _ in range(2):
        node.call(runs.start, task_id="job")
        end_runs(node, "failed", 1)
    assert node.call(dismissals.dismiss, task_id="job", run_id=1).status == "unchanged"
    assert node.call(dismissals.dismiss_all, seen_at_ms=node.now_ms - 1).status == "unchanged"
    assert problems(node) == ["failed"]
    node.call(dismissals.dismiss, task_id="job", run_id=2)
    assert problems(node) == []


@pytest.mark.parametrize("state", ["running", "retry_wait"])
def test_a_run_that_makes_its_task_skip_is_a_problem_after_a_minute(node, state):
    node.add("job", "* * * * *", retries=1, retry_delay="1h")
    node.tick(MINUTE)
    fill_slots(node)
    if state == "retry_wait":
        end_runs(node, "failed", 1)
    node.tick(MINUTE)
    node.tick(MINUTE)
    assert problems(node) == []
    node.tick(SECOND)
    assert problems(node) == ["blocking"]


@pytest.mark.parametrize(("error", "code"), [("no room", "start_fails"), (None, "start_failed")])
def test_a_start_that_came_to_nothing_is_not_called_a_random_delay(node, error, code):
    add_and_start(node, 1)
    for number in (1, 2):
        fill_slots(node)
        with node.db.transaction():
            outcomes = {(1, number): Outcome(state="withdrawn", error=error)}
            endings.finish(node.db, Schemas(), node.node.name, outcomes, node.now_ms)
    assert node.call(run_details.show, run_id=1).finding.code == code


def test_the_log_and_the_channels_hear_once_of_many_runs_that_wait(node, capfd):
    channel = channels.Channel("default", "ops", "JSON", failures=0, not_before_ms=0)
    channels.save(node.db, node.service.keyring, channel, "unused")
    log.configure("info")
    add_and_start(node, 20)
    fill_slots(node)
    watch = WatchQueue(node.db, node.deployment)

    def notices_after(minutes):
        node.now_ms += minutes * MINUTE
        watch.step(Turn(node.db, node.node, started_at=node.now_ms / 1000))
        texts = node.db.values("SELECT notice FROM outbox")
        return [json.loads(text)["finding"]["code"] for text in texts]

    assert notices_after(1) == []
    assert notices_after(1) == ["behind_slots"]
    assert notices_after(10) == ["behind_slots"]
    (line,) = capfd.readouterr().err.splitlines()
    assert line.endswith("run.overdue run=5 project=default task=job4 cause=behind_slots")
