"""Changing Tasks in everyday terms: options rather than specs, and no digest to type."""

from collections.abc import Iterable
from typing import Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from ql3.model.errors import Conflict, Invalid
from ql3.model.fields import PAGE, RevisionNumber
from ql3.model.messages import Message
from ql3.model.schedules.timing import Timing
from ql3.model.specs import Spec
from ql3.model.tasks import one_offs
from ql3.model.tasks.command_text import calls_pull
from ql3.model.tasks.commands import Power
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.folders import default_folders
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, is_on, is_removed
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import Planner
from ql3.model.tasks.plans import Pin, Plan
from ql3.model.tasks.scripts_folder import naming_scripts
from ql3.model.tasks.stored_options import options_of, task_of
from ql3.operations.operation import Call, WriteRequest
from ql3.operations.tasks import changes, prerequisites, privileges
from ql3.operations.tasks.changes import change
from ql3.operations.tasks.triggers import inherit_settings
from ql3.store import definitions, revisions

GrowingList = Literal["folders", "read", "write"]
"""The options to which an edit can add, without knowing what they hold."""

_STAND_IN_COMMAND = "echo 'This Task was damaged. State it anew, or roll it back.' >&2; exit 1"


class TaskWrite(WriteRequest, kw_only=True):
    """A change to one Task."""

    task_id: str


class AddTask(TaskWrite, kw_only=True):
    """A whole Task. `replace` lets it take the place of one that exists."""

    options: TaskOptions
    replace: bool = False


class Revise(TaskWrite, kw_only=True):
    """A change to a Task's content, which its Triggers do not follow by themselves."""

    repin: bool | None = None
    """Needed if the change stops Triggers: true keeps them firing, false leaves them stale."""
    expected_revision: RevisionNumber | None = None


class EditTask(Revise, kw_only=True):
    """The options of a Task that are to change."""

    options: TaskOptions
    default_timezone: str | None = None
    """For a new cron schedule, if the Task has no zone yet."""
    expected_triggers: dict[str, RevisionNumber] | None = None
    add_to: list[GrowingList] = []
    """The lists that keep their items, and gain those in `options`."""


class RollBack(Revise, kw_only=True):
    """The revision whose content a Task is to have again."""

    revision: RevisionNumber | None = None
    """By default, the last one that differed in more than being enabled."""


class EnableTask(TaskWrite, kw_only=True):
    """A Task to enable, and whether its paused Triggers fire again."""

    repin: bool = True
    switch_on: bool | UnsetType = UNSET
    """Also repin its stale Triggers, and if all of its Triggers are off, switch them on."""


@change("task.add", "task.create")
def add(call: Call, request: AddTask) -> Plan:
    """Create a Task with its Triggers."""
    key = call.key(request.task_id)
    current = definitions.tasks(call.db, [key]).get(key)
    if current and not (request.replace or current.head.archived):
        raise Conflict(
            "the Task {task} exists; change it with `ql3 task edit`, or add --replace",
            task=request.task_id,
        )
    triggers = definitions.triggers_of_task(call.db, key)
    planner = changes.planner(call)
    planner.plan.allow_stale_triggers = True
    planner.declare(request.task_id, request.options, current, triggers)
    one_offs.refuse_passed(planner.plan, triggers, call.now_ms)
    planner.plan.warnings += prerequisites.warnings(call, planner.take_declared())
    return planner.plan


@change("task.edit", "task.update")
def edit(call: Call, request: EditTask) -> Plan:
    """Change the given options. A kind of schedule replaces the Triggers of that kind."""
    current = _expected_task(call, request)
    triggers = _expected_triggers(call, request)
    if request.options.triggers is not UNSET or request.options.enabled is not UNSET:
        raise Invalid("an edit takes neither triggers nor enabled; those have their own operations")

    planner = changes.planner(call)
    wanted = edited(planner, current, request)
    pin = planner.task(current, wanted, archive=current.head.archived)
    untouched = _reschedule(planner, pin, request, triggers)
    _repin_as_asked(planner, pin, untouched, request)
    one_offs.refuse_passed(planner.plan, triggers, call.now_ms)
    planner.plan.warnings += prerequisites.warnings(call, [wanted])
    _warn_of_forbidden_pull(planner, wanted, request.options)
    return planner.plan


@change("task.rollback", "task.update")
def roll_back(call: Call, request: RollBack) -> Plan:
    """Append a revision with the content of an earlier one. The Task stays enabled or disabled."""
    from ql3.operations.tasks.revision_changes import Comparer  # No other change compares.

    key = call.key(request.task_id)
    current = _expected_task(call, request)
    if request.revision:
        earlier = revisions.get(call.db, Task, key, request.revision).stored.read()
    else:
        earlier = previous_content(call, current)
    call.schemas.check_supported(earlier)

    wanted = replace(earlier, enabled=current.head.enabled).normalized(call.schemas)
    planner = changes.planner(call)
    planner.warn_of_move(current, wanted)
    if Comparer(call, current).schedules_changed_since(earlier.revision):
        planner.plan.warnings.append(
            Message(
                "the schedules have changed since revision {revision}, and a rollback leaves them "
                "as they are; `ql3 task diff {task} {revision}` shows how",
                task=request.task_id,
                revision=earlier.revision,
            )
        )
    pin = planner.task(current, wanted, archive=current.head.archived)
    _repin_as_asked(planner, pin, definitions.triggers_of_task(call.db, key), request)
    return planner.plan


