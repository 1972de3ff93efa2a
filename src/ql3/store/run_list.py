"""Pages through a Project's Runs, newest first, without reading more than a page needs.

A state that is common fills its page from the recent Runs, and a rare one has a short index.
`column || ''` hides a column from the planner, which keeps it off that column's indexes where the
primary key is already in the right order.
"""

from ql3.model.runs.run import Run, RunState
from ql3.store.database import Database
from ql3.store.runs import run_from_row

RECENT = 1000
"""How many Runs are read in order before a state counts as rare."""

_IN_ORDER_OF_PROJECT = """
    SELECT * FROM runs
    WHERE project_id || '' = $project_id AND state = coalesce($state, state)
        AND run_id >= $oldest AND run_id < $before
    ORDER BY run_id DESC LIMIT $limit
"""
_IN_ORDER_OF_TASK = """
    SELECT * FROM runs {index:runs_of_task}
    WHERE project_id = $project_id AND task_id = $task_id AND state = coalesce($state, state)
        AND run_id >= $oldest AND run_id < $before
    ORDER BY run_id DESC LIMIT $limit
"""
_OLDEST_RECENT_OF_PROJECT = """
    SELECT run_id FROM runs
    WHERE project_id || '' = $project_id AND run_id < $before
    ORDER BY run_id DESC LIMIT 1 OFFSET $recent
"""
_OLDEST_RECENT_OF_TASK = """
    SELECT run_id FROM runs {index:runs_of_task}
    WHERE project_id = $project_id AND task_id = $task_id AND run_id < $before
    ORDER BY run_id DESC LIMIT 1 OFFSET $recent
"""
_RUNNING = """
    SELECT t.*
    FROM attempts a {index:attempts_running}
    {lookup: runs t ON t.run_id = a.run_id}
    WHERE a.finished_at_ms IS NULL AND a.run_id < $before AND t.state = $state
        AND t.project_id || '' = $project_id AND t.task_id = coalesce($task_id, t.task_id)
    ORDER BY a.run_id DESC LIMIT $limit
"""
_WAITING = """
    SELECT * FROM runs {index:runs_unfinished}
    WHERE finished_at_ms IS NULL AND state = $state AND run_id + 0 < $before
        AND project_id = $project_id AND task_id = coalesce($task_id, task_id)
    ORDER BY run_id + 0 DESC LIMIT $limit
"""
_UNSUCCESSFUL = """
    SELECT * FROM runs
    WHERE state = $state AND run_id < $before
        AND project_id || '' = $project_id AND task_id = coalesce($task_id, task_id)
    ORDER BY run_id DESC LIMIT $limit
"""
_BY_RARE_STATE: dict[RunState, str] = {
    "running": _RUNNING,
    "queued": _WAITING,
    "retry_wait": _WAITING,
    "failed": _UNSUCCESSFUL,
    "timed_out": _UNSUCCESSFUL,
    "cancelled": _UNSUCCESSFUL,
    "lost": _UNSUCCESSFUL,
}


def page(
    db: Database,
    *,
    project_id: str,
    task_id: str | None,
    state: RunState | None,
    before: int,
    limit: int,
) -> list[Run]:
    """Return the newest Runs with an id below `before`, of one Task and one state if given."""
    scope = {"project_id": project_id, "task_id": task_id, "state": state}
    oldest = None
    if state in _BY_RARE_STATE:
        sql = _OLDEST_RECENT_OF_PROJECT if task_id is None else _OLDEST_RECENT_OF_TASK
        oldest = db.value(sql, **scope, before=before, recent=RECENT)

    sql = _IN_ORDER_OF_PROJECT if task_id is None else _IN_ORDER_OF_TASK
    rows = db.rows(sql, **scope, oldest=oldest or 0, before=before, limit=limit)
    if state and oldest and len(rows) < limit:
        rows += db.rows(_BY_RARE_STATE[state], **scope, before=oldest, limit=limit - len(rows))
    return [run_from_row(row) for row in rows]
