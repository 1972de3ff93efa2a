"""Adding a Task by its name alone. Its id is made from that."""

from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import asdict

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Plan
from ql3.model.tasks.task_ids import id_from_name
from ql3.operations.operation import Call, Operation, Request, WriteRequest, operation
from ql3.operations.tasks import changes, tasks
from ql3.operations.tasks.changes import ChangeResult
from ql3.store import purposes

_MAX_NAME_LENGTH = 1024


class SuggestId(Request, kw_only=True):
    """The name of a Task that is to be added."""

    name: Annotated[str, Meta(max_length=_MAX_NAME_LENGTH)]


class AddNamedTask(WriteRequest, kw_only=True):
    """A whole Task, whose options include a name."""

    options: TaskOptions


class TaskAdded(ChangeResult, kw_only=True):
    """The id that a Task got, and its first revisions."""

    task_id: str


class _Planned(NamedTuple):
    task_id: str
    plan: Plan


@operation("task.suggest_id", "task.read")
def suggest_id(call: Call, request: SuggestId) -> str:
    """Return the id that a new Task with this name would get. No Task has it, archived or not."""
    return purposes.free_id(call.db, call.project_id, id_from_name(request.name))


def _prepare(call: Call, request: AddNamedTask) -> _Planned:
    """Create a Task under an id that is made from its name."""
    if not request.options.name:
        raise Invalid("give the Task a name")
    task_id = call.nested(suggest_id, name=request.options.name[:_MAX_NAME_LENGTH])
    plan = call.prepared(tasks.add, task_id=task_id, options=request.options)
    return _Planned(task_id=task_id, plan=plan)


def _commit(call: Call, planned: _Planned) -> TaskAdded:
    return TaskAdded(task_id=planned.task_id, **asdict(changes.commit(call, planned.plan)))


add: Operation[AddNamedTask, TaskAdded] = Operation(
    name="task.add_named",
    permission="task.create",
    assurance=Assurance.DELEGATED,
    function=_commit,
    prepare=_prepare,
)
