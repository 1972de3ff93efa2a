"""Reads the Runs on either side of a follower's Trigger."""

from ql3.model.runs.run import Run
from ql3.model.tasks.heads import TriggerHead
from ql3.store.database import Database, Key
from ql3.store.runs import run_from_row


def last_up_to(db: Database, task_key: Key, until_ms: int) -> Run | None:
    """Return a Task's last Run up to a time. One in a chain counts from the chain's due time."""
    project_id, task_id = task_key
    rows = db.rows(
        """
        SELECT * FROM runs {index:runs_of_task}
        WHERE project_id = $project_id AND task_id = $task_id
            AND (coalesce(scheduled_for_ms, created_at_ms) <= $until_ms
                OR cause = 'after' AND due_at_ms <= $until_ms)
        ORDER BY CASE WHEN cause = 'after' THEN due_at_ms
            ELSE coalesce(scheduled_for_ms, created_at_ms) END DESC, run_id DESC
        LIMIT 1
        """,
        project_id=project_id,
        task_id=task_id,
        until_ms=until_ms,
    )
    return run_from_row(rows[0]) if rows else None


def follower_of(db: Database, head: TriggerHead, parent_run_id: int) -> Run | None:
    """Return the Run with which a Trigger followed a Run of its upstream."""
    rows = db.rows(
        """
        SELECT * FROM runs {index:runs_of_task}
        WHERE project_id = $project_id AND task_id = $task_id AND run_id > $parent_run_id
            AND parent_run_id = $parent_run_id AND trigger_id = $trigger_id
        ORDER BY run_id
        LIMIT 1
        """,
        project_id=head.project_id,
        task_id=head.task_id,
        trigger_id=head.trigger_id,
        parent_run_id=parent_run_id,
    )
    return run_from_row(rows[0]) if rows else None
