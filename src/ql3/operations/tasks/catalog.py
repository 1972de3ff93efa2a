"""Reading Tasks and Triggers for people. Only roles that may edit a definition see its content."""

from typing import Literal

from ql3.model.fields import MAX_REVISION, PAGE, PageSize, Record, RevisionNumber
from ql3.model.specs import Spec
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, TriggerState
from ql3.model.tasks.options import TaskOptions
from ql3.operations.operation import Call, Page, PageRequest, Request, operation
from ql3.operations.tasks import tasks, triggers
from ql3.store import definitions, runs
from ql3.store.definitions import TaskFilter
from ql3.store.runs import RunMark

RECENT_RUNS = 10


class TriggerView(Record):
    trigger_id: str
    task_id: str
    revision: int
    task_revision: int
    enabled: bool
    stale: bool
    state: TriggerState
    next_at_ms: int | None
    spec: Spec | None


class TaskView(Record):
    task_id: str
    name: str
    revision: int
    content_digest: str
    enabled: bool
    state: Literal["active", "manual", "disabled", "archived", "stale", "damaged"]
    labels: dict[str, str]
    source: str | None
    next_at_ms: int | None
    triggers: list[TriggerView]
    recent_runs: list[RunMark]
    description: str | None
    options: TaskOptions | None = None


class _Revision(Record):
    revision: int
    content_digest: str
    at_ms: int
    user_id: str | None
    enabled: bool | None
    """Null if the revision is damaged."""
    spec: Spec | None


class TaskRevision(_Revision):
    options: TaskOptions | None


class TriggerRevision(_Revision):
    task_revision: int | None


class SearchTasks(PageRequest, kw_only=True):
    only: TaskFilter = "current"
    text: str = ""
    label: str = ""


class TaskRef(Request, kw_only=True):
    task_id: str


class TriggerRef(Request, kw_only=True):
    trigger_id: str


class TaskHistory(TaskRef, kw_only=True):
    at_most: RevisionNumber = MAX_REVISION
    limit: PageSize = PAGE


class TriggerHistory(TriggerRef, kw_only=True):
    at_most: RevisionNumber = MAX_REVISION
    limit: PageSize = PAGE


class Compare(TaskRef, kw_only=True):
    old: RevisionNumber | None = None
    new: RevisionNumber | None = None


def _trigger_view(current: CurrentTrigger, editor: bool) -> TriggerView:
    head, trigger = current.head, current.stored.intact()
    state = head.state if trigger else "damaged"
    return TriggerView(
        *(
            head.trigger_id,
            head.task_id,
            head.revision,
            head.task_revision,
            head.enabled,
            state == "stale",
            state,
        ),
        next_at_ms=head.next_at_ms if state == "active" else None,
        spec=trigger.spec if trigger and editor else None,
    )


def _task_view(
    current: CurrentTask, own: list[CurrentTrigger], recent: list[RunMark], editor: bool
) -> TaskView:
    head, task = current.head, current.stored.intact()
    views = [_trigger_view(each, editor) for each in own if each.head.state != "removed"]
    states = {view.state for view in views}
    view = TaskView(
        *(head.task_id, head.name, head.revision, head.content_digest, head.enabled),
        state="active" if "active" in states else "manual",
        labels=task.labels if task else {},
        source=head.source,
        next_at_ms=min(
            (view.next_at_ms for view in views if view.next_at_ms is not None), default=None
        ),
        triggers=views,
        recent_runs=recent,
        description=(task and task.description) or None,
    )
    if not task or "damaged" in states:
        view.state = "damaged"
    elif not head.enabled:
        view.state = "archived" if head.archived else "disabled"
    elif "stale" in states:
        view.state = "stale"
    return view


def _task_views(call: Call, found: list[CurrentTask]) -> list[TaskView]:
    keys = [call.key(each.head.task_id) for each in found]
    own, recent = definitions.triggers_of(call.db, keys), runs.marks(call.db, keys, RECENT_RUNS)
    editor = call.rights.allows("task.update")
    return [
        _task_view(each, own[key], recent[key], editor)
        for key, each in zip(keys, found, strict=True)
    ]


