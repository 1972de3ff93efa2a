"""A Plan's changes as compressed bytes, which take a fortieth of the memory."""

import zlib

import msgspec

from ql3.model.messages import Message
from ql3.model.schedules.schedule import Calendar, Misfire, Schedule
from ql3.model.specs import Spec
from ql3.model.tasks.definitions import HashedContent, Schemas, Trigger
from ql3.model.tasks.members import Member
from ql3.model.tasks.plans import Action, NextDue, Plan, TaskChange, TriggerChange


class _PackedTrigger(msgspec.Struct, array_like=True):
    """A `TriggerChange`, with the plain parts of its schedule in place of that."""

    trigger: Trigger
    hashed: HashedContent
    action: Action
    resumes: bool
    standalone: bool | None
    next_due: NextDue | None
    misfire: Misfire | None
    """None if the change has no schedule."""
    event: str | None


class _PackedPlan(msgspec.Struct, array_like=True):
    tasks: list[TaskChange]
    triggers: list[_PackedTrigger]
    members: list[Member]


class _UnreadCalendar(msgspec.Struct):
    """A calendar that is read from its spec only if the planned due time does not answer."""

    spec: Spec
    schemas: Schemas
    next_due: NextDue | None

    def after(self, ms: int) -> int | None:
        if self.next_due and self.next_due.after_ms <= ms < self.next_due.due_ms:
            return self.next_due.due_ms
        return self._read().after(ms)

    def before(self, ms: int) -> int | None:
        return self._read().before(ms)

    def describe(self) -> Message:
        return self._read().describe()

    def _read(self) -> Calendar:
        return self.schemas.schedules.read(self.spec).calendar


def pack(plan: Plan) -> bytes:
    """Return the changes of a Plan that writes no follower."""
    triggers = [_packed_trigger(change) for change in plan.triggers]
    packed = _PackedPlan(tasks=plan.tasks, triggers=triggers, members=plan.members)
    return zlib.compress(msgspec.msgpack.encode(packed), level=1)


def unpack(data: bytes, schemas: Schemas) -> Plan:
    """Return a Plan with the changes that were packed."""
    packed = msgspec.msgpack.decode(zlib.decompress(data), type=_PackedPlan)
    triggers = [_trigger_change(trigger, schemas) for trigger in packed.triggers]
    return Plan(tasks=packed.tasks, triggers=triggers, members=packed.members)


def _packed_trigger(change: TriggerChange) -> _PackedTrigger:
    schedule = change.schedule
    assert not change.is_follower
    return _PackedTrigger(
        trigger=change.trigger,
        hashed=change.hashed,
        action=change.action,
        resumes=change.resumes,
        standalone=change.standalone,
        next_due=change.next_due,
        misfire=schedule.misfire if schedule else None,
        event=schedule.event if schedule else None,
    )


def _trigger_change(packed: _PackedTrigger, schemas: Schemas) -> TriggerChange:
    schedule = None
    if packed.misfire:
        calendar = _UnreadCalendar(packed.trigger.spec, schemas, packed.next_due)
        schedule = Schedule(calendar=calendar, misfire=packed.misfire, event=packed.event)
    return TriggerChange(
        trigger=packed.trigger,
        hashed=packed.hashed,
        action=packed.action,
        resumes=packed.resumes,
        schedule=schedule,
        standalone=packed.standalone,
        next_due=packed.next_due,
    )
