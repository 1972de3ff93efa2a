"""Turns what someone wants into a Plan. It adds a revision only where something differs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import count
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from ql3.model.errors import Invalid, error_context
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.timing import Timing
from ql3.model.specs import Spec
from ql3.model.tasks.definitions import Schemas, Task, Trigger
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Action, Plan, TaskChange, TriggerChange

MAX_TRIGGERS_OF_TASK = 128


class Pin(NamedTuple):
    task_id: str
    revision: int
    digest: str
    enabled: bool

    @classmethod
    def of(cls, task: CurrentTask) -> "Pin":
        return cls(
            task.head.task_id, task.head.revision, task.head.content_digest, task.head.enabled
        )


def is_on(trigger: CurrentTrigger) -> bool:
    """Whether it is meant to fire, whatever its Task's state."""
    return trigger.head.enabled or trigger.head.resumes


def _stem(task_id: str) -> str:
    return task_id if len(task_id.encode()) <= 120 else sha256(task_id.encode()).hexdigest()[:16]


def is_numbered(trigger: CurrentTrigger) -> bool:
    """Triggers with a numbered id, like `backup:1`, follow their Task's options. Named ones stand apart."""
    stem, _, number = trigger.head.trigger_id.rpartition(":")
    return stem == _stem(trigger.head.task_id) and bool(re.fullmatch("[0-9]+", number))


def unused_ids(task_id: str, taken: Iterable[str]) -> Iterator[str]:
    used = set(taken)
    return (each for number in count(1) if (each := f"{_stem(task_id)}:{number}") not in used)


