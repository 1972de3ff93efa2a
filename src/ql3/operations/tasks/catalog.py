"""Reading Tasks and Triggers for people. Only roles that may edit them see their content."""

from collections import defaultdict
from datetime import UTC
from itertools import chain
from typing import Literal

from ql3.model.fields import Record
from ql3.model.findings import Finding
from ql3.model.specs import Spec
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.heads import (
    CurrentTask,
    CurrentTrigger,
    Purpose,
    TaskFilter,
    TaskHead,
    TaskOrder,
    TriggerState,
    is_finished,
    is_removed,
)
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.sandboxing import command_of
from ql3.operations.blackouts import findings as blackout_findings
from ql3.operations.health import breaches, hearing
from ql3.operations.operation import Call, Page, PageRequest, Request, operation
from ql3.operations.tasks import followers, privileges, reach, selections, trigger_names
from ql3.operations.tasks.reach import Reach
from ql3.operations.tasks.revision_views import visible_options, visible_spec
from ql3.operations.tasks.selections import Labels
from ql3.store import blackouts, definitions, members, runs, task_search, waiting_events
from ql3.store.runs import Activity, RunMark
from ql3.store.task_search import Search
from ql3.store.text_matching import TextPlace

RECENT_RUNS = 10

TaskState = Literal[
    "active",
    "manual",
    "disabled",
    "archived",
    "stale",
    "stranded",
    "damaged",
    "unsupported",
]
"""An enabled Task with no active Trigger is manual, even if it has a disabled one."""
ShownTriggerState = Literal[TriggerState, "stranded", "finished"]
"""A Trigger is stranded while it is active, and the Task that it follows cannot fire.

An active one-off is finished once its time is accounted for.
"""


class TriggerView(Record):
    """A Trigger, with its state and its next due time."""

    trigger_id: str
    task_id: str
    revision: int
    task_revision: int
    enabled: bool
    stale: bool
    state: ShownTriggerState
    next_at_ms: int | None
    spec: Spec | None
    stranding: Finding | None = None
    """Why it is stranded, if it is."""
    waiting_events: int = 0
    """How many upstream Runs have ended, and wait for their turn to be followed."""


class TaskView(Record):
    """A Task, with its state, its Triggers and its recent Runs."""

    task_id: str
    name: str
    revision: int
    content_digest: str
    enabled: bool
    state: TaskState
    labels: dict[str, str]
    source: str | None
    next_at_ms: int | None
    triggers: list[TriggerView]
    recent_runs: list[RunMark]
    description: str | None
    purpose: Purpose = "ordinary"
    favorite: bool = False
    """Whether people see it as pinned."""
    from_qinglong: bool = False
    pulled_into: str | None = None
    """The folder whose pulls look after it, if it is a subscription's Task."""
    options: TaskOptions | None = None
    reach: Reach | None = None
    reserved: bool = False
    """Whether the caller may edit it, but not what it runs or receives. Lists leave it out."""
    blackouts: list[str] = []
    """The Blackouts, active or to come, that cover it. Its next times are those outside them."""
    parameters: dict[str, str] = {}
    """The names that a start may set, with their defaults, for a caller who may start it."""
    heard_on: list[str] = []
    """The channels that hear of it. Only `task.show` gives them."""
    routing_gaps: list[Finding] = []
    """That no channel hears of it, and the channels that it names in vain."""
    success_due_at_ms: int | None = None
    """When its expected success is overdue, or became so. Lists leave it out."""
    breaches: list[Finding] = []
    """Its overdue success and its longest Run that takes too long. Lists leave them out."""
    triggers_off: bool = False
    """Whether it is manual only because its Triggers are disabled."""
    activity: Activity | None = None
    """Its Runs that have not finished, if it has any."""

    @property
    def logged_run_id(self) -> int | None:
        """The Run with its latest log: one that is running, or else the newest that has started."""
        if self.activity and self.activity.running_run_id:
            return self.activity.running_run_id
        return next((run.run_id for run in self.recent_runs if run.attempt), None)

    @property
    def shown_state(self) -> TaskState | Literal["off"]:
        """The state for people. `state` keeps to the values that programs know."""
        return "off" if self.triggers_off else self.state


class SearchTasks(PageRequest, kw_only=True):
    """Which Tasks to list: by state, text, label and source. And in what order."""

    only: TaskFilter = "current"
    text: str = ""
    """It is sought in ids and names, whatever the case."""
    label: str = ""
    """A key, or `key=value`."""
    labels: Labels = []
    """Further labels. A Task must have all of them."""
    everywhere: bool = False
    """Seek the text in labels too, and in commands if the caller may see those."""
    source: str = ""
    """The file or subscription that the Tasks come from, as in a Task's `source`."""
    order: TaskOrder = "id"
    reverse: bool = False
    pinned_first: bool = False


