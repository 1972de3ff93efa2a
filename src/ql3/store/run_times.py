"""Finds the neighbouring due times that have Runs, which for a manual Run no schedule knows."""

from collections.abc import Collection

from ql3.store.database import Database, Key


def before(db: Database, task_keys: Collection[Key], at_ms: int) -> int | None:
    """Return the last due time before `at_ms` for which any of these Tasks has a Run."""
    found: int | None = db.value(
        """
        SELECT max(r.due_at_ms)
        FROM {keys:tasks}
        {lookup: runs r ON r.project_id = k.project_id AND r.task_id = k.id}
        WHERE r.due_at_ms < $at_ms
        """,
        tasks=list(task_keys),
        at_ms=at_ms,
    )
    return found


def after(db: Database, task_keys: Collection[Key], at_ms: int) -> int | None:
    """Return the first due time after `at_ms` for which any of these Tasks has a Run."""
    found: int | None = db.value(
        """
        SELECT min(r.due_at_ms)
        FROM {keys:tasks}
        {lookup: runs r ON r.project_id = k.project_id AND r.task_id = k.id}
        WHERE r.due_at_ms > $at_ms
        """,
        tasks=list(task_keys),
        at_ms=at_ms,
    )
    return found