@change("task.enable", "task.update")
def enable(call: Call, request: EnableTask) -> Plan:
    """Enable a Task, and repin the Triggers that disabling it paused."""
    current = definitions.task(call.db, call.project_id, request.task_id)
    triggers = definitions.triggers_of_task(call.db, call.key(request.task_id))
    planner = changes.planner(call)
    switch_on = bool(request.switch_on)
    plan_enabling(planner, current, triggers, repin=request.repin, switch_on=switch_on)
    return planner.plan


@change("task.disable", "task.update")
def disable(call: Call, request: TaskWrite) -> Plan:
    """Disable a Task, which pauses its Triggers and ends its waiting Runs."""
    current = definitions.task(call.db, call.project_id, request.task_id)
    planner = changes.planner(call)
    plan_disabling(call, planner, current, archive=False)
    return planner.plan


@change("task.archive", "task.delete")
def archive(call: Call, request: TaskWrite) -> Plan:
    """Disable a Task and hide it from lists. Its history stays, and enabling it brings it back."""
    current = definitions.task(call.db, call.project_id, request.task_id)
    planner = changes.planner(call)
    plan_disabling(call, planner, current, archive=True)
    return planner.plan


def edited(planner: Planner, current: CurrentTask, request: EditTask) -> Task:
    """Return the normalized Task that an edit makes of the current one."""
    old = current.stored.read()
    stored = options_of(old, planner.schemas, planner.writer.scripts_paths)
    options = stored.edited(request.options)
    for name in {"read", "write"}.intersection(request.add_to):
        setattr(options, name, [*(getattr(stored, name) or ()), *(getattr(options, name) or ())])
    wanted = task_of(options, old.project_id, old.task_id, old.enabled).normalized(planner.schemas)
    if request.options.cwd or request.options.command:
        wanted = naming_scripts(wanted, planner.scripts_paths)

    if "folders" in request.add_to or (stored.folders and request.options.folders is UNSET):
        folders = _kept_folders(planner, old, wanted) | set(request.options.folders or ())
        wanted = wanted.with_config({"folders": sorted(folders)}).normalized(planner.schemas)
    # To its editor, an archived Task is no new one.
    current = replace(current, head=replace(current.head, archived=False))
    return planner.with_sandbox(current, wanted, request.options.sandbox)


def _kept_folders(planner: Planner, old: Task, new: Task) -> set[str]:
    """Return an edited Task's folders. Those that came from its command follow the command."""
    old_command = planner.schemas.commands.read(old.spec)
    new_command = planner.schemas.commands.read(new.spec)
    old_defaults = set(default_folders(old_command, planner.writer.scripts_paths))
    new_defaults = set(default_folders(new_command, planner.writer.scripts_paths))
    folders = set(old_command.folders) or old_defaults
    return (folders - old_defaults) | new_defaults if old_defaults <= folders else folders


def _warn_of_forbidden_pull(planner: Planner, wanted: Task, options: TaskOptions) -> None:
    """Say what to add if an edit gives a `ql repo` line to a Task that lacks the right to pull."""
    if options.pull is not UNSET or not calls_pull(options.command or ""):
        return
    command = planner.schemas.commands.read(wanted.spec)
    if command.qinglong and not command.pull:
        planner.plan.warnings.append(
            Message(
                "{task} may not pull scripts, and a new command does not give it that right; "
                "`ql3 task edit {task} --pull --repin` does",
                task=wanted.task_id,
            )
        )


def previous_content(call: Call, current: CurrentTask) -> Task:
    """Return the newest intact revision whose content differs from a Task's current one."""
    task_id = current.head.task_id
    latest = current.stored.intact()
    for revision in revisions.history(call.db, Task, call.key(task_id), limit=PAGE):
        task = revision.stored.intact()
        if task and (latest is None or not task.has_content_of(latest)):
            return task
    raise Invalid(
        "{task} has no earlier content, and a rollback restores no schedules; "
        "see `ql3 task history {task}`",
        task=task_id,
    )


def plan_enabling(
    planner: Planner,
    current: CurrentTask,
    triggers: list[CurrentTrigger],
    *,
    repin: bool,
    switch_on: bool = False,
) -> None:
    """Add to a Plan what enables a Task. `EnableTask` says what the choices mean."""
    planner.plan.allow_stale_triggers = True
    pin = planner.task(current, replace(current.stored.read(), enabled=True))
    if switch_on:
        _switch_on(planner, pin, triggers)
        return
    if repin:
        planner.repin([trigger for trigger in triggers if trigger.head.resumes], pin)
    remaining = [trigger for trigger in triggers if not is_removed(trigger)]
    if remaining and not any(map(is_on, remaining)):
        planner.plan.warnings.append(
            Message(
                "{task} is enabled but does not fire, since no Trigger of it is on; "
                "`ql3 trigger enable {trigger}` switches one on",
                task=pin.task_id,
                trigger=remaining[0].head.trigger_id,
            )
        )


