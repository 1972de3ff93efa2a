"""Turns wanted Tasks and Triggers into a Plan, adding a revision only where something differs."""

from collections.abc import Iterable, Sequence

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from ql3.model.errors import Invalid, Ql3Error, Unsupported, error_context
from ql3.model.messages import Message
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.kinds.boot import BOOT
from ql3.model.schedules.schedule import Schedule
from ql3.model.schedules.timing import Timing, TriggerOptions
from ql3.model.specs import Config, Spec
from ql3.model.tasks import one_offs
from ql3.model.tasks.commands import Power
from ql3.model.tasks.definitions import Schemas, Task, Trigger
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, is_finished, is_on, is_removed
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import (
    Action,
    NextDue,
    Pin,
    Plan,
    TaskChange,
    TriggerChange,
    task_action,
    trigger_action,
)
from ql3.model.tasks.sandboxing import Writer, command_of, default_keys
from ql3.model.tasks.scripts_folder import naming_scripts
from ql3.model.tasks.stored_options import options_of, task_of
from ql3.model.tasks.trigger_ids import unused_ids

MAX_TRIGGERS_OF_TASK = 128

_SCHEDULES_REMEMBERED = 2048
_OWNER = Writer(power=Power.OWNER)


def _is_on_by_default(trigger: CurrentTrigger | None) -> bool:
    """Return whether a Trigger is on once it is declared: it is, unless someone switched it off."""
    return trigger is None or is_on(trigger) or is_removed(trigger)