class TaskRef(Request, kw_only=True):
    """One Task."""

    task_id: str


class TriggerRef(Request, kw_only=True):
    """One Trigger, or the Task whose only Trigger it is."""

    trigger_id: str


@operation("task.search", "task.read")
def search_tasks(call: Call, request: SearchTasks) -> Page[TaskView]:
    """List Tasks with their state, Triggers and recent Runs."""
    search = _search(call, request)
    places = task_search.find(call.db, search, request.after, request.limit + 1)
    page = Page.cut(places, request.limit, lambda place: task_search.cursor_of(search, place))
    keys = [call.key(place.task_id) for place in page.items]
    tasks = definitions.tasks(call.db, keys)
    found = [tasks[key] for key in keys if key in tasks]
    return Page(items=_task_views(call, found, read_specs=False), next=page.next)


def _search(call: Call, request: SearchTasks) -> Search:
    labels = [request.label, *request.labels] if request.label else request.labels
    selections.check_labels(labels)
    stranded = followers.chains(call).all_stranded() if request.only == "stopped" else []
    return Search(
        project_id=call.project_id,
        only=request.only,
        text=request.text,
        text_places=_visible_places(call) if request.everywhere else ["name", "id"],
        labels=labels,
        among=selections.ids_of_source(call, request.source) if request.source else None,
        stranded={stranding.follower.task_id for stranding in stranded},
        order=request.order,
        reverse=request.reverse,
        pinned_first=request.pinned_first,
    )


def _visible_places(call: Call) -> list[TextPlace]:
    """Return what the caller may search. Searches would spell out a command, a letter at a time."""
    if call.rights.allows("task.update"):
        return ["name", "id", "tags", "labels", "command"]
    return ["name", "id", "tags", "labels"]


@operation("task.show", "task.read")
def show_task(call: Call, request: TaskRef) -> TaskView:
    """Show one Task, with its options."""
    current = definitions.task(call.db, call.project_id, request.task_id)
    (view,) = _task_views(call, [current], read_specs=True)
    task = current.stored.intact()
    view.options = visible_options(call, task)
    view.reach = reach.of_task(call, task)
    view.reserved = privileges.is_reserved(call, task)
    if not current.head.archived:
        view.heard_on, gaps = hearing.of_task(call, request.task_id)
        view.routing_gaps = [gap.worded(UTC) for gap in gaps]  # They hold no times.
    if call.rights.allows("run.read"):
        standing = breaches.standing(call, view.task_id)
        view.success_due_at_ms = standing.success_due_at_ms
        view.breaches = [problem.worded(UTC) for problem in standing.problems]
    return view


@operation("trigger.search", "task.read")
def search_triggers(call: Call, request: PageRequest) -> Page[TriggerView]:
    """List Triggers with their state and next due time."""
    found = definitions.trigger_page(
        call.db, call.project_id, after=request.after, limit=request.limit + 1, hidden=False
    )
    page = Page.cut(found, request.limit, lambda trigger: trigger.head.trigger_id)
    return Page(items=_trigger_views(call, page.items, read_specs=False), next=page.next)


@operation("trigger.show", "task.update")
def show_trigger(call: Call, request: TriggerRef) -> TriggerView:
    """Show a Trigger's full definition."""
    current = trigger_names.only(call, request.trigger_id)
    current.stored.read()  # A damaged Trigger has no definition to show.
    (view,) = _trigger_views(call, [current], read_specs=True)
    return view


def _task_views(call: Call, found: list[CurrentTask], *, read_specs: bool) -> list[TaskView]:
    """Return the views of Tasks.

    `read_specs` also finds what is unsupported before the daemon parks it. Lists spare that cost.
    """
    keys = [call.key(task.head.task_id) for task in found]
    stored_triggers = chain.from_iterable(definitions.triggers_of(call.db, keys).values())
    shown_triggers = [trigger for trigger in stored_triggers if not is_removed(trigger)]
    triggers_by_task = defaultdict(list)
    for trigger_view in _trigger_views(call, shown_triggers, read_specs=read_specs):
        triggers_by_task[call.key(trigger_view.task_id)].append(trigger_view)
    runs_by_task = runs.marks(call.db, keys, RECENT_RUNS)
    activities = runs.activities(call.db, keys)
    members_by_task = members.of_tasks(call.db, keys)
    current_blackouts = blackouts.current(call.db, call.project_id, call.now_ms)
    views = []
    for key, task in zip(keys, found, strict=True):
        cover = blackouts.cover_of(current_blackouts, task.head)
        view = _task_view(
            call, task, triggers_by_task[key], runs_by_task[key], read_specs=read_specs
        )
        view.blackouts = [blackout.name for blackout in cover.blackouts]
        view.activity = activities.get(key)
        if member := members_by_task.get(view.task_id):
            view.source = member.source()
            view.pulled_into = member.folder
        views.append(view)
    return views


