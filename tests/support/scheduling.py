"""Moves a World's Runs along without processes, and reads what became of its due times."""

import os
from contextlib import contextmanager

from ql3.deployment import wake
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.operations.runs import explanations
from ql3.store import attempts, nodes
from support.world import START


def start_runs(world):
    """Claim every Run that may start, as a dispatcher would."""
    db = world.db
    with db.transaction():
        wanted = attempts.startable(db, world.node.answers_to, world.now_ms, 1000, None)
        attempts.begin(
            db,
            world.node.name,
            [(run, {}) for run, _ in attempts.claimable(db, wanted)],
            world.now_ms,
        )


def end_runs(world, state="succeeded", exit_code=0, error=None):
    """Start what may start, and end all that runs."""
    start_runs(world)
    with world.db.transaction():
        running = [each.key for each in attempts.running(world.db, world.node.name)]
        outcomes = dict.fromkeys(running, Outcome(state, exit_code, error))
        attempts.finish(world.db, Schemas(), world.node.name, outcomes, world.now_ms)


def restart(world, boot=None):
    world.node.started_at_ms, world.node.boot = world.now_ms, boot or world.node.boot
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
    """The due times that have Runs, counted from START."""
    return [run.scheduled_for_ms - START for run in world.runs(task_id)]


def skipped(world):
    """Each Skip's reason, and its first and last due time counted from START."""
    return [(skip.reason, skip.first_ms - START, skip.last_ms - START) for skip in world.skips()]


def why(world, at_ms=None, task_id="job"):
    return world.call(explanations.why, task_id=task_id, at_ms=at_ms).findings


def reasons(world, at_ms=None, task_id="job"):
    return [finding.code for finding in why(world, at_ms, task_id)]
