"""Finding Tasks without a search: the names for many ids, and the Tasks of one source."""

from typing import Annotated

from msgspec import Meta

from ql3.model.fields import PAGE
from ql3.operations.operation import Call, Page, PageRequest, Request, operation
from ql3.operations.tasks import catalog
from ql3.operations.tasks.catalog import TaskView
from ql3.store import definitions


class ReadNames(Request, kw_only=True):
    """The Tasks whose names are wanted."""

    task_ids: Annotated[list[str], Meta(max_length=PAGE)]


class FromSource(PageRequest, kw_only=True):
    """The file or subscription whose Tasks are wanted."""

    name: str
    """As in a Task's `source`."""


@operation("task.names", "task.read")
def names(call: Call, request: ReadNames) -> dict[str, str]:
    """Return the current name of each of these Tasks. An unknown id is left out."""
    found = definitions.tasks(call.db, {call.key(task_id) for task_id in request.task_ids})
    return {task.head.task_id: task.head.name for task in found.values()}


@operation("task.from_source", "task.read")
def from_source(call: Call, request: FromSource) -> Page[TaskView]:
    """List the Tasks that a file declares or a subscription looks after, except archived ones."""
    heads = [task.head for task in definitions.tasks_from(call.db, call.project_id, request.name)]
    task_ids = [
        head.task_id for head in heads if head.task_id > request.after and not head.archived
    ]
    page = Page.cut(task_ids, request.limit, str)
    return page.map(lambda task_id: call.nested(catalog.show_task, task_id=task_id))
