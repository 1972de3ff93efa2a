"""What follows for a one-off Trigger from its time having passed."""

from collections.abc import Iterable
from datetime import UTC

from ql3.model.errors import Invalid
from ql3.model.messages import Message
from ql3.model.schedules.kinds.at import Instant, instant_of
from ql3.model.spans import iso_time
from ql3.model.specs import Spec
from ql3.model.tasks.heads import CurrentTrigger, TriggerHead, is_removed
from ql3.model.tasks.plans import Plan


def lapse_warnings(head: TriggerHead, spec: Spec, now_ms: int) -> list[Message]:
    """Return a warning if a one-off's time passed while it was stopped, since it will not fire."""
    at_ms = instant_of(spec)
    if at_ms is None or head.next_at_ms is not None or not head.settled_ms < at_ms <= now_ms:
        return []
    warning = Message(
        "the time of {trigger} passed while it was stopped, so it will not fire; "
        "`ql3 task run {task} --for {time}` makes up for it",
        trigger=head.trigger_id,
        task=head.task_id,
        time=iso_time(at_ms, UTC),
    )
    return [warning]


def refuse_passed(plan: Plan, existing: Iterable[CurrentTrigger], now_ms: int) -> None:
    """Refuse a Plan that brings a past one-off time, other than one of these Triggers' own.

    This is for what a person has just typed. A file has to apply on any day, so it gets a warning.
    """
    kept = (current.stored.intact() for current in existing if not is_removed(current))
    known = {instant_of(trigger.spec) for trigger in kept if trigger}
    for change in plan.triggers:
        at_ms = instant_of(change.trigger.spec)
        if at_ms is None or at_ms in known or change.action == "remove":
            continue
        if at_ms <= now_ms:
            raise Invalid("{time} has passed; give a time that is yet to come", time=Instant(at_ms))
