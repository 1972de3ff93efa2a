"""Favorites, which people see as pinned. Being one is no part of a Task's definition."""

from ql3.model.access.credentials import Assurance
from ql3.operations.operation import Call, WriteResult, operation
from ql3.operations.tasks.tasks import TaskWrite
from ql3.store import definitions


@operation("task.favorite", "task.update", Assurance.DELEGATED)
def favorite(call: Call, request: TaskWrite) -> WriteResult:
    """Pin a Task in lists. That makes no revision, and touches no Run or Trigger."""
    return _set_favorite(call, request.task_id, wanted=True)


@operation("task.unfavorite", "task.update", Assurance.DELEGATED)
def unfavorite(call: Call, request: TaskWrite) -> WriteResult:
    """Unpin a Task in lists. That makes no revision, and touches no Run or Trigger."""
    return _set_favorite(call, request.task_id, wanted=False)


def _set_favorite(call: Call, task_id: str, *, wanted: bool) -> WriteResult:
    definitions.lock_tasks(call.db, [call.key(task_id)])
    head = definitions.task(call.db, call.project_id, task_id).head
    if head.favorite == wanted:
        return WriteResult(status="unchanged")
    head.favorite = wanted
    definitions.save_favorites(call.db, [head])
    call.event.target = task_id
    return WriteResult()
