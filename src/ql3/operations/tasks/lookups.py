"""Finding Tasks without a search: the names for many ids, and the Tasks of one source."""

from typing import Annotated

from msgspec import Meta

from ql3.model.fields import PAGE, Record
from ql3.model.tasks.heads import Purpose
from ql3.operations.operation import Call, Page, PageRequest, Request, operation
from ql3.operations.tasks import catalog, selections
from ql3.operations.tasks.catalog import TaskView
from ql3.store import definitions, task_search
from ql3.store.task_search import Search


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
    search = Search(
        project_id=call.project_id,
        only="current",
        among=selections.ids_of_source(call, request.name),
    )
    places = task_search.find(call.db, search, request.after, request.limit + 1)
    page = Page.cut([place.task_id for place in places], request.limit, str)
    return page.map(lambda task_id: call.nested(catalog.show_task, task_id=task_id))
