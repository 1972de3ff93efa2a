"""Changing Triggers in everyday terms. A Task's id stands for its Triggers."""

from msgspec import UNSET
from msgspec.structs import replace

from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.model.schedules.timing import Timing, TriggerOptions
from ql3.model.tasks.heads import SUBSCRIPTION, CurrentTrigger
from ql3.model.tasks.planner import MAX_TRIGGERS_OF_TASK, Pin, is_on, unused_ids
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, WriteRequest
from ql3.operations.tasks.changes import change, planner
from ql3.store import definitions, health


class TriggerWrite(WriteRequest, kw_only=True):
    trigger_id: str


class AddTrigger(WriteRequest, kw_only=True):
    task_id: str
    trigger_id: str | None = None
    options: TriggerOptions


class EditTrigger(TriggerWrite, kw_only=True):
    options: Timing
    default_timezone: str | None = None


class Repin(WriteRequest, kw_only=True):
    trigger_id: str | None = None
    """Null repins every stale Trigger of the Project."""


def named(call: Call, name: str) -> list[CurrentTrigger]:
    """The Trigger with this id, or else the Triggers of the Task with it."""
    key = call.key(name)
    own = list(definitions.triggers(call.db, [key]).values())
    found = own or [
        each
        for each in definitions.triggers_of(call.db, [key])[key]
        if each.head.state != "removed"
    ]
    if not found:
        raise NotFound(
            f"there is no Trigger {name}, nor a Task of that id with one; see `ql3 trigger list`"
        )
    return found


def only(call: Call, name: str) -> CurrentTrigger:
    found = named(call, name)
    if len(found) > 1:
        raise Invalid(
            f"{name} has several Triggers; name one of {', '.join(each.head.trigger_id for each in found)}"
        )
    return found[0]


def _head(call: Call, task_id: str) -> Pin:
    return Pin.of(definitions.task(call.db, *call.key(task_id)))


@change("trigger.add", "task.update")
def add(call: Call, request: AddTrigger) -> Plan:
    """Give a Task another Trigger, pinned to its current revision."""
    plans, pin, key = planner(call), _head(call, request.task_id), call.key(request.task_id)
    siblings = [each.head for each in definitions.triggers_of(call.db, [key])[key]]
    if sum(head.state != "removed" for head in siblings) >= MAX_TRIGGERS_OF_TASK:
        raise Invalid(f"a Task takes at most {MAX_TRIGGERS_OF_TASK} Triggers")
    trigger_id = request.trigger_id or next(
        unused_ids(request.task_id, (head.trigger_id for head in siblings))
    )
    old = definitions.triggers(call.db, [call.key(trigger_id)]).get(call.key(trigger_id))
    if old and old.head.state != "removed":
        raise Conflict(f"the Trigger {trigger_id} exists; change it with `ql3 trigger edit`")
    source = definitions.task(call.db, *key).head.source
    if not request.trigger_id and source and not source.startswith(SUBSCRIPTION):
        plans.plan.warnings.append(
            f"applying {source} again removes {trigger_id}; to keep it, give it an --id"
        )
    plans.trigger(
        old,
        trigger_id,
        pin,
        plans.only_spec(request.options),
        on=request.options.enabled is not False,
    )
    return plans.plan


@change("trigger.edit", "task.update")
def edit(call: Call, request: EditTrigger) -> Plan:
    """Change a Trigger's schedule. The new revision pins the Task's current one."""
    current, plans, stated = only(call, request.trigger_id), planner(call), request.options
    if stated.kinds():
        old = current.stored.intact()
        kept = Timing.of(old.spec) if old else Timing()
        timezone = stated.timezone or kept.timezone or request.default_timezone or UNSET
        spec = plans.only_spec(
            replace(stated, timezone=timezone, misfire=stated.misfire or kept.misfire)
        )
    else:
        spec = plans.normalize(stated.amend(current.stored.read().spec))
    pin = _head(call, current.head.task_id)
    plans.trigger(current, current.head.trigger_id, pin, spec, on=is_on(current), repin=False)
    return plans.plan


@change("trigger.enable", "task.update")
def enable(call: Call, request: TriggerWrite) -> Plan:
    """Enable a Trigger, pinned to its Task's current revision."""
    plans = planner(call)
    for each in named(call, request.trigger_id):
        pin = _head(call, each.head.task_id)
        plans.trigger(
            each, each.head.trigger_id, pin, plans.normalize(each.stored.read().spec), on=True
        )
        if not pin.enabled:
            plans.plan.warnings.append(
                f"{each.head.trigger_id} stays paused until `ql3 task enable {pin.task_id}`"
            )
    return plans.plan


@change("trigger.disable", "task.update")
def disable(call: Call, request: TriggerWrite) -> Plan:
    """Disable a Trigger. It keeps its pin, so this works on a stale one too."""
    plans = planner(call)
    for each in named(call, request.trigger_id):
        old = each.stored.read()
        pin = Pin(old.task_id, old.task_revision, old.task_content_digest, enabled=False)
        plans.trigger(each, old.trigger_id, pin, old.spec, on=False)
    return plans.plan


@change("trigger.remove", "task.update")
def remove(call: Call, request: TriggerWrite) -> Plan:
    """Disable a Trigger and hide it from lists. Its history stays."""
    current, plans = only(call, request.trigger_id), planner(call)
    plans.remove(current, _head(call, current.head.task_id))
    return plans.plan


@change("trigger.repin", "task.update")
def repin(call: Call, request: Repin) -> Plan:
    """Pin stale Triggers to their Tasks' current revisions, so that they fire again."""
    if request.trigger_id is None:
        stopped = health.stopped_triggers(call.db, call.project_id, 2**31)
        keys = [call.key(head.trigger_id) for head in stopped if head.state == "stale"]
        chosen = list(definitions.triggers(call.db, keys).values())
    else:
        chosen = named(call, request.trigger_id)
    plans, tasks = (
        planner(call),
        definitions.tasks(call.db, {call.key(each.head.task_id) for each in chosen}),
    )
    for each in chosen:
        pin = Pin.of(tasks[call.key(each.head.task_id)])
        if not pin.enabled:
            raise Conflict(
                f"{pin.task_id} is disabled; `ql3 task enable {pin.task_id}` repins its Triggers"
            )
        each.stored.read()
        plans.repin([each], pin)
    return plans.plan
