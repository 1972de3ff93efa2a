"""The revisions of a Task and of its Triggers."""

from typing import Annotated

from msgspec import Meta

from ql3.model.errors import Invalid
from ql3.model.fields import END, MAX_INTEGER, MAX_REVISION, PAGE, PageSize, Record, RevisionNumber
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import CurrentTask
from ql3.model.tasks.history import HistoryEntry, RevisionChange
from ql3.operations.operation import Call, Page, operation
from ql3.operations.tasks import tasks, trigger_names
from ql3.operations.tasks.catalog import TaskRef, TriggerRef
from ql3.operations.tasks.revision_changes import Comparer
from ql3.operations.tasks.revision_views import (
    TaskRevision,
    TriggerRevision,
    task_revision,
    trigger_revision,
)
from ql3.store import definitions, revisions
from ql3.store.revision_log import LoggedRevision, Step

_REVISIONS_PER_PAGE = 8 * PAGE
"""A page of changes ends once it has read this many, since one request may write over a hundred."""


class TaskHistory(TaskRef, kw_only=True):
    """A page of a Task's revisions, from `atMost` downwards."""

    at_most: RevisionNumber = MAX_REVISION
    limit: PageSize = PAGE


class TriggerHistory(TriggerRef, kw_only=True):
    """A page of a Trigger's revisions, from `atMost` downwards."""

    at_most: RevisionNumber = MAX_REVISION
    limit: PageSize = PAGE


class Compare(TaskRef, kw_only=True):
    """Two revisions of a Task."""

    old: RevisionNumber | None = None
    new: RevisionNumber | None = None


class ListChanges(TaskRef, kw_only=True):
    """A page of a Task's changes. `atMost` starts at the change that wrote that revision."""

    after: Annotated[str, Meta(pattern=f"^[0-9]{{0,15}}{END}")] = ""
    limit: PageSize = PAGE
    at_most: RevisionNumber | None = None


class TaskDiff(Record, kw_only=True):
    """How a Task and its Triggers differ between two times."""

    old: TaskRevision
    new: TaskRevision
    changes: list[RevisionChange]
    entry: HistoryEntry | None = None
    """The last change, if that is what was asked for."""


@operation("task.changes", "task.read")
def list_changes(call: Call, request: ListChanges) -> Page[HistoryEntry]:
    """List the changes to a Task and its Triggers, newest first, with who made each and when."""
    current = definitions.task(call.db, call.project_id, request.task_id)
    comparer = Comparer(call, current)
    log = comparer.log
    up_to = MAX_INTEGER
    if request.after:
        up_to = int(request.after)
    elif request.at_most and request.at_most <= current.head.revision:
        up_to = log.end_of_write(_logged(call, comparer, current, request.at_most))

    entries: list[HistoryEntry] = []
    revisions_read = 0
    task_revision = log.task.number_at(up_to)
    for write in log.writes(up_to):
        if len(entries) == request.limit or revisions_read >= _REVISIONS_PER_PAGE:
            return Page(items=entries, next=str(write[0].new.sequence))
        entry = comparer.entry(write, task_revision)
        entries.append(entry)
        revisions_read += len(write)
        if entry.task:
            task_revision = entry.task.revision - 1
    return Page(items=entries, next=None)


@operation("task.diff", "task.update")
def diff(call: Call, request: Compare) -> TaskDiff:
    """Show a Task's last change, or compare two revisions with the schedules that each began with.

    Without `new`, it compares `old` with the present.
    """
    current = definitions.task(call.db, call.project_id, request.task_id)
    comparer = Comparer(call, current)
    if request.old is None and request.new is None:
        entry = _last_change(comparer, current)
        new_number = entry.task_revision
        old_number = max(1, new_number - 1) if entry.task else new_number
        changes = entry.changes()
    elif request.old is None:
        raise Invalid("give `old` too, the revision to compare `new` with")
    else:
        entry = None
        old_number = request.old
        new_number = request.new or current.head.revision
        old = _logged(call, comparer, current, old_number)
        new = _logged(call, comparer, current, new_number)
        changes = comparer.triggers_between(
            comparer.log.end_of_write(old),
            comparer.log.end_of_write(new) if request.new else MAX_INTEGER,
        )
        change = comparer.task_change(Step(old=old, new=new))
        if old_number != new_number and (change.differences or change.damaged):
            change.action = "update"
            changes.insert(0, change)

    key = call.key(request.task_id)
    return TaskDiff(
        old=task_revision(call, revisions.get(call.db, Task, key, old_number)),
        new=task_revision(call, revisions.get(call.db, Task, key, new_number)),
        changes=changes,
        entry=entry,
    )


def _last_change(comparer: Comparer, current: CurrentTask) -> HistoryEntry:
    """Return the newest entry that did more than repin. It is never before the current revision."""
    writes = comparer.log.writes(MAX_INTEGER)
    entries = (comparer.entry(write, current.head.revision) for write in writes)
    return next(entry for entry in entries if entry.changes())


def _logged(
    call: Call, comparer: Comparer, current: CurrentTask, number: int
) -> LoggedRevision[Task]:
    """Return a Task revision with its place in the log, or raise `NotFound`."""
    revisions.get(call.db, Task, call.key(current.head.task_id), number)
    revision = comparer.log.task.get(number)
    assert revision is not None
    return revision


@operation("task.history", "task.read")
def task_history(call: Call, request: TaskHistory) -> list[TaskRevision]:
    """List a Task's revisions, newest first."""
    current = definitions.task(call.db, call.project_id, request.task_id)
    key = call.key(current.head.task_id)
    found = revisions.history(call.db, Task, key, at_most=request.at_most, limit=request.limit)
    return [task_revision(call, revision) for revision in found]


@operation("task.compare", "task.update")
def compare(call: Call, request: Compare) -> list[TaskRevision]:
    """Show two revisions of a Task: by default, its last different content and its current one."""
    current = definitions.task(call.db, call.project_id, request.task_id)
    old_number = request.old or tasks.previous_content(call, current).revision
    new_number = request.new or current.head.revision
    compared = []
    for number in (old_number, new_number):
        revision = revisions.get(call.db, Task, call.key(request.task_id), number)
        revision.stored.read()  # A damaged revision cannot be compared.
        compared.append(task_revision(call, revision))
    return compared


@operation("trigger.history", "task.read")
def trigger_history(call: Call, request: TriggerHistory) -> list[TriggerRevision]:
    """List a Trigger's revisions, newest first."""
    current = trigger_names.only(call, request.trigger_id)
    key = call.key(current.head.trigger_id)
    found = revisions.history(call.db, Trigger, key, at_most=request.at_most, limit=request.limit)
    return [trigger_revision(call, revision) for revision in found]
