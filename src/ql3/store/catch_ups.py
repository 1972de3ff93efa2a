"""Starts a Backfill for the due times that a Task with `catch_up` has missed."""

from ql3.model.runs.backfills import NewBackfill
from ql3.model.runs.misfires import Stretch
from ql3.model.tasks.definitions import Schemas
from ql3.store import backfills, definitions, due_times, retention
from ql3.store.database import Database, Key


def request(db: Database, schemas: Schemas, task_key: Key, missed: Stretch, now_ms: int) -> None:
    """Have missed times run, by the Backfill that is catching the Task up or else by a new one.

    The caller holds the Task's head, and has stored the Skip for these times.
    """
    if missed.first_ms > missed.last_ms:
        return
    times = due_times.of_task(db, schemas, task_key)
    first_ms = times.after(missed.first_ms - 1)
    if first_ms is None or first_ms > missed.last_ms:
        return

    for backfill in backfills.unfinished_of(db, [task_key]):
        # A Backfill admits a due time once, so it cannot go back over its own Runs.
        can_reach = first_ms > backfill.position_ms or not backfill.admitted
        if backfill.selection == "missed" and backfill.state == "running" and can_reach:
            # Another Trigger may have missed some of the same times.
            backfill.planned += times.count(first_ms, min(missed.last_ms, backfill.from_ms - 1))
            backfill.planned += times.count(max(first_ms, backfill.to_ms + 1), missed.last_ms)
            backfill.from_ms = min(backfill.from_ms, first_ms)
            backfill.to_ms = max(backfill.to_ms, missed.last_ms)
            backfill.position_ms = min(backfill.position_ms, first_ms - 1)
            backfills.save(db, backfill)
            return

    project_id, task_id = task_key
    new = NewBackfill(
        project_id=project_id,
        task_id=task_id,
        first_revision=definitions.task(db, project_id, task_id).head.revision,
        from_ms=first_ms,
        to_ms=missed.last_ms,
        position_ms=first_ms - 1,
        history_from_ms=retention.history_from_ms(db, task_key),
        selection="missed",
        created_at_ms=now_ms,
        planned=times.count(first_ms, missed.last_ms),
    )
    backfills.create(db, new)
