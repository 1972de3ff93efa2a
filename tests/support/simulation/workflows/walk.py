"""A seeded walk: random actions, then time for all work to end, and then the last judges."""

from contextlib import closing
from random import Random

from ql3.operations.health import status
from support.simulation.workflows import judges
from support.simulation.workflows.actions import Actions

WEIGHTS = {
    "wait": 20,
    "pass_time_unseen": 4,
    "take_one_turn": 6,
    "kill_daemon": 3,
    "start_daemons": 6,
    "edit": 5,
    "reschedule": 1,
    "disable": 1,
    "revive_task": 5,
    "start_backfill": 7,
    "cancel_backfill": 1,
    "run_for": 4,
    "retry_run": 2,
    "cancel_run": 2,
    "add_one_off": 1,
    "set_slots": 3,
    "add_blackout": 3,
    "end_blackout": 4,
    "ask": 3,
}
_MOST_TICKS_TO_DRAIN = 400
_IDLE_TICKS = 2
"""A fan-in's hold may outlast the work above it until the daemon's next look."""


def walk(world, seed, length, *, racing=False):
    """Take `length` actions, and return the record. A failure tells how it came about."""
    random = Random(seed)
    actions = Actions(world, random, racing=racing)
    with closing(actions.machines):
        try:
            actions.set_up()
            for _ in range(length):
                (name,) = random.choices(list(WEIGHTS), list(WEIGHTS.values()))
                actions.take(name)
            _drain(actions)
            _judge_the_end(actions.deployment)
        except Exception as error:
            error.add_note("\n".join([f"Seed {seed}:", *actions.story]))
            raise
    return actions.record


def _drain(actions):
    """Check that everything that waits starts and ends, once nothing is in its way."""
    record = actions.record
    actions.take("clear_the_way")
    last_due_ms = max(task.once_at_ms or 0 for task in record.tasks.values())
    idle_ticks = 0
    for _ in range(_MOST_TICKS_TO_DRAIN):
        actions.start_daemons()
        actions.deployment.tick()
        work = record.unfinished() or record.unfinished_backfill_ids
        is_idle = actions.machines.up() and not work and record.now_ms > last_due_ms
        idle_ticks = idle_ticks + 1 if is_idle else 0
        if idle_ticks == _IDLE_TICKS:
            return
    raise AssertionError(f"work waits for ever: {work}")


def _judge_the_end(deployment):
    record = deployment.record
    judges.judge_backfills(record)
    judges.judge_fan_in(record, "merge")
    judges.judge_catch_ups(record, deployment.world.skips())
    judges.judge_one_offs(record)
    for task_id in record.tasks:
        deployment.judge_gaps(task_id)
    assert not deployment.read(status.verify).problems