def _task_view(
    call: Call,
    current: CurrentTask,
    views: list[TriggerView],
    recent_runs: list[RunMark],
    *,
    read_specs: bool,
) -> TaskView:
    head = current.head
    task = current.stored.intact()
    states = {view.state for view in views}
    if task is None:
        states.add("damaged")
    elif read_specs and not call.schemas.supports(task):
        states.add("unsupported")
    due_times = [view.next_at_ms for view in views if view.next_at_ms is not None]
    state = _task_state(head, states)
    return TaskView(
        task_id=head.task_id,
        name=head.name,
        revision=head.revision,
        content_digest=head.content_digest,
        enabled=head.enabled,
        state=state,
        triggers_off=state == "manual" and "disabled" in states,
        labels=task.labels if task else {},
        source=head.source,
        next_at_ms=min(due_times, default=None),
        triggers=views,
        recent_runs=recent_runs,
        description=task.description if task and task.description else None,
        purpose=head.purpose,
        favorite=head.favorite,
        from_qinglong=head.from_qinglong,
        parameters=_parameters(call, task),
    )


def _parameters(call: Call, task: Task | None) -> dict[str, str]:
    """Return a Task's parameters. Most have none, which spares a list from reading their specs."""
    if not (task and "parameters" in task.spec.config and call.rights.allows("run.start")):
        return {}
    command = command_of(task, call.schemas)
    return command.parameters if command else {}


def _task_state(head: TaskHead, states: set[ShownTriggerState]) -> TaskState:
    """Sum up a Task by what most needs attention among the states of its spec and Triggers."""
    if "damaged" in states:
        return "damaged"
    if "unsupported" in states:
        return "unsupported"
    if not head.enabled:
        return "archived" if head.archived else "disabled"
    if "stale" in states:
        return "stale"
    if "stranded" in states:
        return "stranded"
    return "active" if "active" in states else "manual"


def _trigger_views(
    call: Call, found: list[CurrentTrigger], *, read_specs: bool
) -> list[TriggerView]:
    """Return the views of Triggers, with the stranded ones marked and Blackouts passed over."""
    views = {
        trigger.head.trigger_id: _trigger_view(call, trigger, read_specs=read_specs)
        for trigger in found
    }
    chains = followers.chains(call)
    links = chains.links([trigger.head for trigger in found if trigger.head.upstream_task_id])
    for stranding in chains.stranded(links):
        view = views[stranding.follower.trigger_id]
        if view.state == "active":
            view.state = "stranded"
            view.stranding = stranding.finding().worded(UTC)
    _pass_blackouts(call, found, views)
    return list(views.values())


def _pass_blackouts(call: Call, found: list[CurrentTrigger], views: dict[str, TriggerView]) -> None:
    """Move the views' next due times on to the first that no Blackout covers."""
    timed = [trigger for trigger in found if views[trigger.head.trigger_id].next_at_ms is not None]
    current = blackouts.current(call.db, call.project_id, call.now_ms) if timed else []
    if not current:
        return
    tasks = definitions.tasks(call.db, {call.key(trigger.head.task_id) for trigger in timed})
    next_starts = blackout_findings.NextStarts(call)
    for trigger in timed:
        cover = blackouts.cover_of(current, tasks[call.key(trigger.head.task_id)].head)
        view = views[trigger.head.trigger_id]
        view.next_at_ms = next_starts.of(cover, trigger)


def _trigger_view(call: Call, current: CurrentTrigger, *, read_specs: bool) -> TriggerView:
    head = current.head
    trigger = current.stored.intact()
    state: ShownTriggerState = head.state
    if trigger is None:
        state = "damaged"
    elif read_specs and not is_removed(current) and not call.schemas.supports(trigger):
        state = "unsupported"
    elif is_finished(current):
        state = "finished"
    return TriggerView(
        trigger_id=head.trigger_id,
        task_id=head.task_id,
        revision=head.revision,
        task_revision=head.task_revision,
        enabled=head.enabled,
        stale=trigger is not None and head.state == "stale",
        state=state,
        # A follower's cursor is when its oldest event came, which is no time to look forward to.
        next_at_ms=head.next_at_ms if state == "active" and not head.is_follower else None,
        waiting_events=waiting_events.counts(call.db, [head])[head.key],
        spec=visible_spec(call, trigger),
    )