def _switch_on(planner: Planner, pin: Pin, triggers: list[CurrentTrigger]) -> None:
    """Repin the Triggers that are on. If none is, as adoption leaves them, switch them all on."""
    remaining = [trigger for trigger in triggers if not is_removed(trigger)]
    switched_on = [trigger for trigger in remaining if is_on(trigger)]
    for current in switched_on or remaining:
        trigger = current.stored.read()
        planner.trigger(current, trigger.trigger_id, pin, trigger.spec, on=True)


def plan_disabling(call: Call, planner: Planner, current: CurrentTask, *, archive: bool) -> None:
    """Add to a Plan what disables a Task. One that is archived stays so.

    Its spec is copied unread, so any spec will do.
    """
    task = current.stored.intact()
    if task is None:
        task = _stand_in(call, current)
        planner.plan.warnings.append(
            Message(
                "{task} is damaged, so a command that only fails takes the place of its own; "
                "`ql3 task rollback {task}` or `ql3 task add --replace` gives it a real one",
                task=task.task_id,
            )
        )
    planner.task(current, replace(task, enabled=False), archive=archive or current.head.archived)


def _stand_in(call: Call, damaged: CurrentTask) -> Task:
    """Return content for a Task whose own cannot be copied.

    It is no earlier revision's, since enabling the Task would then run what was replaced.
    """
    head = damaged.head
    sandbox = privileges.power(call) < Power.OWNER
    options = TaskOptions(name=head.name, command=_STAND_IN_COMMAND, sandbox=sandbox)
    return task_of(options, call.project_id, head.task_id, False).normalized(call.schemas)


def _expected_task(call: Call, request: Revise) -> CurrentTask:
    """Return the Task to revise, unless it has changed since the caller saw it."""
    current = definitions.task(call.db, call.project_id, request.task_id)
    if request.expected_revision not in (None, current.head.revision):
        raise Conflict(
            "{task} has changed meanwhile, to revision {revision}; look again and retry",
            task=request.task_id,
            revision=current.head.revision,
        )
    return current


def _expected_triggers(call: Call, request: EditTask) -> list[CurrentTrigger]:
    """Return the edited Task's Triggers, unless they have changed since the caller saw them."""
    triggers = definitions.triggers_of_task(call.db, call.key(request.task_id))
    shown = [trigger.head for trigger in triggers if not is_removed(trigger)]
    revisions = {head.trigger_id: head.revision for head in shown}
    if request.expected_triggers not in (None, revisions):
        raise Conflict(
            "the Triggers of {task} have changed meanwhile; look again and retry",
            task=request.task_id,
        )
    return triggers


def _reschedule(
    planner: Planner, pin: Pin, request: EditTask, triggers: list[CurrentTrigger]
) -> list[CurrentTrigger]:
    """Plan the schedules that an edit changes, and return the Triggers that keep theirs."""
    options = request.options
    replaced = []
    replaced_timings = []
    untouched = []
    for current in triggers:
        trigger = None if is_removed(current) else current.stored.intact()
        if trigger is None:
            # It has no schedule to keep, so a new one may take its id.
            if options.kinds() and not current.head.standalone:
                replaced.append(current)
            else:
                untouched.append(current)
            continue
        timing = Timing.of(trigger.spec)
        if timing.kinds() & options.replaced_kinds():
            planner.schemas.check_supported(trigger)
            replaced.append(current)
            replaced_timings.append(timing)
        elif amended := _amended_spec(planner, trigger, options):
            planner.trigger(current, trigger.trigger_id, pin, amended, on=is_on(current))
        else:
            untouched.append(current)

    # The settings to keep are those of the first replaced schedule that has a zone, if any has.
    old_timing = max(replaced_timings, key=lambda timing: bool(timing.timezone), default=Timing())
    planner.schedule(
        pin,
        inherit_settings(options, old_timing, request.default_timezone).specs(),
        triggers=replaced,
        replaceable=replaced,
        taken=[current.head.trigger_id for current in triggers],
        repin=bool(request.repin),
    )
    return untouched


def _amended_spec(planner: Planner, trigger: Trigger, options: Timing) -> Spec | None:
    """Return a Trigger's spec with an edit's zone and misfire policy, or None if it is the same."""
    amended = options.amend(trigger.spec)
    if amended == trigger.spec:
        return None
    normalized = planner.normalize(amended)
    return None if normalized == trigger.spec else normalized


def _repin_as_asked(
    planner: Planner, pin: Pin, triggers: Iterable[CurrentTrigger], request: Revise
) -> None:
    """Repin Triggers or let them go stale. With no choice made, a commit that stops one fails."""
    planner.plan.allow_stale_triggers = request.repin is False
    if request.repin:
        planner.repin(triggers, pin)
