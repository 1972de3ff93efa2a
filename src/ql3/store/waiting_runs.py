"""Finds waiting Runs without reading them, since one that cannot be read may be the trouble."""

from ql3.store.database import Database


def oldest_ids(db: Database, now_ms: int, limit: int) -> list[int]:
    """Return the ids of the Runs that have waited longest, and whose time has come."""
    return db.values(
        """
        SELECT run_id FROM runs {index:runs_waiting}
        WHERE finished_at_ms IS NULL AND state <> 'running' AND not_before_ms <= $now_ms
        ORDER BY not_before_ms, run_id LIMIT $limit
        """,
        now_ms=now_ms,
        limit=limit,
    )
