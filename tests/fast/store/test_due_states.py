"""Each due time of a Task has one state, from its Runs, its Skips and its revisions."""

from support.scheduling import end_runs, start_runs
from support.world import START

from ql3.model.tasks.definitions import Schemas
from ql3.model.units import HOUR, MINUTE
from ql3.operations.runs import runs
from ql3.store import due_runs, due_states

HOURLY = "0 * * * *"
JOB = "default", "job"


def record(world, task_id="job"):
    """Return the stretches from the start to now, as first hour, count, state and reason."""
    key = "default", task_id
    found = due_states.stretches(world.db, Schemas(), key, START, world.now_ms, world.now_ms)
    return [((s.first_ms - START) // HOUR, s.count, s.state, s.reason) for s in found]


def run_hour(world, *ending):
    world.tick(HOUR)
    start_runs(world)
    end_runs(world, *ending)


def test_every_due_time_has_one_state(world):
    world.add("job", HOURLY)
    run_hour(world, "succeeded", 0)
    run_hour(world, "failed", 1)
    run_hour(world, "failed", 1)
    world.tick(3 * HOUR)
    assert record(world) == [
        (0, 1, "before", None),
        (1, 1, "succeeded", None),
        (2, 2, "failed", "failed"),
        (4, 2, "missed", "missed"),
        (6, 1, "pending", None),
    ]
    world.edit("job", repin=False, command="false")
    world.now_ms += 2 * HOUR + MINUTE
    assert record(world)[-2:] == [(6, 1, "failed", "cancelled"), (7, 2, "missed", "stale")]

    assert due_runs.tallies(world.db, [JOB], START + HOUR, START + 2 * HOUR)[JOB].on_schedule == 1
    page = due_runs.page(world.db, JOB, START + HOUR + 1, world.now_ms, limit=2)
    assert [run.run_id for run in page] == [2, 3]


def test_a_streak_of_like_runs_hides_no_due_time_that_went_otherwise(world):
    world.add("job", HOURLY)
    for _ in range(5):
        run_hour(world, "failed", 1)
    for _ in range(3):
        run_hour(world, "succeeded", 0)
    world.tick(HOUR + HOUR // 2)
    world.now_ms -= HOUR // 2
    for _ in range(3):
        run_hour(world, "succeeded", 0)
    assert record(world)[1:] == [
        (1, 5, "failed", "failed"),
        (6, 3, "succeeded", None),
        (9, 1, "missed", "missed"),
        (10, 3, "succeeded", None),
    ]

    world.call(runs.retry, run_id=3)
    start_runs(world)
    end_runs(world, "succeeded", 0)
    assert record(world)[1:4] == [
        (1, 2, "failed", "failed"),
        (3, 1, "repaired", None),
        (4, 2, "failed", "failed"),
    ]
