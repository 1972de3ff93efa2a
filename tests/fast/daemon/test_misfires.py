"""After a gap, a decision admits at most one Run and records the rest."""

import pytest
from support.scheduling import end_runs, fired, restart, skipped
from support.world import START

from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.operations.tasks import tasks, triggers

GRACE = MINUTE


@pytest.mark.parametrize(
    ("misfire", "now", "runs", "missed"),
    [
        ("skip", HOUR - 1, [], None),
        ("skip", HOUR, [HOUR], None),
        ("skip", HOUR + GRACE, [HOUR], None),
        ("skip", HOUR + GRACE + 1, [], (HOUR, HOUR)),
        ("skip", 3 * HOUR + GRACE, [3 * HOUR], (HOUR, 2 * HOUR)),
        ("skip", 3 * HOUR + GRACE + 1, [], (HOUR, 3 * HOUR)),
        ("fire_once", HOUR + GRACE + 1, [HOUR], None),
        ("fire_once", 3 * HOUR, [HOUR], (2 * HOUR, 3 * HOUR)),
    ],
)
def test_the_policy_and_the_grace_choose_the_one_run(world, misfire, now, runs, missed):
    world.add("job", "0 * * * *", misfire=misfire)
    world.tick(now)
    assert fired(world) == runs
    assert skipped(world) == ([("missed", *missed)] if missed else [])


def test_after_three_days_down_only_fire_once_catches_up_and_both_carry_on(world):
    world.add("once", "0 * * * * *", misfire="fire_once")
    world.add("skip", "0 * * * * *", misfire="skip")
    world.deployment.settings.misfire_grace = 10 * SECOND
    world.now_ms += 3 * DAY + 30 * SECOND
    restart(world)
    world.tick()
    end_runs(world)
    world.tick(30 * SECOND)

    assert fired(world, "once") == [MINUTE, 3 * DAY + MINUTE]
    assert fired(world, "skip") == [3 * DAY + MINUTE]
    assert skipped(world) == [("missed", 2 * MINUTE, 3 * DAY), ("missed", MINUTE, 3 * DAY)]
    assert all(skip.daemon_down for skip in world.skips())


def test_waiting_for_a_lock_is_no_misfire(world):
    world.add("hourly", "0 * * * *")
    world.now_ms += HOUR - 1
    world.add("often", "* * * * *")
    world.now_ms += 5 * MINUTE + 1
    world.scheduler().step(waited_ms=5 * MINUTE)

    assert sorted(fired(world)) == [HOUR, HOUR + 5 * MINUTE]
    assert skipped(world) == [("backlog", HOUR, HOUR + 4 * MINUTE)]


@pytest.mark.parametrize("subject", ["task", "trigger"])
def test_time_spent_switched_off_is_no_misfire(world, subject):
    module, name = (
        (tasks, {"task_id": "job"}) if subject == "task" else (triggers, {"trigger_id": "job:1"})
    )
    world.add("job", "0 * * * *", misfire="fire_once")
    world.call(module.disable, **name)
    world.tick(5 * HOUR)
    world.call(module.enable, **name)
    world.tick()
    world.tick(HOUR)
    assert (fired(world), skipped(world)) == ([6 * HOUR], [])


def test_a_repin_keeps_the_cursor_but_a_new_schedule_starts_from_its_commit(world):
    world.add("kept", "0 * * * *", misfire="fire_once")
    world.add("moved", "0 * * * *", misfire="fire_once")
    world.now_ms += 2 * HOUR + 45 * MINUTE
    world.edit("kept", repin=True, command="false")
    world.edit("moved", cron=["30 * * * *"])
    world.tick()

    assert [(run.task_id, run.task_revision, run.scheduled_for_ms) for run in world.runs()] == [
        ("kept", 2, START + HOUR)
    ]
    assert skipped(world) == [("missed", 2 * HOUR, 2 * HOUR), ("superseded", HOUR, 2 * HOUR)]


def test_a_new_revision_at_the_due_instant_does_not_fire_it_again(world):
    world.add("job", "0 * * * *", overlap="allow")
    world.tick(HOUR)
    end_runs(world)
    world.edit("job", cron=["*/30 * * * *"])
    world.tick()
    assert (fired(world), skipped(world)) == ([HOUR], [])
