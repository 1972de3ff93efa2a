"""Removing old history, a bounded batch at a time."""

from collections import Counter
from typing import NamedTuple

from ql3.store import counters, schema
from ql3.store.database import Database, Key

BATCH = 128
KEPT_REFUSALS = 10_000
KEPT_NOTICES = 10_000


class Log(NamedTuple):
    run_id: int
    number: int
    project_id: str
    size: int
    finished_at_ms: int


_LOGS = """SELECT a.run_id, a.number, r.project_id, CASE WHEN a.log_expired THEN 0 ELSE a.log_bytes END,
    a.finished_at_ms FROM attempts a %s CROSS JOIN runs r WHERE r.run_id = a.run_id"""


def oldest_logs(db: Database) -> list[Log]:
    sql = (
        _LOGS % "{by attempts_logged}"
        + " AND a.log_bytes > 0 AND NOT a.log_expired ORDER BY a.finished_at_ms LIMIT ?"
    )
    return [Log(*row) for row in db.query(sql, BATCH)]


def logs_of(db: Database, run_ids: list[int]) -> list[Log]:
    """Of every Attempt, since a process that a job left behind may have written after the size was recorded."""
    return [Log(*row) for row in db.query(_LOGS % "" + " AND a.run_id IN {numbers}", run_ids)]


def expire_logs(db: Database, node: str, logs: list[Log]) -> None:
    db.update_rows(
        "attempts",
        "log_expired",
        "run_id, number",
        [(True, log.run_id, log.number) for log in logs],
    )
    freed: Counter[Key] = Counter()
    for log in logs:
        freed[log.project_id, counters.LOG_BYTES] -= log.size
    counters.add(db, node, freed)


def old_runs(db: Database, before_ms: int, keep: int) -> list[int]:
    aged = "SELECT run_id FROM runs {by runs_finished} WHERE finished_at_ms < ? ORDER BY finished_at_ms LIMIT ?"
    surplus = """SELECT run_id FROM runs WHERE run_id <= (SELECT max(run_id) FROM runs) - ?
        AND finished_at_ms + 0 IS NOT NULL ORDER BY run_id LIMIT ?"""
    return [
        run_id for (run_id,) in db.query(aged, before_ms, BATCH) or db.query(surplus, keep, BATCH)
    ]


def delete_runs(db: Database, run_ids: list[int]) -> None:
    _move_horizon(
        db, db.value("SELECT max(created_at_ms) FROM runs WHERE run_id IN {numbers}", run_ids)
    )
    db.execute("DELETE FROM runs WHERE run_id IN {numbers}", run_ids)


def newest_run_ms(db: Database) -> int | None:
    found: int | None = db.value("SELECT created_at_ms FROM runs ORDER BY run_id DESC LIMIT 1")
    return found


def delete_leftovers(db: Database, before_ms: int) -> bool:
    """Skips, refusals and undeliverable notices. Tells whether any went."""
    # Skips go back as far as Runs do, which bounds their number too.
    skips_before = max(before_ms, schema.fact(db, "history_from_ms"))
    newest_skip = db.value("SELECT max(last_ms) FROM skips WHERE last_ms < ?", skips_before)
    if newest_skip is not None:
        _move_horizon(db, newest_skip)
    expiring = "audit {by audit_expiring} WHERE outcome <> 'changed'"
    surplus = db.value(
        f"SELECT sequence FROM {expiring} ORDER BY sequence DESC LIMIT 1 OFFSET ?", KEPT_REFUSALS
    )
    unsent = db.value(
        "SELECT message_id FROM outbox ORDER BY message_id DESC LIMIT 1 OFFSET ?", KEPT_NOTICES
    )
    batches = (
        ("skips", "project_id, trigger_id, first_ms", "skips WHERE last_ms < ?", [skips_before]),
        (
            "audit",
            "sequence",
            f"{expiring} AND (sequence <= ? OR at_ms < ?)",
            [surplus or 0, before_ms],
        ),
        ("outbox", "message_id", "outbox WHERE message_id <= ?", [unsent or 0]),
    )
    deleted = 0
    for table, key, source, parameters in batches:
        sql = f"DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {source} LIMIT ?)"
        deleted += db.execute(sql, *parameters, BATCH)
    return deleted > 0


def _move_horizon(db: Database, removed_ms: int | None) -> None:
    if removed_ms is not None and removed_ms >= schema.fact(db, "history_from_ms"):
        schema.set_fact(db, "history_from_ms", removed_ms + 1)
