"""Skips: the due times that made no Run."""

from collections.abc import Iterable

from ql3.model.runs.run import Skip
from ql3.store.database import Database, Key


def save(db: Database, skips: Iterable[Skip]) -> None:
    """A Skip that starts where a stored one does extends it."""
    latest = {(skip.project_id, skip.trigger_id, skip.first_ms): skip for skip in skips}
    db.upsert("skips", "project_id, trigger_id, first_ms", list(latest.values()))


def of_trigger(db: Database, key: Key, until_ms: int, limit: int = 1) -> list[Skip]:
    """The Skips that began by `until_ms`, newest first."""
    rest = "FROM skips t WHERE project_id = ? AND trigger_id = ? AND first_ms <= ? ORDER BY first_ms DESC LIMIT ?"
    return db.select(Skip, rest, *key, until_ms, limit)


def forget_future(db: Database, key: Key, now_ms: int, last_due_ms: int) -> None:
    """Take back what a clock that ran ahead recorded about due times that are still to come."""
    db.execute(
        "DELETE FROM skips WHERE project_id = ? AND trigger_id = ? AND first_ms > ?", *key, now_ms
    )
    db.execute(
        "UPDATE skips SET last_ms = CASE WHEN first_ms > ? THEN first_ms ELSE ? END"
        " WHERE project_id = ? AND trigger_id = ? AND last_ms > ?",
        *(last_due_ms, last_due_ms, *key, now_ms),
    )
