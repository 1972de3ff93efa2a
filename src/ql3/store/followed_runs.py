"""Reads the Runs on either side of a follower's Trigger."""

from ql3.model.runs.run import Run
from ql3.model.tasks.heads import TriggerHead
from ql3.store.database import Database, Key
from ql3.store.runs import run_from_row


def last_up_to(db: Database, task_key: Key, until_ms: int, *, success: bool) -> Run | None:
    """Return a Task's Run for its last due time up to a time, whenever that Run was made.

    Of several it is the newest that succeeded, or without `success` the newest that did not.
    """
    project_id, task_id = task_key
    rows = db.rows(
        """
        SELECT * FROM runs {index:runs_of_task}
        WHERE project_id = $project_id AND task_id = $task_id AND due_at_ms <= $until_ms
        ORDER BY due_at_ms DESC, (state = 'succeeded') = $success DESC, run_id DESC
        LIMIT 1
        """,
        project_id=project_id,
        task_id=task_id,
        until_ms=until_ms,
        success=success,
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
