"""The Attempts of a node whose lease has run out: how long each is waited for.

A silent node may only be cut off, with its jobs running. A Run that must not overlap therefore
stays running, and so keeps its Task and its locks' other Tasks from starting, until
its job is known to be gone.
"""

from typing import NamedTuple

from msgspec import UNSET

from ql3.model.errors import Ql3Error
from ql3.model.runs.run import Run
from ql3.model.tasks.definitions import Schemas, Task
from ql3.model.tasks.heads import Stored
from ql3.store import attempts, runs
from ql3.store.database import Database
from ql3.store.nodes import Node


class AwaitedRun(NamedTuple):
    """A Run that was running when its node fell silent."""

    run: Run
    until_ms: int | None
    """When it may be given up, or None if nothing says when its job will be gone."""

    def is_overdue(self, now_ms: int) -> bool:
        """Tell whether it may be given up."""
        return self.until_ms is not None and self.until_ms <= now_ms


def awaited_runs(db: Database, schemas: Schemas, node: Node) -> list[AwaitedRun]:
    """Return the Runs that the database shows as running on a silent node, oldest first."""
    run_ids = [attempt.run_id for attempt in attempts.running(db, node.name)]
    if not run_ids:
        return []
    ignoring_fence = attempts.ignoring_fence(db, node.name)
    awaited = []
    for run, task in runs.with_revisions(db, run_ids):
        until_ms = _wait_ends_ms(
            run,
            node,
            timeout_ms=_timeout_ms(schemas, task),
            obeys_fence=run.run_id not in ignoring_fence,
        )
        awaited.append(AwaitedRun(run=run, until_ms=until_ms))
    return sorted(awaited, key=lambda waited_for: waited_for.run.run_id)


def _wait_ends_ms(run: Run, node: Node, *, timeout_ms: int | None, obeys_fence: bool) -> int | None:
    if not run.must_not_overlap:
        return node.lease_until_ms
    job_gone_at_ms = []
    if obeys_fence:
        job_gone_at_ms.append(node.fence_until_ms)
    if timeout_ms and run.started_at_ms:
        job_gone_at_ms.append(run.started_at_ms + timeout_ms + node.overrun_ms)
    return min(job_gone_at_ms, default=None)


def _timeout_ms(schemas: Schemas, task: Stored[Task]) -> int | None:
    try:
        timeout_ms = schemas.commands.read(task.read().spec).timeout_ms
    except Ql3Error:
        return None
    return None if timeout_ms is UNSET else timeout_ms
