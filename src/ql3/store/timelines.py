"""Reads that lay Runs out over time."""

import msgspec

from ql3.model.runs.run import RunState
from ql3.store.database import Database, Key

MEASURED_TASKS = 1000
"""How many Tasks get a series of their own in the metrics."""


class TimedRun(msgspec.Struct):
    """A Run's due time and state."""

    due_at_ms: int
    state: RunState


def latest_runs(db: Database, task_key: Key, limit: int) -> list[TimedRun]:
    """Return a Task's latest Runs, newest first."""
    project_id, task_id = task_key
    return db.records(
        TimedRun,
        """
        SELECT due_at_ms, state FROM runs {index:runs_of_task}
        WHERE project_id = $project_id AND task_id = $task_id
        ORDER BY run_id DESC LIMIT $limit
        """,
        project_id=project_id,
        task_id=task_id,
        limit=limit,
    )


def running_task_ids(db: Database, project_id: str, limit: int) -> list[str]:
    """Return the Tasks that have a running Run, the one that has run longest first."""
    return db.values(
        """
        SELECT r.task_id
        FROM attempts a {index:attempts_running}
        {lookup: runs r ON r.run_id = a.run_id}
        WHERE a.finished_at_ms IS NULL AND r.project_id || '' = $project_id
        GROUP BY r.task_id
        ORDER BY min(a.started_at_ms), r.task_id LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )


def last_successes(db: Database, project_id: str) -> dict[str, int]:
    """Return when each of the first enabled Tasks by id last succeeded, or 0 for never."""
    rows = db.rows(
        """
        SELECT t.task_id, (
            SELECT finished_at_ms FROM runs {index:runs_of_task}
            WHERE project_id = t.project_id AND task_id = t.task_id AND state = 'succeeded'
            ORDER BY run_id DESC LIMIT 1
        ) AS succeeded_at_ms
        FROM tasks t
        WHERE t.project_id = $project_id AND t.enabled
        ORDER BY t.task_id LIMIT $limit
        """,
        project_id=project_id,
        limit=MEASURED_TASKS,
    )
    return {row["task_id"]: row["succeeded_at_ms"] or 0 for row in rows}
