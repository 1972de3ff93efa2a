"""`status` is unhealthy exactly while something needs a person."""

import pytest
from support.scheduling import end_runs, served

from ql3.model.units import HOUR, MINUTE, YEAR
from ql3.operations.health import dismissals, status
from ql3.operations.runs import runs
from ql3.operations.tasks import tasks, triggers
from ql3.store import channels


@pytest.fixture
def hourly(world):
    world.add("job", "0 * * * *")
    with served(world):
        yield world


def problems(world):
    found = world.call(status.status)
    assert found.healthy == (not found.problems)
    return [problem.code for problem in found.problems]


def test_no_daemon_is_a_problem_only_once_there_is_something_to_run(world):
    assert problems(world) == []
    world.add("job", "0 * * * *")
    assert problems(world) == ["daemon_down"]


def test_a_daemon_that_falls_behind_and_the_miss_that_follows_last_until_the_next_run(hourly):
    hourly.now_ms += HOUR + MINUTE
    assert problems(hourly) == []
    hourly.now_ms += 1
    assert problems(hourly) == ["daemon_late"]
    hourly.tick()
    assert problems(hourly) == ["now_missed"]
    (miss,) = hourly.call(status.status).problems
    assert "job was skipped, because no daemon reached it in time" in miss.sentence
    hourly.call(runs.start, task_id="job")
    assert problems(hourly) == []


def test_a_stale_trigger_is_a_problem_until_it_is_repinned(hourly):
    hourly.edit("job", repin=False, command="false")
    assert (problems(hourly), hourly.call(status.status).stale_triggers) == (["now_stale"], 1)
    hourly.call(triggers.repin)
    assert problems(hourly) == []


def test_damage_is_reported_once_before_and_after_the_daemon_meets_it(hourly):
    hourly.tamper("task_revisions", "content = content || ' '")
    assert problems(hourly) == ["now_damaged"]
    hourly.tick(HOUR)
    assert problems(hourly) == ["now_damaged"]


@pytest.mark.parametrize(
    "ending", [("failed", 1), ("timed_out", 143), ("lost", None, "it died")], ids=str
)
def test_a_bad_ending_is_a_problem_until_a_run_succeeds(hourly, ending):
    hourly.tick(HOUR)
    end_runs(hourly, *ending)
    hourly.tick(HOUR)
    assert problems(hourly) == [ending[0]]
    end_runs(hourly)
    assert problems(hourly) == []


@pytest.mark.parametrize("end", [dismissals.dismiss, tasks.archive], ids=["dismiss", "archive"])
def test_dismissing_or_archiving_a_task_ends_its_problems_and_disabling_does_not(hourly, end):
    hourly.tick(HOUR)
    end_runs(hourly, "failed", 1)
    hourly.tick(HOUR + 30 * MINUTE)
    assert problems(hourly) == ["failed", "now_missed"]
    hourly.call(tasks.disable, task_id="job")
    hourly.now_ms += YEAR
    assert problems(hourly) == ["failed", "now_missed"]
    hourly.call(end, task_id="job")
    assert problems(hourly) == []


def test_a_run_that_no_node_will_take_is_a_problem(hourly):
    hourly.edit("job", repin=True, node="gpu")
    hourly.tick(HOUR)
    assert problems(hourly) == ["no_node"]


def test_a_retry_that_no_node_will_take_is_a_problem(hourly):
    hourly.edit("job", repin=True, retries=1)
    hourly.tick(HOUR)
    end_runs(hourly, "lost", None, "its node died")
    hourly.db.execute("UPDATE runs SET node_label = 'gone'")
    hourly.now_ms += MINUTE
    assert problems(hourly) == ["no_node"]


def test_a_channel_that_fails_is_a_problem(hourly):
    channels.save(
        hourly.db,
        hourly.service.keyring,
        channels.Channel("default", "ops", "JSON", 0, 0),
        "unused",
    )
    hourly.db.execute("UPDATE channels SET failures = 1")
    assert problems(hourly) == ["channel_failing"]
