"""The counts and the exceptions behind `status`."""

from typing import NamedTuple

import msgspec

from ql3.model.runs.run import Run, Skip
from ql3.model.tasks.heads import TriggerHead
from ql3.store.database import Database, from_row
from ql3.store.runs import run_from_row


class TaskCounts(NamedTuple):
    """How many Tasks of a Project are not archived, and how many of those are enabled."""

    total: int
    enabled: int


class _Failure(msgspec.Struct, kw_only=True):
    run_id: int
    project_id: str
    task_id: str


def task_counts(db: Database, project_id: str) -> TaskCounts:
    """Count a Project's Tasks."""
    sql = """
        SELECT count(*) FROM tasks {index:tasks_by_state}
        WHERE project_id = $project_id AND archived = FALSE AND enabled = $enabled
    """
    enabled = db.value(sql, project_id=project_id, enabled=True)
    disabled = db.value(sql, project_id=project_id, enabled=False)
    return TaskCounts(total=enabled + disabled, enabled=enabled)


def running_count(db: Database, project_id: str) -> int:
    """Count a Project's running Runs."""
    count: int = db.value(
        """
        SELECT count(*)
        FROM attempts a {index:attempts_running}
        {lookup: runs r ON r.run_id = a.run_id}
        WHERE a.finished_at_ms IS NULL AND r.project_id || '' = $project_id
        """,
        project_id=project_id,
    )
    return count


def unfinished_count(db: Database, project_id: str) -> int:
    """Count a Project's Runs that wait or run, from the index alone."""
    count: int = db.value(
        """
        SELECT count(*) FROM runs {index:runs_unfinished}
        WHERE finished_at_ms IS NULL AND project_id = $project_id
        """,
        project_id=project_id,
    )
    return count


def unfinished_counts(db: Database, project_id: str) -> dict[str, int]:
    """Count the same Runs by state, which takes reading each of them."""
    retrying = db.value(
        """
        SELECT count(*) FROM runs {index:runs_unfinished}
        WHERE finished_at_ms IS NULL AND project_id = $project_id AND state = 'retry_wait'
        """,
        project_id=project_id,
    )
    running = running_count(db, project_id)
    queued = unfinished_count(db, project_id) - running - retrying
    counts = {"running": running, "retry_wait": retrying, "queued": queued}
    return {state: count for state, count in counts.items() if count}


def stopped_counts(db: Database, project_id: str) -> dict[str, int]:
    """Count a Project's Triggers that are stale, damaged or unsupported, by state."""
    rows = db.rows(
        """
        SELECT count(*) AS triggers, state FROM triggers {index:triggers_stopped}
        WHERE project_id = $project_id
            AND (state = 'stale' OR state = 'damaged' OR state = 'unsupported')
        GROUP BY state
        """,
        project_id=project_id,
    )
    return {row["state"]: row["triggers"] for row in rows}


def stopped_triggers(db: Database, project_id: str, limit: int) -> list[TriggerHead]:
    """Return a Project's Triggers that are damaged, stale or unsupported, in that order."""
    rows = db.rows(
        """
        SELECT * FROM triggers {index:triggers_stopped}
        WHERE project_id = $project_id
            AND (state = 'stale' OR state = 'damaged' OR state = 'unsupported')
        ORDER BY state LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )
    return [from_row(TriggerHead, row) for row in rows]


def upcoming(db: Database, project_id: str, limit: int) -> list[TriggerHead]:
    """Return a Project's Triggers that are due next."""
    rows = db.rows(
        """
        SELECT * FROM triggers {index:triggers_due}
        WHERE state = 'active' AND next_at_ms >= 0 AND project_id || '' = $project_id
        ORDER BY next_at_ms LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )
    return [from_row(TriggerHead, row) for row in rows]


def failing(db: Database, project_id: str, limit: int) -> list[Run]:
    """Return the last result of each enabled Task for which it was a failure, newest first."""
    # Hiding the Project from the planner makes it walk the primary key, which is already in order.
    rows = db.rows(
        """
        SELECT r.*
        FROM failing f
        {lookup: tasks a ON a.project_id = f.project_id AND a.task_id = f.task_id}
        {lookup: runs r ON r.run_id = f.run_id}
        WHERE f.project_id || '' = $project_id AND a.enabled
        ORDER BY f.run_id DESC LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )
    return [run_from_row(row) for row in rows]


def missed(db: Database, project_id: str, since_ms: int, limit: int) -> list[Skip]:
    """Return the missed due times of enabled Tasks that have had no Run since, newest first."""
    rows = db.rows(
        """
        SELECT s.*
        FROM skips s {index:skips_by_age}
        {lookup: tasks a ON a.project_id = s.project_id AND a.task_id = s.task_id}
        WHERE s.last_ms >= $since_ms AND s.project_id || '' = $project_id AND s.reason = 'missed'
            AND a.enabled
            AND s.last_ms > coalesce((
                SELECT created_at_ms FROM runs {index:runs_of_task}
                WHERE project_id = s.project_id AND task_id = s.task_id
                ORDER BY run_id DESC LIMIT 1), 0)
        ORDER BY s.last_ms DESC LIMIT $limit
        """,
        project_id=project_id,
        since_ms=since_ms,
        limit=limit,
    )
    return [from_row(Skip, row) for row in rows]


def record_results(db: Database, concluded: list[Run]) -> None:
    """Keep the list of failing Tasks in step with Runs that have just succeeded or failed."""
    newest = {run.task_key: run for run in concluded}
    earlier_run_ids = db.values(
        """
        SELECT f.run_id
        FROM {keys:tasks}
        {lookup: failing f ON f.project_id = k.project_id AND f.task_id = k.id}
        """,
        tasks=list(newest),
    )
    if earlier_run_ids:
        db.execute("DELETE FROM failing WHERE run_id {in_list:run_ids}", run_ids=earlier_run_ids)
    failures = [
        _Failure(run_id=run.run_id, project_id=run.project_id, task_id=run.task_id)
        for run in newest.values()
        if run.state != "succeeded"
    ]
    db.insert("failing", failures)
