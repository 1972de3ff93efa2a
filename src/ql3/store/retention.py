"""Removes old history, a bounded batch at a time."""

from collections import Counter

import msgspec

from ql3.store import counters, schema
from ql3.store.database import Database, Key

BATCH = 128
KEPT_REFUSALS = 10_000
KEPT_NOTICES = 10_000


class Log(msgspec.Struct):
    """An Attempt's log, with the size that is counted for it."""

    run_id: int
    number: int
    project_id: str
    size: int
    finished_at_ms: int
    log_expired: bool = False


def oldest_logs(db: Database) -> list[Log]:
    """Return a batch of the logs that are still kept, oldest first."""
    return db.records(
        Log,
        """
        SELECT a.run_id, a.number, r.project_id, a.log_bytes AS size, a.finished_at_ms
        FROM attempts a {index:attempts_logged}
        {lookup: runs r ON r.run_id = a.run_id}
        WHERE a.log_bytes > 0 AND NOT a.log_expired
        ORDER BY a.finished_at_ms LIMIT $limit
        """,
        limit=BATCH,
    )


def logs_of(db: Database, run_ids: list[int]) -> list[Log]:
    """Return the log of every Attempt of these Runs, even of one that is recorded as empty.

    A process that a job left behind may have written after the size was recorded.
    """
    return db.records(
        Log,
        """
        SELECT a.run_id, a.number, r.project_id, a.finished_at_ms,
            CASE WHEN a.log_expired THEN 0 ELSE a.log_bytes END AS size
        FROM attempts a
        {lookup: runs r ON r.run_id = a.run_id}
        WHERE a.run_id {in_list:run_ids}
        """,
        run_ids=run_ids,
    )


def expire_logs(db: Database, node: str, logs: list[Log]) -> None:
    """Record that these logs are gone, and take their sizes off the total."""
    freed: Counter[Key] = Counter()
    for log in logs:
        log.log_expired = True
        freed[log.project_id, counters.LOG_BYTES] -= log.size
    db.update("attempts", logs, columns=("log_expired",), key=("run_id", "number"))
    counters.add(db, node, freed)


def old_runs(db: Database, before_ms: int, keep: int) -> list[int]:
    """Return a batch of finished Runs that are too old, or else of those beyond the newest."""
    aged = db.values(
        """
        SELECT run_id FROM runs {index:runs_finished}
        WHERE finished_at_ms < $before_ms
        ORDER BY finished_at_ms LIMIT $limit
        """,
        before_ms=before_ms,
        limit=BATCH,
    )
    if aged:
        return aged
    # `+ 0` keeps the planner on the primary key, which is already in order.
    return db.values(
        """
        SELECT run_id FROM runs
        WHERE run_id <= (SELECT max(run_id) FROM runs) - $keep AND finished_at_ms + 0 IS NOT NULL
        ORDER BY run_id LIMIT $limit
        """,
        keep=keep,
        limit=BATCH,
    )


def delete_runs(db: Database, run_ids: list[int]) -> None:
    """Delete Runs with their Attempts."""
    newest_ms = db.value(
        "SELECT max(created_at_ms) FROM runs WHERE run_id {in_list:run_ids}", run_ids=run_ids
    )
    _move_start_of_history(db, newest_ms)
    db.execute("DELETE FROM runs WHERE run_id {in_list:run_ids}", run_ids=run_ids)


def history_from_ms(db: Database, task_key: Key) -> int:
    """Return the time from which a Task's history is whole. Only some older Runs are kept."""
    project_id, task_id = task_key
    of_task = db.value(
        """
        SELECT history_from_ms FROM task_usage
        WHERE project_id = $project_id AND task_id = $task_id
        """,
        project_id=project_id,
        task_id=task_id,
    )
    # Release 0.1.0 cut the history of all Tasks at one time.
    return max(of_task or 0, schema.fact(db, "history_from_ms"))


def newest_run_ms(db: Database) -> int | None:
    """Return when the newest Run was admitted."""
    found: int | None = db.value("SELECT created_at_ms FROM runs ORDER BY run_id DESC LIMIT 1")
    return found


def delete_leftovers(db: Database, before_ms: int) -> bool:
    """Delete a batch each of old Skips, refusals and undelivered notices. Tell whether any went."""
    deleted = _delete_skips(db, before_ms) + _delete_refusals(db, before_ms) + _delete_notices(db)
    return deleted > 0


def _delete_skips(db: Database, before_ms: int) -> int:
    # Skips go back as far as Runs do, which bounds their number too.
    before_ms = max(before_ms, schema.fact(db, "history_from_ms"))
    newest_ms = db.value(
        "SELECT max(last_ms) FROM skips WHERE last_ms < $before_ms", before_ms=before_ms
    )
    if newest_ms is None:
        return 0
    _move_start_of_history(db, newest_ms)
    return db.execute(
        """
        DELETE FROM skips WHERE (project_id, trigger_id, first_ms) IN (
            SELECT project_id, trigger_id, first_ms FROM skips
            WHERE last_ms < $before_ms
            ORDER BY last_ms LIMIT $limit)
        """,
        before_ms=before_ms,
        limit=BATCH,
    )


def _delete_refusals(db: Database, before_ms: int) -> int:
    """Delete audit rows of refusals and reads. Those of changes are permanent."""
    newest_surplus = db.value(
        """
        SELECT sequence FROM audit {index:audit_expiring}
        WHERE outcome <> 'changed'
        ORDER BY sequence DESC LIMIT 1 OFFSET $keep
        """,
        keep=KEPT_REFUSALS,
    )
    return db.execute(
        """
        DELETE FROM audit WHERE sequence IN (
            SELECT sequence FROM audit {index:audit_expiring}
            WHERE outcome <> 'changed' AND (sequence <= $newest_surplus OR at_ms < $before_ms)
            ORDER BY sequence LIMIT $limit)
        """,
        newest_surplus=newest_surplus or 0,
        before_ms=before_ms,
        limit=BATCH,
    )


def _delete_notices(db: Database) -> int:
    return db.execute(
        """
        DELETE FROM outbox WHERE message_id IN (
            SELECT message_id FROM outbox ORDER BY message_id DESC LIMIT $limit OFFSET $keep)
        """,
        keep=KEPT_NOTICES,
        limit=BATCH,
    )


def _move_start_of_history(db: Database, removed_ms: int | None) -> None:
    """Record how far back history is whole, so that `why` does not misread what is missing."""
    if removed_ms is not None and removed_ms >= schema.fact(db, "history_from_ms"):
        schema.set_fact(db, "history_from_ms", removed_ms + 1)
