"""Skips: the due times that made no Run."""

from collections.abc import Iterable

from ql3.model.runs.run import Skip
from ql3.store import definitions, failures
from ql3.store.database import Database, Key, from_row


def save(db: Database, skips: Iterable[Skip]) -> None:
    """Store Skips. One that starts where a stored one does extends it."""
    latest = {(skip.project_id, skip.trigger_id, skip.first_ms): skip for skip in skips}
    db.upsert("skips", "project_id, trigger_id, first_ms", list(latest.values()))
    failures.record_misses(db, latest.values())


def of_trigger(db: Database, key: Key, until_ms: int, limit: int = 1) -> list[Skip]:
    """Return a Trigger's Skips that began by `until_ms`, newest first."""
    project_id, trigger_id = key
    rows = db.rows(
        """
        SELECT * FROM skips
        WHERE project_id = $project_id AND trigger_id = $trigger_id AND first_ms <= $until_ms
        ORDER BY first_ms DESC LIMIT $limit
        """,
        project_id=project_id,
        trigger_id=trigger_id,
        until_ms=until_ms,
        limit=limit,
    )
    return [from_row(Skip, row) for row in rows]


def missed_at(db: Database, task_key: Key, due_ms: int) -> Skip | None:
    """Return the Skip by which one of a Task's Triggers missed a due time."""
    for trigger in definitions.triggers_of_task(db, task_key):
        for skip in of_trigger(db, trigger.head.key, due_ms):
            if skip.reason == "missed" and skip.last_ms >= due_ms:
                return skip
    return None


def forget_future(db: Database, key: Key, now_ms: int, last_due_ms: int) -> None:
    """Take back what a clock that ran ahead recorded about due times that are still to come."""
    failures.forget_future_miss(db, key, now_ms)
    project_id, trigger_id = key
    db.execute(
        """
        DELETE FROM skips
        WHERE project_id = $project_id AND trigger_id = $trigger_id AND first_ms > $now_ms
        """,
        project_id=project_id,
        trigger_id=trigger_id,
        now_ms=now_ms,
    )
    db.execute(
        """
        UPDATE skips
        SET last_ms = CASE WHEN first_ms > $last_due_ms THEN first_ms ELSE $last_due_ms END
        WHERE project_id = $project_id AND trigger_id = $trigger_id AND last_ms > $now_ms
        """,
        project_id=project_id,
        trigger_id=trigger_id,
        now_ms=now_ms,
        last_due_ms=last_due_ms,
    )