class Planner:
    """Builds one Plan for a Project, from the stored definitions that it is given."""

    def __init__(
        self,
        project_id: str,
        schemas: Schemas,
        now_ms: int,
        scripts_paths: Sequence[str] = (),
        writer: Writer = _OWNER,
    ) -> None:
        self.project_id = project_id
        self.scripts_paths = scripts_paths
        self.writer = writer
        self.schemas = schemas
        self.now_ms = now_ms
        self.plan = Plan()
        self.schedule_warnings: list[str] = []
        """Those of the Plan's warnings that concern a schedule, without the Trigger's id."""
        self._declared: list[Task] = []
        self._planned_trigger_ids: set[str] = set()
        self._normalized_schedules: dict[str, Spec] = {}
        """By their text as given. The Tasks of a large manifest share few schedules."""

    def declare(
        self,
        task_id: str,
        options: TaskOptions,
        current: CurrentTask | None,
        triggers: Sequence[CurrentTrigger],
        source: str | None = None,
    ) -> Pin:
        """Make a Task and the Triggers that its options cover match them, repinning as needed.

        A Trigger that was switched off stays off, unless the options state `enabled: true` or the
        Task is archived. An archived Task keeps no Trigger that the options lack.
        """
        reuses_id = current is not None and current.head.archived
        switch_on = reuses_id or options.enabled is True
        if options.enabled is UNSET:
            enabled = current is None or current.head.enabled or current.head.archived
        else:
            enabled = options.enabled
        options = _with_zone_for_members(options)
        wanted = task_of(options, self.project_id, task_id, enabled).normalized(self.schemas)
        wanted = naming_scripts(wanted, self.scripts_paths)
        wanted = self.with_sandbox(current, wanted, options.sandbox)
        self._declared.append(wanted)
        pin = self.task(current, wanted, source=source, reuses_id=reuses_id)

        named = options.triggers or {}
        by_id = {trigger.head.trigger_id: trigger for trigger in triggers}
        for trigger_id, trigger_options in named.items():
            timezone = trigger_options.timezone or options.timezone
            inherited = replace(trigger_options, timezone=timezone)
            if switch_on and inherited.enabled is UNSET:
                inherited.enabled = True
            self._declare_named(by_id.get(trigger_id), trigger_id, pin, inherited)

        others = [trigger for trigger in triggers if trigger.head.trigger_id not in named]
        if reuses_id:
            others = self._remove_named(others, pin)
        # Of two with the same schedule, the one that fires is kept.
        others.sort(key=lambda trigger: not is_on(trigger))
        undeclared = self.schedule(
            pin,
            options.specs(),
            triggers=others,
            replaceable=[trigger for trigger in others if not trigger.head.standalone],
            taken=[*named, *by_id],
            switch_on=switch_on,
        )
        for trigger in undeclared:
            head = trigger.head
            is_left_behind = head.enabled and pin.enabled and head.task_revision != pin.revision
            if is_left_behind and not is_finished(trigger):
                self.plan.warnings.append(
                    Message(
                        "{trigger} is not declared here, so it is left stale",
                        trigger=head.trigger_id,
                    )
                )
        return pin

    def another(self) -> "Planner":
        """Return a Planner for the same Project and writer, with an empty Plan."""
        planner = Planner(
            self.project_id, self.schemas, self.now_ms, self.scripts_paths, self.writer
        )
        planner._normalized_schedules = self._normalized_schedules
        return planner

    def take_declared(self) -> list[Task]:
        """Return the Tasks declared since the last call, whether they change or not."""
        declared, self._declared = self._declared, []
        return declared

    def with_sandbox(
        self, current: CurrentTask | None, wanted: Task, sandbox: bool | UnsetType
    ) -> Task:
        """Return a normalized Task with the sandbox and the folders that it gets by default."""
        keys = self.sandbox_keys(current, wanted, sandbox)
        if not keys:
            return wanted
        wanted = wanted.with_config(keys)
        if "read" in keys:  # The other keys come normalized, and a manifest may hold many Tasks.
            wanted = wanted.normalized(self.schemas)
        if current and sandbox is UNSET and not current.head.archived:
            self.warn_of_move(current, wanted)
        return wanted

    def warn_of_move(self, current: CurrentTask, wanted: Task) -> None:
        """Warn if a Task enters or leaves the sandbox, for a writer who did not ask for that."""
        old = command_of(current.stored.intact(), self.schemas)
        new = self.schemas.commands.read(wanted.spec)
        if old is None or old.sandbox == new.sandbox:
            return
        if new.sandbox:
            warning = Message("with this change, {task} enters the sandbox", task=wanted.task_id)
        else:
            warning = Message("with this change, {task} leaves the sandbox", task=wanted.task_id)
        self.plan.warnings.append(warning)

    def sandbox_keys(
        self, current: CurrentTask | None, wanted: Task, sandbox: bool | UnsetType
    ) -> Config:
        """Return the config keys that `with_sandbox` changes."""
        old = current.stored.intact() if current else None
        return default_keys(
            self.schemas.commands.read(wanted.spec),
            self.writer,
            sandbox=sandbox,
            old=command_of(old, self.schemas),
            was_archived=current is not None and current.head.archived,
        )

    def task(
        self,
        current: CurrentTask | None,
        wanted: Task,
        *,
        archive: bool = False,
        source: str | None = None,
        reuses_id: bool = False,
    ) -> Pin:
        """Make a Task equal to `wanted`, which is normalized. Return the pin on its head to be.

        Without a `source` it keeps its own, unless it only reuses an archived Task's id.
        """
        action: Action = "create"
        fields: list[str] = []
        old = None
        if current:
            head = current.head
            old = current.stored.intact()
            if not reuses_id:
                source = source or head.source
            same_content = old is not None and wanted.has_content_of(old)
            same_state = wanted.enabled == head.enabled and archive == head.archived
            if same_content and same_state and source == head.source:
                return Pin.of(current)
            action = task_action(head, wanted, archive=archive) if same_content else "update"
            if old and action == "update":
                fields = self._changed_options(old, wanted)
                if source != head.source:
                    fields.append("file")
            wanted = replace(wanted, revision=head.revision + 1)

        hashed = wanted.hashed()
        self.plan.tasks.append(
            TaskChange(
                task=wanted,
                hashed=hashed,
                action=action,
                fields=fields,
                archived=archive,
                source=source,
                old=old,
                was_archived=current is not None and current.head.archived,
                reuses_id=reuses_id,
            )
        )
        return Pin(
            task_id=wanted.task_id,
            revision=wanted.revision,
            digest=hashed.digest,
            enabled=wanted.enabled,
        )

    def schedule(
        self,
        pin: Pin,
        specs: Iterable[Spec],
        triggers: Sequence[CurrentTrigger],
        replaceable: Sequence[CurrentTrigger],
        taken: Iterable[str],
        *,
        repin: bool = True,
        switch_on: bool = False,
    ) -> list[CurrentTrigger]:
        """Give a Task these schedules, and return the Triggers that were not touched.

        A schedule goes to a Trigger that has it already, else to a replaceable one, else to a new
        one whose id is not taken. Replaceable Triggers that are not needed are removed.
        Without `switch_on`, one that is off stays off.
        """
        missing = self._distinct_schedules(specs)
        spare = []
        untouched = []
        for current in triggers:
            trigger = current.stored.intact()
            if trigger and trigger.spec in missing and not is_removed(current):
                missing.remove(trigger.spec)
                on = switch_on or is_on(current)
                self.trigger(current, trigger.trigger_id, pin, trigger.spec, on=on, repin=repin)
            elif current in replaceable:
                spare.append(current)
            else:
                untouched.append(current)

        spare.sort(key=is_removed)  # A removed Trigger comes back only when no other is spare.
        new_ids = unused_ids(pin.task_id, taken)
        for spec in missing:
            if spare:
                reused = spare.pop(0)
                on = switch_on or _is_on_by_default(reused)
                self.trigger(reused, reused.head.trigger_id, pin, spec, on=on)
            else:
                self.trigger(None, next(new_ids), pin, spec, on=True, standalone=False)
        for current in spare:
            self.remove(current, pin)
        return untouched

    def trigger(
        self,
        current: CurrentTrigger | None,
        trigger_id: str,
        pin: Pin,
        spec: Spec,
        *,
        on: bool,
        repin: bool = True,
        standalone: bool | None = None,
    ) -> None:
        """Give a Trigger this normalized spec, and switch it on or off.

        An enabled revision needs an enabled Task, so otherwise the Trigger waits for one.
        """
        if current and is_finished(current):
            repin = False
        action = trigger_action(current, pin, spec, on=on, repin=repin)
        if action is None:
            return
        if action in ("create", "update"):
            for warning in schedule_kinds.warnings(spec, self.now_ms):
                self.schedule_warnings.append(warning)
                self.plan.warnings.append(
                    Message("{subject}: {problem}", subject=trigger_id, problem=warning)
                )
        elif current and on and pin.enabled:
            self.plan.warnings += one_offs.lapse_warnings(current.head, spec, self.now_ms)
        change = self._append_trigger(current, trigger_id, pin, spec, action, on=on)
        change.standalone = standalone

    def repin(self, triggers: Iterable[CurrentTrigger], pin: Pin) -> None:
        """Move those of the Triggers that are on and intact to this pin."""
        for current in filter(is_on, triggers):
            if trigger := current.stored.intact():
                self.trigger(current, trigger.trigger_id, pin, trigger.spec, on=True)

    def remove(self, current: CurrentTrigger, pin: Pin) -> None:
        """Disable a Trigger and hide it. If its schedule is damaged, a stand-in takes its place."""
        if is_removed(current):
            return
        trigger = current.stored.intact()
        spec = trigger.spec if trigger else Spec(BOOT, {})
        self._append_trigger(current, current.head.trigger_id, pin, spec, "remove", on=False)

    def normalize(self, spec: Spec) -> Spec:
        """Check a schedule, and return it in the form that is hashed."""
        text = repr(spec)
        if text not in self._normalized_schedules:
            if len(self._normalized_schedules) == _SCHEDULES_REMEMBERED:
                self._normalized_schedules.clear()
            self._normalized_schedules[text] = self.schemas.schedules.normalize(spec, self.now_ms)
        return self._normalized_schedules[text]

    def only_spec(self, timing: Timing) -> Spec:
        """Return the normalized schedule of options that must hold exactly one."""
        return self.normalize(timing.only_spec())

    def reserve_trigger_id(self, trigger_id: str) -> None:
        """Refuse a Trigger's id that this Plan uses already."""
        if trigger_id in self._planned_trigger_ids:
            raise Invalid(
                "two Tasks have a Trigger {trigger}; a Trigger's id is unique in its Project",
                trigger=trigger_id,
            )
        self._planned_trigger_ids.add(trigger_id)

    def _declare_named(
        self, current: CurrentTrigger | None, trigger_id: str, pin: Pin, options: TriggerOptions
    ) -> None:
        """Make a named Trigger match its options."""
        on = _is_on_by_default(current) if options.enabled is UNSET else options.enabled
        with error_context(f"triggers.{trigger_id}"):
            self.trigger(current, trigger_id, pin, self.only_spec(options), on=on)

    def _remove_named(self, triggers: list[CurrentTrigger], pin: Pin) -> list[CurrentTrigger]:
        """Remove those of the Triggers that stand alone, and return the rest."""
        for trigger in triggers:
            if trigger.head.standalone:
                self.remove(trigger, pin)
        return [trigger for trigger in triggers if not trigger.head.standalone]

    def _changed_options(self, old: Task, new: Task) -> list[str]:
        """Return the names of the options that differ, or "spec" if this version cannot tell."""
        try:
            before = options_of(old, self.schemas, self.writer.scripts_paths)
            after = options_of(new, self.schemas, self.writer.scripts_paths)
        except Ql3Error:
            return ["spec"]
        names = before.differences(after)
        if old.enabled != new.enabled:
            names.append("enabled")
        return names

    def _distinct_schedules(self, specs: Iterable[Spec]) -> list[Spec]:
        """Return the specs normalized and without repeats, in their order."""
        distinct: list[Spec] = []
        for spec in specs:
            if len(distinct) == MAX_TRIGGERS_OF_TASK:
                raise Invalid("a Task takes at most {limit} schedules", limit=MAX_TRIGGERS_OF_TASK)
            normalized = self.normalize(spec)
            if normalized not in distinct:
                distinct.append(normalized)
        return distinct

    def _append_trigger(
        self,
        current: CurrentTrigger | None,
        trigger_id: str,
        pin: Pin,
        spec: Spec,
        action: Action,
        *,
        on: bool,
    ) -> TriggerChange:
        """Add a Trigger's next revision to the Plan, and return that change."""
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
        self.reserve_trigger_id(trigger_id)

        schedule = self._read_schedule(spec, action) if on else None
        keeps_cursor = current and current.head.state == "active" and action == "repin"
        due_ms = None
        if schedule and trigger.enabled and not keeps_cursor:
            # A cron calendar remembers its answer, so nobody searches under the write lock.
            due_ms = schedule.calendar.after(self.now_ms)
        change = TriggerChange(
            trigger=trigger,
            hashed=trigger.hashed(),
            action=action,
            resumes=on and not pin.enabled,
            schedule=schedule,
            next_due=None if due_ms is None else NextDue(self.now_ms, due_ms),
        )
        self.plan.triggers.append(change)
        return change

    def _read_schedule(self, spec: Spec, action: Action) -> Schedule | None:
        """Return what a spec means. A repin copies it unread, so it may be unsupported."""
        try:
            return self.schemas.schedules.read(spec)
        except Unsupported:
            if action == "repin":
                return None
            raise


def _with_zone_for_members(options: TaskOptions) -> TaskOptions:
    """Return options whose subscription keeps their zone, if no cron expression does."""
    settings = options.subscription
    if not settings or settings.timezone or options.cron or not options.timezone:
        return options
    return replace(options, subscription=replace(settings, timezone=options.timezone))
