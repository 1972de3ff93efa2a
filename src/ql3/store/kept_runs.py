"""Finds the finished Runs that retention reviews or removes. Each search reads few rows."""

from collections.abc import Iterator

from ql3.model.runs.retention import KeptRun
from ql3.store.database import Database, Key, columns

_PAGE = 16
"""A batch may take from many Tasks, so their Runs are read in pages much smaller than it."""


def by_id(db: Database, run_ids: list[int]) -> list[KeptRun]:
    """Return those of these Runs that exist."""
    return db.records(
        KeptRun,
        f"SELECT {columns(KeptRun)} FROM runs WHERE run_id {{in_list:run_ids}}",
        run_ids=run_ids,
    )


def unreviewed(db: Database, limit: int) -> list[KeptRun]:
    """Return the oldest Runs that have finished and are not counted yet."""
    return db.records(
        KeptRun,
        f"""
        SELECT {columns(KeptRun)} FROM runs {{index:runs_unreviewed}}
        WHERE finished_at_ms IS NOT NULL AND retention IS NULL
        ORDER BY run_id LIMIT $limit
        """,
        limit=limit,
    )


def protected(db: Database, task_keys: list[Key]) -> list[KeptRun]:
    """Return the protected Runs of these Tasks."""
    return db.records(
        KeptRun,
        f"""
        SELECT {columns(KeptRun, "r")}
        FROM {{keys:tasks}}
        {{lookup: runs r ON r.project_id = k.project_id AND r.task_id = k.id
            AND r.retention = 'protected'}}
        """,
        tasks=task_keys,
    )


def standing_failures(db: Database, runs: list[KeptRun]) -> set[int]:
    """Return the ids of those of these Runs whose failure stands in `status`."""
    run_ids = [run.run_id for run in runs]
    return set(
        db.values("SELECT run_id FROM failing WHERE run_id {in_list:run_ids}", run_ids=run_ids)
    )


def inherited_failures(db: Database, task_keys: list[Key]) -> set[int]:
    """Return the ids of the Runs whose failure an unfinished takeover may yet hand back."""
    run_ids = db.values(
        """
        SELECT r.failed_run_id
        FROM {keys:tasks}
        {lookup: runs r ON r.project_id = k.project_id AND r.task_id = k.id
            AND r.finished_at_ms IS NULL}
        WHERE r.failed_run_id IS NOT NULL
        """,
        tasks=task_keys,
    )
    return set(run_ids)


def spare_before(db: Database, before_ms: int, limit: int) -> list[KeptRun]:
    """Return the oldest spare Runs that finished before a time.

    Those that a Backfill has yet to come to are left out, or it would run their times again.
    """
    return db.records(
        KeptRun,
        f"""
        SELECT {columns(KeptRun)} FROM runs {{index:runs_spare}}
        WHERE retention = 'spare' AND finished_at_ms < $before_ms
            AND NOT EXISTS (
                SELECT 1 FROM backfills b {{index:backfills_of_task}}
                WHERE b.project_id = runs.project_id AND b.task_id = runs.task_id
                    AND b.state = 'running'
                    AND runs.due_at_ms > b.position_ms AND runs.due_at_ms <= b.to_ms)
        ORDER BY finished_at_ms LIMIT $limit
        """,
        before_ms=before_ms,
        limit=limit,
    )


def spare_logged_before(db: Database, before_ms: int, limit: int) -> list[KeptRun]:
    """Return the oldest spare Runs that finished before a time and still have a log."""
    return db.records(
        KeptRun,
        f"""
        SELECT {columns(KeptRun)} FROM runs {{index:runs_spare_logged}}
        WHERE retention = 'spare' AND log_space > 0 AND finished_at_ms < $before_ms
        ORDER BY finished_at_ms LIMIT $limit
        """,
        before_ms=before_ms,
        limit=limit,
    )


def spare_of_task(db: Database, task_key: Key) -> Iterator[KeptRun]:
    """Yield a Task's spare Runs, oldest first, except those that a Backfill has yet to come to."""
    return _pages_of_task(
        db,
        task_key,
        f"""
        SELECT {columns(KeptRun)} FROM runs {{index:runs_of_task}}
        WHERE project_id = $project_id AND task_id = $task_id AND run_id > $after
            AND retention = 'spare'
            AND NOT EXISTS (
                SELECT 1 FROM backfills b {{index:backfills_of_task}}
                WHERE b.project_id = runs.project_id AND b.task_id = runs.task_id
                    AND b.state = 'running'
                    AND runs.due_at_ms > b.position_ms AND runs.due_at_ms <= b.to_ms)
        ORDER BY run_id LIMIT $limit
        """,
    )


def spare_logged_of_task(db: Database, task_key: Key) -> Iterator[KeptRun]:
    """Yield a Task's spare Runs that still have a log, oldest first."""
    return _pages_of_task(
        db,
        task_key,
        f"""
        SELECT {columns(KeptRun)} FROM runs {{index:runs_logged_of_task}}
        WHERE project_id = $project_id AND task_id = $task_id AND run_id > $after
            AND log_space > 0 AND retention = 'spare'
        ORDER BY run_id LIMIT $limit
        """,
    )


def _pages_of_task(db: Database, task_key: Key, sql: str) -> Iterator[KeptRun]:
    """Yield the Runs that a statement finds, and read each page only when it is needed."""
    project_id, task_id = task_key
    after = 0
    while True:
        page = db.records(
            KeptRun, sql, project_id=project_id, task_id=task_id, after=after, limit=_PAGE
        )
        yield from page
        if len(page) < _PAGE:
            return
        after = page[-1].run_id
