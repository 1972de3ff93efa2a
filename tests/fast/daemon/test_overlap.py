"""What a due time does when its Task is still busy, and how the Skips merge."""

import pytest
from support.scheduling import end_runs, fired, skipped, start_runs
from support.world import at

from ql3.model.units import HOUR, MINUTE, SECOND
from ql3.operations.tasks import tasks


def pass_minutes(world, count):
    for _ in range(count):
        world.tick(MINUTE)
        start_runs(world)


@pytest.mark.parametrize(
    ("overlap", "runs", "skips"),
    [
        ("skip", [("running", None)], [("overlap", 2 * MINUTE, 4 * MINUTE)]),
        ("queue", [("running", None), ("queued", None)], [("backlog", 3 * MINUTE, 4 * MINUTE)]),
        (
            "replace",
            [("running", "replaced"), ("queued", None)],
            [("backlog", 3 * MINUTE, 4 * MINUTE)],
        ),
        ("allow", [("running", None)] * 4, []),
    ],
)
def test_a_job_that_outlasts_its_interval_follows_its_policy(world, overlap, runs, skips):
    world.add("job", "* * * * *", overlap=overlap)
    pass_minutes(world, 4)
    assert [(run.state, run.stop_reason) for run in world.runs()] == runs
    assert skipped(world) == skips


def test_only_neighbours_with_one_reason_merge(world):
    world.add("job", "* * * * *")
    pass_minutes(world, 3)
    world.tick(3 * MINUTE)
    end_runs(world)
    pass_minutes(world, 3)

    assert fired(world) == [MINUTE, 7 * MINUTE]
    assert skipped(world) == [
        ("overlap", 2 * MINUTE, 3 * MINUTE),
        ("missed", 4 * MINUTE, 5 * MINUTE),
        ("overlap", 6 * MINUTE, 6 * MINUTE),
        ("overlap", 8 * MINUTE, 9 * MINUTE),
    ]
    assert world.skips()[-1].behind_run_id == world.runs()[-1].run_id


def test_skips_do_not_merge_across_a_pause(world):
    world.add("job", "* * * * *")
    pass_minutes(world, 2)
    world.call(tasks.disable, task_id="job")
    pass_minutes(world, 1)
    world.call(tasks.enable, task_id="job")
    pass_minutes(world, 1)
    assert skipped(world) == [
        ("overlap", 2 * MINUTE, 2 * MINUTE),
        ("overlap", 4 * MINUTE, 4 * MINUTE),
    ]


def test_two_triggers_of_one_task_that_fall_due_together_overlap(world):
    world.add("job", "0 * * * *", every=["1h"])
    world.tick(HOUR)
    assert (fired(world), skipped(world)) == ([HOUR], [("overlap", HOUR, HOUR)])


@pytest.mark.parametrize(
    ("overlap", "states"),
    [("queue", ["retry_wait"]), ("allow", ["retry_wait"]), ("replace", ["failed", "queued"])],
)
def test_a_run_that_waits_to_retry_is_the_one_waiting_run(world, overlap, states):
    world.add("job", "* * * * *", overlap=overlap, retries=1, retry_delay="1h")
    world.tick(MINUTE)
    end_runs(world, "failed", 1)
    world.tick(MINUTE)
    assert [run.state for run in world.runs()] == states


def test_a_rule_that_fires_every_second_warns_queues_one_run_and_ends_with_its_task(world):
    world.now_ms = at("2027-01-05T09:14:59Z")
    assert "every second" in world.add("job", "* 15 9 * * *", overlap="queue").warnings[0]
    for _ in range(30):
        world.tick(SECOND)
        start_runs(world)
    world.call(tasks.archive, task_id="job")
    world.tick(SECOND)

    assert [run.state for run in world.runs()] == ["running", "cancelled"]
    assert [(skip.reason, skip.last_ms - skip.first_ms) for skip in world.skips()] == [
        ("backlog", 27 * SECOND)
    ]
