"""Dismissing a failure: a person has seen it, and `status` need not show it any longer."""

from ql3.model.fields import MAX_INTEGER, RowId, TimestampMs
from ql3.operations.operation import Call, WriteRequest, WriteResult, operation
from ql3.store import definitions, failures


class Dismissal(WriteRequest, kw_only=True):
    """Names the Task whose failure has been seen."""

    task_id: str
    run_id: RowId | None = None
    """The failed Run that was seen. If the Task has failed again since, that failure stays."""


class DismissAll(WriteRequest, kw_only=True):
    """Asks to dismiss what stands against all of a Project's Tasks."""

    seen_at_ms: TimestampMs | None = None
    """When `status` was looked at. What has happened since stays."""


@operation("task.dismiss", "run.stop")
def dismiss(call: Call, request: Dismissal) -> WriteResult:
    """Take a Task's last failure and missed time out of `status`. History keeps both."""
    key = call.key(request.task_id)
    definitions.lock_tasks(call.db, [key])
    definitions.task(call.db, call.project_id, request.task_id)
    if not failures.dismiss(call.db, key, request.run_id):
        return WriteResult(status="unchanged")
    call.event.target = request.task_id
    return WriteResult()


@operation("status.dismiss", "run.stop")
def dismiss_all(call: Call, request: DismissAll) -> WriteResult:
    """Take all of a Project's failures and missed times out of `status`. History keeps them."""
    up_to_ms = MAX_INTEGER if request.seen_at_ms is None else request.seen_at_ms
    if not failures.dismiss_all(call.db, call.project_id, up_to_ms):
        return WriteResult(status="unchanged")
    return WriteResult()