def _options(call: Call, task: Task | None) -> TaskOptions | None:
    readable = (
        task
        and call.rights.allows("task.update")
        and task.spec.schema in call.schemas.commands.descriptors
    )
    return TaskOptions.of_task(task, call.schemas) if task and readable else None


def task_revision(call: Call, revision: definitions.HistoricRevision[Task]) -> TaskRevision:
    stored, task = revision.stored, revision.stored.intact()
    spec = task.spec if task and call.rights.allows("task.update") else None
    facts = stored.identity[2], stored.digest, revision.effective_at_ms, revision.user_id
    return TaskRevision(*facts, task.enabled if task else None, spec, _options(call, task))


def trigger_revision(
    call: Call, revision: definitions.HistoricRevision[Trigger]
) -> TriggerRevision:
    stored, trigger = revision.stored, revision.stored.intact()
    facts = stored.identity[2], stored.digest, revision.effective_at_ms, revision.user_id
    if not trigger:
        return TriggerRevision(*facts, None, None, None)
    spec = trigger.spec if call.rights.allows("task.update") else None
    return TriggerRevision(*facts, trigger.enabled, spec, trigger.task_revision)


@operation("task.search", "task.read")
def search_tasks(call: Call, request: SearchTasks) -> Page[TaskView]:
    """Tasks with their state, Triggers and recent Runs."""
    filters = request.only, request.text, request.label
    found = definitions.task_page(
        call.db, call.project_id, request.after, request.limit + 1, *filters
    )
    page = Page.cut(found, request.limit, lambda each: each.head.task_id)
    return Page(_task_views(call, page.items), page.next)


@operation("task.show", "task.read")
def show_task(call: Call, request: TaskRef) -> TaskView:
    """One Task, with its options."""
    current = definitions.task(call.db, *call.key(request.task_id))
    (view,) = _task_views(call, [current])
    view.options = _options(call, current.stored.intact())
    return view


@operation("task.history", "task.read")
def task_history(call: Call, request: TaskHistory) -> list[TaskRevision]:
    """A Task's revisions, newest first."""
    key = call.key(request.task_id)
    definitions.task(call.db, *key)
    found = definitions.revisions(call.db, Task, key, at_most=request.at_most, limit=request.limit)
    return [task_revision(call, each) for each in found]


@operation("task.compare", "task.update")
def compare(call: Call, request: Compare) -> list[TaskRevision]:
    """Two revisions of a Task: by default, its last different content and its current one."""
    key = call.key(request.task_id)
    current = definitions.task(call.db, *key)
    numbers = (
        request.old or tasks.previous_content(call, current).revision,
        request.new or current.head.revision,
    )
    found = [definitions.revision(call.db, Task, key, number) for number in numbers]
    for each in found:
        each.stored.read()
    return [task_revision(call, each) for each in found]


@operation("trigger.search", "task.read")
def search_triggers(call: Call, request: PageRequest) -> Page[TriggerView]:
    """Triggers with their state and next due time."""
    found = definitions.trigger_page(
        call.db, call.project_id, request.after, request.limit + 1, hidden=False
    )
    editor = call.rights.allows("task.update")
    return Page.cut(found, request.limit, lambda each: each.head.trigger_id).map(
        lambda each: _trigger_view(each, editor)
    )


@operation("trigger.show", "task.update")
def show_trigger(call: Call, request: TriggerRef) -> TriggerView:
    """A Trigger's full definition."""
    current = triggers.only(call, request.trigger_id)
    current.stored.read()
    return _trigger_view(current, editor=True)


@operation("trigger.history", "task.read")
def trigger_history(call: Call, request: TriggerHistory) -> list[TriggerRevision]:
    """A Trigger's revisions, newest first."""
    key = call.key(triggers.only(call, request.trigger_id).head.trigger_id)
    found = definitions.revisions(
        call.db, Trigger, key, at_most=request.at_most, limit=request.limit
    )
    return [trigger_revision(call, each) for each in found]
