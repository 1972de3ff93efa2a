"""Finding Tasks without a search: the names for many ids, and the Tasks of one source."""

from typing import Annotated

from msgspec import Meta

from ql3.model.fields import PAGE, Record
from ql3.model.tasks.heads import CurrentTask, Purpose
from ql3.model.tasks.members import SOURCE_PREFIX
from ql3.operations.operation import Call, Page, PageRequest, Request, operation
from ql3.operations.tasks import catalog
from ql3.operations.tasks.catalog import TaskView
from ql3.store import definitions, members, task_lists


class ReadNames(Request, kw_only=True):
    """The Tasks whose names are wanted."""

    task_ids: Annotated[list[str], Meta(max_length=PAGE)]


class FromSource(PageRequest, kw_only=True):
    """The file or subscription whose Tasks are wanted."""

    name: str
    """As in a Task's `source`."""


class Title(Record):
    """What a Task is called, and what it is for."""

    name: str
    purpose: Purpose


@operation("task.titles", "task.read")
def titles(call: Call, request: ReadNames) -> dict[str, Title]:
    """Return the current name and purpose of each of these Tasks. An unknown id is left out."""
    found = definitions.tasks(call.db, {call.key(task_id) for task_id in request.task_ids})
    heads = [task.head for task in found.values()]
    return {head.task_id: Title(name=head.name, purpose=head.purpose) for head in heads}


@operation("task.names", "task.read")
def names(call: Call, request: ReadNames) -> dict[str, str]:
    """Return the current name of each of these Tasks. An unknown id is left out."""
    found = call.nested(titles, task_ids=request.task_ids)
    return {task_id: title.name for task_id, title in found.items()}


@operation("task.from_source", "task.read")
def from_source(call: Call, request: FromSource) -> Page[TaskView]:
    """List the Tasks that a file declares or a subscription looks after, except archived ones."""
    heads = [task.head for task in _tasks_of_source(call, request.name)]
    task_ids = [
        head.task_id for head in heads if head.task_id > request.after and not head.archived
    ]
    page = Page.cut(task_ids, request.limit, str)
    return page.map(lambda task_id: call.nested(catalog.show_task, task_id=task_id))


def _tasks_of_source(call: Call, source: str) -> list[CurrentTask]:
    """Return the Tasks for which results show this source, in id order."""
    declared = task_lists.tasks_from(call.db, call.project_id, source)
    if declared:
        return declared
    in_folder = members.of_folder(call.db, call.project_id, source.removeprefix(SOURCE_PREFIX))
    task_ids = [member.task_id for member in in_folder if member.source() == source]
    return definitions.tasks_in_order(call.db, call.project_id, task_ids)
