"""Changing Triggers in everyday terms. A Task's id stands for its Triggers."""

from msgspec import UNSET
from msgspec.structs import replace

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Invalid, Unsupported
from ql3.model.fields import PAGE, pages
from ql3.model.messages import Message
from ql3.model.schedules.timing import Timing, TriggerOptions
from ql3.model.tasks import one_offs
from ql3.model.tasks.heads import CurrentTrigger, is_on, is_removed
from ql3.model.tasks.planner import MAX_TRIGGERS_OF_TASK
from ql3.model.tasks.plans import Pin, Plan
from ql3.model.tasks.trigger_ids import unused_ids
from ql3.operations.operation import Call, Operation, WriteRequest
from ql3.operations.tasks import changes, trigger_names
from ql3.operations.tasks.changes import ChangeResult, change
from ql3.operations.tasks.large_plans import LargePlan
from ql3.store import definitions, health


class TriggerWrite(WriteRequest, kw_only=True):
    """A change to one Trigger, or to those of the Task with this id."""

    trigger_id: str


class AddTrigger(WriteRequest, kw_only=True):
    """A new Trigger for a Task. Without an id, it gets a numbered one and follows its options."""

    task_id: str
    trigger_id: str | None = None
    options: TriggerOptions


class EditTrigger(TriggerWrite, kw_only=True):
    """A Trigger's new schedule, or only its new zone or misfire policy."""

    options: Timing
    default_timezone: str | None = None


class Repin(WriteRequest, kw_only=True):
    """The Triggers to pin to their Tasks' current revisions."""

    trigger_id: str | None = None
    """Null repins every stale Trigger of the Project."""


def inherit_settings(new: Timing, old: Timing, default_timezone: str | None) -> Timing:
    """Return new schedules with the old one's zone and misfire policy, unless they give theirs."""
    timezone = new.timezone or old.timezone or default_timezone or UNSET
    return replace(new, timezone=timezone, misfire=new.misfire or old.misfire)


@change("trigger.add", "task.update")
def add(call: Call, request: AddTrigger) -> Plan:
    """Give a Task another Trigger, pinned to its current revision."""
    task = definitions.task(call.db, call.project_id, request.task_id)
    siblings = definitions.triggers_of_task(call.db, call.key(request.task_id))
    if sum(not is_removed(sibling) for sibling in siblings) >= MAX_TRIGGERS_OF_TASK:
        raise Invalid("a Task takes at most {limit} Triggers", limit=MAX_TRIGGERS_OF_TASK)

    taken = [sibling.head.trigger_id for sibling in siblings]
    trigger_id = request.trigger_id or next(unused_ids(request.task_id, taken))
    current = trigger_names.find(call, trigger_id)
    if current and not is_removed(current):
        raise Conflict(
            "the Trigger {trigger} exists; change it with `ql3 trigger edit`", trigger=trigger_id
        )

    planner = changes.planner(call)
    source = task.head.source
    if not request.trigger_id and source:
        planner.plan.warnings.append(
            Message(
                "applying {source} again removes {trigger}; to keep it, give it an --id",
                source=source,
                trigger=trigger_id,
            )
        )
    spec = planner.only_spec(request.options)
    on = request.options.enabled is not False
    planner.trigger(
        current, trigger_id, Pin.of(task), spec, on=on, standalone=bool(request.trigger_id)
    )
    one_offs.refuse_passed(planner.plan, [], call.now_ms)
    return planner.plan


@change("trigger.edit", "task.update")
def edit(call: Call, request: EditTrigger) -> Plan:
    """Change a Trigger's schedule. The new revision pins the Task's current one."""
    current = trigger_names.only(call, request.trigger_id)
    old = current.stored.intact()
    if old:
        call.schemas.check_supported(old)

    planner = changes.planner(call)
    if request.options.kinds():
        old_timing = Timing.of(old.spec) if old else Timing()
        timing = inherit_settings(request.options, old_timing, request.default_timezone)
        spec = planner.only_spec(timing)
    else:
        spec = planner.normalize(request.options.amend(current.stored.read().spec))
    pin = _current_pin(call, current)
    planner.trigger(current, current.head.trigger_id, pin, spec, on=is_on(current), repin=False)
    one_offs.refuse_passed(planner.plan, [current], call.now_ms)
    return planner.plan


@change("trigger.enable", "task.update")
def enable(call: Call, request: TriggerWrite) -> Plan:
    """Enable a Trigger, pinned to its Task's current revision."""
    planner = changes.planner(call)
    for current in trigger_names.named(call, request.trigger_id):
        pin = _current_pin(call, current)
        trigger = current.stored.read()
        call.schemas.check_supported(trigger)
        planner.trigger(current, trigger.trigger_id, pin, planner.normalize(trigger.spec), on=True)
        if not pin.enabled:
            planner.plan.warnings.append(
                Message(
                    "{trigger} stays paused until `ql3 task enable {task}`",
                    trigger=trigger.trigger_id,
                    task=pin.task_id,
                )
            )
    return planner.plan


