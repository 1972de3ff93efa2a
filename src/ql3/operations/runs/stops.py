"""Stopping all that a Task has under way."""

from ql3.model.messages import Message
from ql3.operations.operation import Call, WriteResult, operation
from ql3.operations.tasks.tasks import TaskWrite
from ql3.store import backfills, cancellations, conclusions, definitions, runs


class StopResult(WriteResult, kw_only=True):
    """The Runs that a stop reached."""

    stopping_run_ids: list[int]
    """They run, and have been asked to stop."""
    cancelled_run_ids: list[int]
    """They were waiting, and will not start."""
    warnings: list[str] = []


@operation("task.stop", "run.stop")
def stop(call: Call, request: TaskWrite) -> StopResult:
    """Cancel a Task's waiting Runs, and have its running ones stopped. Its schedule goes on."""
    key = call.key(request.task_id)
    definitions.task(call.db, call.project_id, request.task_id)  # It refuses an unknown id.
    conclusions.lock_with_followers(call.db, [key])
    unfinished = runs.unfinished(call.db, [key])[key]
    states = {run.run_id: run.state for run in unfinished if run.run_id}
    cancellations.cancel(call.db, list(states), "user", call.now_ms)
    call.event.target = request.task_id
    return StopResult(
        status="updated" if unfinished else "unchanged",
        stopping_run_ids=[run_id for run_id, state in states.items() if state == "running"],
        cancelled_run_ids=[run_id for run_id, state in states.items() if state != "running"],
        warnings=[
            Message(
                "Backfill {backfill} goes on with its other due times;"
                " end it with `ql3 backfill cancel {backfill}`",
                backfill=backfill.backfill_id,
            )
            for backfill in backfills.unfinished_of(call.db, [key])
            if backfill.state == "running"
        ],
    )
