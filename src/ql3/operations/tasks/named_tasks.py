"""Adding a Task by its name alone. Its id is made from that."""

from typing import Annotated

from msgspec import Meta

from ql3.model.errors import Invalid
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Change, Plan
from ql3.model.tasks.task_ids import id_from_name
from ql3.operations.operation import Call, Request, WriteRequest, operation
from ql3.operations.tasks import tasks
from ql3.operations.tasks.changes import change
from ql3.store import purposes

_MAX_NAME_LENGTH = 1024


class SuggestId(Request, kw_only=True):
    """The name of a Task that is to be added."""

    name: Annotated[str, Meta(max_length=_MAX_NAME_LENGTH)]


class AddNamedTask(WriteRequest, kw_only=True):
    """A whole Task, whose options include a name."""

    options: TaskOptions


@operation("task.suggest_id", "task.read")
def suggest_id(call: Call, request: SuggestId) -> str:
    """Return the id that a new Task with this name would get. No Task has it, archived or not."""
    return purposes.free_id(call.db, call.project_id, id_from_name(request.name))


@change("task.add_named", "task.create")
def add(call: Call, request: AddNamedTask) -> Plan:
    """Create a Task under an id that is made from its name. The result's changes tell the id."""
    if not request.options.name:
        raise Invalid("give the Task a name")
    task_id = call.nested(suggest_id, name=request.options.name[:_MAX_NAME_LENGTH])
    plan: Plan = call.prepared(tasks.add, task_id=task_id, options=request.options)
    return plan


def added_id(changes: list[Change]) -> str:
    """Return the id that `add` gave its Task."""
    return next(each.id for each in changes if each.subject == "task")