class Planner:
    def __init__(self, project_id: str, schemas: Schemas, now_ms: int) -> None:
        self.project_id, self.schemas, self.now_ms = project_id, schemas, now_ms
        self.plan = Plan()
        self._trigger_ids: set[str] = set()

    def task(
        self,
        current: CurrentTask | None,
        wanted: Task,
        *,
        archive: bool = False,
        source: str | None = None,
    ) -> Pin:
        """`wanted` is normalized. Returns the head as it will be."""
        action: Action = "create"
        fields: list[str] = []
        if current:
            head, old = current.head, current.stored.intact()
            source = source or head.source
            same = (
                old is not None
                and replace(wanted, revision=old.revision, enabled=old.enabled) == old
            )
            if same and (wanted.enabled, archive, source) == (
                head.enabled,
                head.archived,
                head.source,
            ):
                return Pin.of(current)
            action = "update"
            if same and archive:
                action = "archive"
            elif same and wanted.enabled != head.enabled:
                action = "enable" if wanted.enabled else "disable"
            elif old:
                fields = self._differences(old, wanted) + ["file"] * (source != head.source)
            wanted = replace(wanted, revision=head.revision + 1)
        change = TaskChange(wanted, wanted.hashed(), action, fields, archive, source)
        self.plan.tasks.append(change)
        return Pin(wanted.task_id, wanted.revision, change.hashed.digest, wanted.enabled)

    def _differences(self, old: Task, new: Task) -> list[str]:
        if not {old.spec.schema, new.spec.schema} <= self.schemas.commands.descriptors.keys():
            return ["spec"]
        before, after = (TaskOptions.of_task(each, self.schemas) for each in (old, new))
        return before.differences(after) + ["enabled"] * (old.enabled != new.enabled)

    def declare(
        self,
        task_id: str,
        options: TaskOptions,
        current: CurrentTask | None,
        triggers: Sequence[CurrentTrigger],
        source: str | None = None,
    ) -> Pin:
        """Make a Task and the Triggers that its options cover exactly so, repinning them as needed."""
        stored_state = current is None or current.head.enabled or current.head.archived
        enabled = stored_state if options.enabled is UNSET else options.enabled
        pin = self.task(
            current,
            options.task(self.project_id, task_id, enabled).normalized(self.schemas),
            source=source,
        )
        named = options.triggers or {}
        for trigger_id, stated in named.items():
            with error_context(f"triggers.{trigger_id}"):
                inherited = replace(stated, timezone=stated.timezone or options.timezone)
                old = next((each for each in triggers if each.head.trigger_id == trigger_id), None)
                stored_on = old is None or is_on(old) or old.head.state == "removed"
                on = stored_on if stated.enabled is UNSET else stated.enabled
                self.trigger(old, trigger_id, pin, self.only_spec(inherited), on=on)
        others = [each for each in triggers if each.head.trigger_id not in named]
        taken = [*named, *(each.head.trigger_id for each in triggers)]
        for left in self.schedule(
            pin, options.specs(), others, list(filter(is_numbered, others)), taken
        ):
            if left.head.enabled and pin.enabled and left.head.task_revision != pin.revision:
                self.plan.warnings.append(
                    f"{left.head.trigger_id} is not declared here, so it is left stale"
                )
        return pin

    def schedule(
        self,
        pin: Pin,
        specs: Iterable[Spec],
        triggers: Sequence[CurrentTrigger],
        replaceable: Sequence[CurrentTrigger],
        taken: Iterable[str],
        *,
        repin: bool = True,
    ) -> list[CurrentTrigger]:
        """Give a Task these schedules: by equal Triggers, else by replaceable ones, else by new ones.

        Replaceable Triggers that are not needed are removed. Returns those that it did not touch.
        """
        wanted: list[Spec] = []
        for spec in specs:
            if len(wanted) == MAX_TRIGGERS_OF_TASK:
                raise Invalid(f"a Task takes at most {MAX_TRIGGERS_OF_TASK} schedules")
            if (normal := self.normalize(spec)) not in wanted:
                wanted.append(normal)
        left = []
        for each in triggers:
            stored = each.stored.intact()
            if stored and stored.spec in wanted and each.head.state != "removed":
                wanted.remove(stored.spec)
                self.trigger(each, stored.trigger_id, pin, stored.spec, on=is_on(each), repin=repin)
            else:
                left.append(each)
        spare = sorted(
            (each for each in left if each in replaceable),
            key=lambda each: each.head.state == "removed",
        )
        fresh = unused_ids(pin.task_id, taken)
        for spec in wanted:
            old = spare.pop(0) if spare else None
            on = old is None or is_on(old) or old.head.state == "removed"
            self.trigger(old, old.head.trigger_id if old else next(fresh), pin, spec, on=on)
        for each in spare:
            self.remove(each, pin)
        return [each for each in left if each not in replaceable]

    def normalize(self, spec: Spec) -> Spec:
        return self.schemas.schedules.normalize(spec, self.now_ms)

    def only_spec(self, timing: Timing) -> Spec:
        specs = timing.specs()
        if len(specs) != 1:
            raise Invalid(
                "a Trigger takes exactly one of cron, every, boot, after and after-failure"
            )
        return self.normalize(specs[0])

    def trigger(
        self,
        current: CurrentTrigger | None,
        trigger_id: str,
        pin: Pin,
        spec: Spec,
        *,
        on: bool,
        repin: bool = True,
    ) -> None:
        """`spec` is normalized. An enabled revision needs an enabled Task, so otherwise it waits for one."""
        action: Action = "create"
        if current:
            old, head = current.stored.intact(), current.head
            if not old or old.spec != spec:
                action = "create" if head.state == "removed" else "update"
            elif on != is_on(current) or head.state == "removed":
                action = "enable" if on else "disable"
            elif (
                on
                and repin
                and pin.enabled
                and (head.task_revision != pin.revision or head.state != "active")
            ):
                action = "repin"
            else:
                return
        if action in ("create", "update"):
            self.plan.warnings += [
                f"{trigger_id}: {text}"
                for text in schedule_kinds.warnings(spec.schema, spec.config)
            ]
        self._append(current, trigger_id, pin, spec, action, on)

    def repin(self, triggers: Iterable[CurrentTrigger], pin: Pin) -> None:
        for each in triggers:
            if is_on(each) and (stored := each.stored.intact()):
                self.trigger(each, stored.trigger_id, pin, stored.spec, on=True)

    def remove(self, current: CurrentTrigger, pin: Pin) -> None:
        """Disable a Trigger and hide it. If its schedule is damaged, a stand-in takes its place."""
        if current.head.state != "removed":
            stored = current.stored.intact()
            spec = stored.spec if stored else Spec(schedule_kinds.BOOT, {})
            self._append(current, current.head.trigger_id, pin, spec, "remove", on=False)

    def _append(
        self,
        current: CurrentTrigger | None,
        trigger_id: str,
        pin: Pin,
        spec: Spec,
        action: Action,
        on: bool,
    ) -> None:
        trigger = Trigger(
            project_id=self.project_id,
            trigger_id=trigger_id,
            revision=current.head.revision + 1 if current else 1,
            task_id=pin.task_id,
            task_revision=pin.revision,
            task_content_digest=pin.digest,
            spec=spec,
            enabled=on and pin.enabled,
        )
        trigger.check_identity()
        if trigger_id in self._trigger_ids:
            raise Invalid(
                f"two Tasks have a Trigger {trigger_id}; a Trigger's id is unique in its Project"
            )
        self._trigger_ids.add(trigger_id)
        schedule = self.schemas.schedules.read(spec) if on else None
        keeps_cursor = current and current.head.state == "active" and action == "repin"
        if schedule and trigger.enabled and not keeps_cursor:
            schedule.calendar.after(
                self.now_ms
            )  # A cron calendar remembers it, so the write lock waits for no search.
        self.plan.triggers.append(
            TriggerChange(trigger, trigger.hashed(), action, on and not pin.enabled, schedule)
        )
