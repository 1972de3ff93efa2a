"""Merges a source's newer row into its adopted Task, which may have been edited here too.

The parts that are compared are the Task's options, each key of `env` and the like, each package,
whether it is enabled, and its schedules as a whole.
"""

from msgspec import UNSET
from msgspec.structs import asdict, replace

from ql3.model import three_way
from ql3.model.packages import name_of
from ql3.model.specs import Spec
from ql3.model.tasks.commands import PackageList
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, is_on, is_removed
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Pin, Plan
from ql3.model.tasks.stored_options import options_of
from ql3.model.tasks.trigger_ids import unused_ids
from ql3.model.three_way import Outcome, Parts
from ql3.operations.operation import Call
from ql3.operations.tasks import changes, tasks
from ql3.store import revisions

ENABLED = "enabled"
SCHEDULE = "schedule"
_PACKAGES = "packages"
_PAIRS = ("env", "secrets", "labels")
_DERIVED = ("sandbox", "needs_job_user", "folders", "read", "node")
"""The options that follow from a Task's command and from who adopts it. No source states them."""


class Version:
    """One side of the comparison."""

    def __init__(self, call: Call, task: Task, specs: list[Spec]) -> None:
        self.options = options_of(task, call.schemas)
        self.enabled = task.enabled
        self.specs = specs
        self.values: dict[str, object] = {
            ENABLED: task.enabled,
            SCHEDULE: sorted(set(map(three_way.digest, specs))),
        }
        for name, value in asdict(self.options).items():
            if value is UNSET or name in _DERIVED:
                continue
            if isinstance(value, PackageList):
                value = {name_of(value.manager, i.requirement): i.requirement for i in value.items}
            if name in (*_PAIRS, _PACKAGES):
                self.values |= {f"{name}.{key}": item for key, item in value.items()}
            else:
                self.values[name] = value
        self.parts = three_way.digests(self.values)


def first_parts(call: Call, current: CurrentTask, triggers: list[CurrentTrigger]) -> Parts:
    """Return the parts that a Task was created with, which is its base until one is recorded."""
    specs = []
    for trigger in triggers:
        head = trigger.head
        if head.created_at_ms == current.head.created_at_ms and not head.standalone:
            specs.append(revisions.get(call.db, Trigger, head.key, 1).stored.read().spec)
    task = revisions.get(call.db, Task, call.key(current.head.task_id), 1).stored.read()
    return Version(call, task, specs).parts


class TaskMerge:
    """The comparison of one Task with its row."""

    def __init__(
        self, call: Call, current: CurrentTask, triggers: list[CurrentTrigger], there: Version
    ) -> None:
        self._call = call
        self._current = current
        self._triggers = triggers
        self._there = there
        # A Trigger that was given a name here is no part of what the source gave.
        self._own = [t for t in triggers if not t.head.standalone and not is_removed(t)]
        specs = [trigger.stored.read().spec for trigger in self._own]
        self._here = Version(call, current.stored.read(), specs)

    def outcomes(self, base: Parts, *, cautious: bool) -> dict[str, Outcome]:
        """Return what becomes of each part."""
        here = self._here
        outcomes = three_way.outcomes(base, here.parts, self._there.parts, cautious=cautious)
        for name, outcome in outcomes.items():
            is_dropped = name not in self._there.parts and outcome != "keep"
            if is_dropped and (name == "manage" or name.startswith(f"{_PACKAGES}.")):
                # These are also read from the scripts, which a backup need not hold.
                outcomes[name] = "keep"
            elif (
                is_dropped and self._current.head.purpose != "ordinary" and name.startswith("env.")
            ):
                # Release 0.1.0 kept a subscription's settings and a list's packages there.
                outcomes[name] = "keep"
        if outcomes[ENABLED] == "take" and here.enabled and any(map(is_on, self._own)):
            # Whoever moves one task at a time switches it off there once it runs here.
            outcomes[ENABLED] = "conflict"
        return outcomes

    def plan(self, taken: list[str], *, active: bool, switch: bool | None) -> Plan:
        """Return the Plan that takes these parts from the source, and brings back an archived Task.

        `active` is whether the adoption has switched the Task on, and `switch` changes that.
        """
        current = self._current
        planner = changes.planner(self._call)
        edit = tasks.EditTask(task_id=current.head.task_id, options=self._edit(taken))
        takes_state = ENABLED in taken or current.head.archived
        enabled = self._there.enabled if takes_state else self._here.enabled
        pin = planner.task(current, replace(tasks.edited(planner, current, edit), enabled=enabled))

        def declare(trigger: CurrentTrigger, spec: Spec) -> None:
            on = is_on(trigger) if switch is None else switch
            # One that was left stale on purpose stays so.
            repin = trigger.head.state != "stale" or switch is not None
            planner.trigger(trigger, trigger.head.trigger_id, pin, spec, on=on, repin=repin)

        missing = list(self._there.specs if SCHEDULE in taken else self._here.specs)
        spare = []
        for trigger, spec in zip(self._own, self._here.specs, strict=True):
            if spec in missing:
                missing.remove(spec)
                declare(trigger, spec)
            else:
                spare.append(trigger)
        new_ids = unused_ids(pin.task_id, [trigger.head.trigger_id for trigger in self._triggers])
        runs_here = any(map(is_on, self._own)) if self._own else active
        for spec in missing:
            if spare:
                declare(spare.pop(0), spec)
            else:
                on = runs_here if switch is None else switch
                planner.trigger(None, next(new_ids), pin, spec, on=on, standalone=False)
        for trigger in spare:
            planner.remove(trigger, pin)
        planner.repin(self._named_triggers(pin), pin)
        planner.plan.allow_stale_triggers = True
        return planner.plan

    def _named_triggers(self, pin: Pin) -> list[CurrentTrigger]:
        """Return the Triggers that were added here, and that must follow to go on firing."""
        if pin.revision == self._current.head.revision:
            return []
        return [t for t in self._triggers if t.head.standalone and t.head.state != "stale"]

    def _edit(self, taken: list[str]) -> TaskOptions:
        """Return the edit that gives the Task these parts. None clears a part."""
        edit = TaskOptions()
        for part in taken:
            name, _, key = part.partition(".")
            value = self._there.values.get(part)
            if name in _PAIRS:
                setattr(edit, name, (getattr(edit, name) or {}) | {key: value})
            elif name == _PACKAGES:
                edit.packages = self._with_package(
                    edit.packages or self._here.options.packages, key
                )
            elif name not in (ENABLED, SCHEDULE):
                setattr(edit, name, value)
        return edit

    def _with_package(self, listed: object, name: str) -> PackageList:
        """Return a list with the source's package of this name, under an id that is free in it."""
        theirs = self._there.options.packages
        assert isinstance(listed, PackageList)
        assert isinstance(theirs, PackageList)
        manager = listed.manager
        (package,) = (item for item in theirs.items if name_of(manager, item.requirement) == name)
        items = {name_of(manager, item.requirement): item for item in listed.items}
        ids = [item.id for item in listed.items]
        if name in items:
            package = replace(package, id=items[name].id)
        elif package.id in ids:
            package = replace(package, id=max(*ids, *(item.id for item in theirs.items)) + 1)
        return replace(listed, items=list((items | {name: package}).values()))