@change("trigger.disable", "task.update")
def disable(call: Call, request: TriggerWrite) -> Plan:
    """Disable a Trigger. It keeps its pin, so this works on a stale one too."""
    planner = changes.planner(call)
    for current in trigger_names.named(call, request.trigger_id):
        trigger = current.stored.intact()
        if trigger is None:
            planner.remove(current, _current_pin(call, current))
            planner.plan.warnings.append(
                Message(
                    "{trigger} is damaged and has no schedule to keep, so it is removed",
                    trigger=current.head.trigger_id,
                )
            )
            continue
        pin = Pin(
            task_id=trigger.task_id,
            revision=trigger.task_revision,
            digest=trigger.task_content_digest,
            enabled=False,
        )
        planner.trigger(current, trigger.trigger_id, pin, trigger.spec, on=False)
    return planner.plan


@change("trigger.remove", "task.update")
def remove(call: Call, request: TriggerWrite) -> Plan:
    """Disable a Trigger and hide it from lists. Its history stays."""
    current = trigger_names.only(call, request.trigger_id)
    planner = changes.planner(call)
    planner.remove(current, _current_pin(call, current))
    return planner.plan


def _prepare_repin(call: Call, request: Repin) -> LargePlan:
    """Pin stale Triggers to their Tasks' current revisions, so that they fire again."""
    whole = LargePlan(call)
    if request.trigger_id is None:
        _repin_all(call, whole)
        return whole
    plan = _plan_repins(call, trigger_names.named(call, request.trigger_id))
    if plan.warnings and not plan.triggers:
        # All that was asked for is unsupported, and "nothing to change" would hide that.
        message = plan.warnings[0]
        raise Unsupported(message)
    whole.include(plan)
    whole.warnings = plan.warnings
    return whole


def _commit_repin(call: Call, plan: LargePlan) -> ChangeResult:
    return plan.commit(call)


repin: Operation[Repin, ChangeResult] = Operation(
    name="trigger.repin",
    permission="task.update",
    assurance=Assurance.DELEGATED,
    function=_commit_repin,
    prepare=_prepare_repin,
)


def _repin_all(call: Call, whole: LargePlan) -> None:
    """Plan to repin a Project's stale Triggers, and warn of the stopped ones that this leaves."""
    of_damage: list[str] = []
    for trigger_ids in pages(health.stopped_trigger_ids(call.db, call.project_id), PAGE):
        stopped = definitions.triggers(call.db, map(call.key, trigger_ids)).values()
        tasks = definitions.tasks(call.db, {call.key(each.head.task_id) for each in stopped})
        intact = []
        for current in stopped:
            task = tasks[call.key(current.head.task_id)]
            if current.head.state != "damaged" and current.stored.intact() and task.stored.intact():
                intact.append(current)
            else:
                of_damage.append(
                    Message(
                        "{trigger} is damaged, so it is left alone; run `ql3 verify`",
                        trigger=current.head.trigger_id,
                    )
                )
        plan = _plan_repins(call, intact)
        whole.include(plan)
        whole.warnings += plan.warnings
    whole.warnings += of_damage


def _plan_repins(call: Call, triggers: list[CurrentTrigger]) -> Plan:
    """Plan to repin these Triggers. Each unsupported one is left alone, with a warning."""
    tasks = definitions.tasks(call.db, {call.key(current.head.task_id) for current in triggers})
    planner = changes.planner(call)
    for current in triggers:
        pin = Pin.of(tasks[call.key(current.head.task_id)])
        if not pin.enabled:
            raise Conflict(
                "{task} is disabled; `ql3 task enable {task}` repins its Triggers", task=pin.task_id
            )
        trigger = current.stored.read()
        if current.head.state == "unsupported" or not call.schemas.supports(trigger):
            if is_on(current):
                planner.plan.warnings.append(_unsupported_warning(current))
        else:
            planner.repin([current], pin)
    return planner.plan


def _unsupported_warning(current: CurrentTrigger) -> Message:
    if current.head.state == "stale":
        return Message(
            "{trigger} is stale and unsupported; repin it with a newer ql3",
            trigger=current.head.trigger_id,
        )
    return Message(
        "{trigger} is unsupported; it needs no repin, and waits for a newer daemon",
        trigger=current.head.trigger_id,
    )


def _current_pin(call: Call, trigger: CurrentTrigger) -> Pin:
    """Return the pin on the current revision of a Trigger's Task."""
    return Pin.of(definitions.task(call.db, call.project_id, trigger.head.task_id))
