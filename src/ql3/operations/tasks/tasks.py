"""Changing Tasks in everyday terms: options rather than specs, and no digest or revision to type."""

from msgspec import UNSET
from msgspec.structs import replace

from ql3.model.errors import Conflict, Invalid
from ql3.model.fields import RevisionNumber
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import Pin, Planner, is_numbered, is_on
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, WriteRequest
from ql3.operations.tasks.changes import change, planner
from ql3.store import definitions


class TaskWrite(WriteRequest, kw_only=True):
    task_id: str


class AddTask(TaskWrite, kw_only=True):
    options: TaskOptions
    replace: bool = False


class Revise(TaskWrite, kw_only=True):
    repin: bool | None = None
    """Needed when the change would stop Triggers: true keeps them firing, false leaves them stale."""
    expected_revision: RevisionNumber | None = None


class EditTask(Revise, kw_only=True):
    options: TaskOptions
    default_timezone: str | None = None
    """For a new cron schedule, if the Task has no zone yet."""
    expected_triggers: dict[str, RevisionNumber] | None = None


class RollBack(Revise, kw_only=True):
    revision: RevisionNumber | None = None
    """By default, the last one that differed in more than being enabled."""


class EnableTask(TaskWrite, kw_only=True):
    repin: bool = True


def _load(
    call: Call, task_id: str, expected: int | None = None
) -> tuple[CurrentTask, list[CurrentTrigger]]:
    key = call.key(task_id)
    current = definitions.task(call.db, *key)
    if expected not in (None, current.head.revision):
        raise Conflict(
            f"{task_id} has changed meanwhile, to revision {current.head.revision}; look again and retry"
        )
    return current, definitions.triggers_of(call.db, [key])[key]


@change("task.add", "task.create")
def add(call: Call, request: AddTask) -> Plan:
    """Create a Task with its Triggers."""
    key, plans = call.key(request.task_id), planner(call)
    current = definitions.tasks(call.db, [key]).get(key)
    if current and not (request.replace or current.head.archived):
        raise Conflict(
            f"the Task {request.task_id} exists; change it with `ql3 task edit`, or add --replace"
        )
    plans.plan.allow_stale_triggers = True
    plans.declare(
        request.task_id, request.options, current, definitions.triggers_of(call.db, [key])[key]
    )
    return plans.plan


@change("task.edit", "task.update")
def edit(call: Call, request: EditTask) -> Plan:
    """Change the options that are stated. A kind of schedule that is stated replaces the Triggers of that kind."""
    current, triggers = _load(call, request.task_id, request.expected_revision)
    shown = {
        each.head.trigger_id: each.head.revision
        for each in triggers
        if each.head.state != "removed"
    }
    if request.expected_triggers not in (None, shown):
        raise Conflict(
            f"the Triggers of {request.task_id} have changed meanwhile; look again and retry"
        )
    plans, old, stated = planner(call), current.stored.read(), request.options
    if stated.triggers is not UNSET or stated.enabled is not UNSET:
        raise Invalid("an edit takes neither triggers nor enabled; those have their own operations")
    before = TaskOptions.of_task(old, call.schemas)
    wanted = (
        before.edited(stated).task(*call.key(request.task_id), old.enabled).normalized(call.schemas)
    )
    pin = plans.task(current, wanted, archive=current.head.archived)
    untouched = _reschedule(plans, pin, request, triggers)
    return _settle(plans, pin, untouched, request.repin)


def _reschedule(
    plans: Planner, pin: Pin, request: EditTask, triggers: list[CurrentTrigger]
) -> list[CurrentTrigger]:
    """Returns the Triggers whose schedules stay as they are."""
    stated, timings = request.options, []
    restated: list[CurrentTrigger] = []
    untouched: list[CurrentTrigger] = []
    for each in triggers:
        stored = each.stored.intact() if each.head.state != "removed" else None
        if stored is None:
            (restated if stated.kinds() and is_numbered(each) else untouched).append(each)
        elif (timing := Timing.of(stored.spec)).kinds() & stated.kinds():
            restated.append(each)
            timings.append(timing)
        elif (amended := stated.amend(stored.spec)) != stored.spec and plans.normalize(
            amended
        ) != stored.spec:
            plans.trigger(each, stored.trigger_id, pin, plans.normalize(amended), on=is_on(each))
        else:
            untouched.append(each)
    kept = max(timings, key=lambda timing: bool(timing.timezone), default=Timing())
    timezone = stated.timezone or kept.timezone or request.default_timezone or UNSET
    specs = replace(stated, timezone=timezone, misfire=stated.misfire or kept.misfire).specs()
    taken = [each.head.trigger_id for each in triggers]
    plans.schedule(pin, specs, restated, restated, taken, repin=bool(request.repin))
    return untouched


def _settle(plans: Planner, pin: Pin, triggers: list[CurrentTrigger], repin: bool | None) -> Plan:
    plans.plan.allow_stale_triggers = repin is False
    if repin:
        plans.repin(triggers, pin)
    return plans.plan


@change("task.rollback", "task.update")
def roll_back(call: Call, request: RollBack) -> Plan:
    """Append a revision with the content of an earlier one. The Task stays enabled or disabled."""
    current, triggers = _load(call, request.task_id, request.expected_revision)
    key, plans = call.key(request.task_id), planner(call)
    if request.revision:
        earlier = definitions.revision(call.db, Task, key, request.revision).stored.read()
    else:
        earlier = previous_content(call, current)
    wanted = replace(earlier, enabled=current.head.enabled).normalized(call.schemas)
    return _settle(
        plans, plans.task(current, wanted, archive=current.head.archived), triggers, request.repin
    )


def previous_content(call: Call, current: CurrentTask) -> Task:
    now = current.stored.intact()
    for revision in definitions.revisions(call.db, Task, call.key(current.head.task_id), limit=256):
        task = revision.stored.intact()
        if task and (not now or replace(task, revision=now.revision, enabled=now.enabled) != now):
            return task
    raise Invalid(f"{current.head.task_id} has no earlier content; see `ql3 task history`")


@change("task.enable", "task.update")
def enable(call: Call, request: EnableTask) -> Plan:
    """Enable a Task, and repin the Triggers that disabling it paused."""
    (current, triggers), plans = _load(call, request.task_id), planner(call)
    pin = plans.task(current, replace(current.stored.read(), enabled=True))
    plans.plan.allow_stale_triggers = True
    if request.repin:
        plans.repin((each for each in triggers if each.head.resumes), pin)
    return plans.plan


@change("task.disable", "task.update")
def disable(call: Call, request: TaskWrite) -> Plan:
    """Disable a Task, which pauses its Triggers and cancels its waiting Runs."""
    current, plans = definitions.task(call.db, *call.key(request.task_id)), planner(call)
    plans.task(
        current, replace(current.stored.read(), enabled=False), archive=current.head.archived
    )
    return plans.plan


@change("task.archive", "task.delete")
def archive(call: Call, request: TaskWrite) -> Plan:
    """Disable a Task and hide it from lists. Its history stays, and enabling it brings it back."""
    current, plans = definitions.task(call.db, *call.key(request.task_id)), planner(call)
    plans.task(current, replace(current.stored.read(), enabled=False), archive=True)
    return plans.plan
