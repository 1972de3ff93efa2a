"""Moves a World's Runs along without processes, and reads what became of its due times."""

import os
from contextlib import contextmanager

from ql3.daemon.backfiller import Backfiller
from ql3.deployment import wake
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.operations.runs import explanations
from ql3.store import attempts, endings, nodes, queue
from support.world import START


def start_runs(world, slots=256):
    """Claim the Runs that may start, as a dispatcher would, and return their ids."""
    db = world.db
    capacity = world.node.capacity(running=0)._replace(free_slots=slots)
    with db.transaction():
        chosen = [run for run, _ in queue.lock_startable(db, capacity, world.now_ms)]
        attempts.begin(
            db, world.node.name, [attempts.Claim(run=run) for run in chosen], world.now_ms
        )
    return [run.run_id for run in chosen]


def end_runs(world, state="succeeded", exit_code=0, error=None):
    """Start what may start, and end all that runs."""
    start_runs(world)
    outcome = Outcome(state=state, exit_code=exit_code, error=error)
    with world.db.transaction():
        outcomes = {attempt.key: outcome for attempt in attempts.running(world.db, world.node.name)}
        endings.finish(world.db, Schemas(), world.node.name, outcomes, world.now_ms)


def advance_backfills(world):
    """Move the Backfills on, as a dispatcher would, and tell whether any moved."""
    backfiller = Backfiller(world.db, world.deployment, Schemas())
    with world.db.transaction():
        backfiller.advance(world.now_ms)
    return backfiller.moved


def restart(world, boot=None):
    """Record a start of the daemon, in the same boot or in a new one."""
    world.node.started_at_ms = world.now_ms
    world.node.boot = boot or world.node.boot
    with world.db.transaction():
        nodes.join(world.db, world.node)


@contextmanager
def served(world):
    """Show the signs of a live daemon, without one that acts."""
    restart(world)
    listener = wake.listen(world.deployment.wake)
    try:
        yield
    finally:
        os.close(listener)


def fired(world, task_id=None):
    """Return the due times that have Runs, counted from START."""
    return [run.scheduled_for_ms - START for run in world.runs(task_id)]


def skipped(world):
    """Return each Skip's reason, and its first and last due time counted from START."""
    return [(skip.reason, skip.first_ms - START, skip.last_ms - START) for skip in world.skips()]


def why(world, at_ms=None, task_id="job"):
    """Return the findings of `why`."""
    return world.call(explanations.why, task_id=task_id, at_ms=at_ms).findings


def reasons(world, at_ms=None, task_id="job"):
    """Return only their codes."""
    return [finding.code for finding in why(world, at_ms, task_id)]
