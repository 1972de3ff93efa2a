"""Reads that lay Runs out over time."""

from ql3.model.runs.run import RunState
from ql3.store.database import Database, Key

MEASURED_TASKS = 1000


def marks(
    db: Database, key: Key, since_ms: int, before_ms: int, limit: int
) -> list[tuple[int, RunState]]:
    """The due time and state of a Trigger's latest Runs in a span, newest first."""
    return db.query(
        "SELECT scheduled_for_ms, state FROM runs WHERE project_id = ? AND trigger_id = ?"
        " AND scheduled_for_ms >= ? AND scheduled_for_ms < ? ORDER BY scheduled_for_ms DESC LIMIT ?",
        *(*key, since_ms, before_ms, limit),
    )


def last_successes(db: Database, project_id: str) -> dict[str, int]:
    """For the first enabled Tasks by id, when each last succeeded."""
    rows = db.query(
        """SELECT task_id, (SELECT finished_at_ms FROM runs {by runs_of_task} WHERE project_id = t.project_id
            AND task_id = t.task_id AND state = 'succeeded' ORDER BY run_id DESC LIMIT 1)
        FROM tasks t WHERE project_id = ? AND enabled ORDER BY task_id LIMIT ?""",
        *(project_id, MEASURED_TASKS),
    )
    return {task_id: at_ms or 0 for task_id, at_ms in rows}
