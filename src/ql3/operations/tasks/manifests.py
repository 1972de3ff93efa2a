"""Declared Tasks: applying a file's worth of them, and exporting the stored ones."""

from typing import Annotated

from msgspec import UNSET, Meta
from msgspec.structs import replace

from ql3.model.errors import Invalid, Unsupported, error_context
from ql3.model.fields import PAGE, Record, check_text, pages
from ql3.model.messages import Message
from ql3.model.schedules.timing import TriggerOptions
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, is_on, is_removed
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import Planner
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, Page, PageRequest, Request, WriteRequest, operation
from ql3.operations.tasks import changes
from ql3.operations.tasks.changes import ChangeResult, change
from ql3.store import definitions, members, task_lists

MAX_TASKS = 200_000
MAX_SOURCE_BYTES = 4096


class Manifest(Record, kw_only=True):
    """The Tasks that one file declares."""

    name: str | None = None
    path: str | None = None
    """Stands in for a missing `name`, but takes over no Task from another file."""
    tasks: Annotated[dict[str, TaskOptions], Meta(max_length=MAX_TASKS)]


class Preview(Request, kw_only=True):
    """A manifest to compare with what is stored."""

    manifest: Manifest
    prune: bool = False


class Apply(WriteRequest, kw_only=True):
    """A manifest to apply. `prune` also takes away what it has stopped declaring."""

    manifest: Manifest
    prune: bool = False


class Declared(Record):
    """A stored Task, as a manifest would declare it."""

    task_id: str
    options: TaskOptions


@operation("manifest.preview", "task.update")
def preview(call: Call, request: Preview) -> ChangeResult:
    """Show what applying a manifest would change."""
    return changes.preview(_plan(call, request.manifest, prune=request.prune))


@change("manifest.apply", "task.update")
def apply(call: Call, request: Apply) -> Plan:
    """Make the stored Tasks match a manifest, in one transaction, writing only what differs."""
    return _plan(call, request.manifest, prune=request.prune)


def _plan(call: Call, manifest: Manifest, *, prune: bool) -> Plan:
    """Return the Plan that makes the stored Tasks match a manifest."""
    source = manifest.name or manifest.path
    if source:
        check_text("name", source, MAX_SOURCE_BYTES)
    elif prune:
        raise Invalid("pruning needs to know which Tasks came from this manifest; give it a `name`")

    planner = changes.planner(call)
    plan = planner.plan
    plan.allow_stale_triggers = True
    for task_ids in pages(sorted(manifest.tasks), PAGE):
        keys = [call.key(task_id) for task_id in task_ids]
        existing = definitions.tasks(call.db, keys)
        triggers = definitions.triggers_of(call.db, existing)
        members_by_task = members.of_tasks(call.db, existing)
        for task_id, key in zip(task_ids, keys, strict=True):
            current = existing.get(key)
            size_before = plan.size()
            with error_context(f"tasks.{task_id}"):
                _declare(
                    planner,
                    task_id,
                    manifest.tasks[task_id],
                    current,
                    triggers[key],
                    source=manifest.name if current else source,
                    prune=prune,
                )
            if current and current.head.source != source and plan.size() > size_before:
                member = members_by_task.get(task_id)
                old_source = member.source() if member else current.head.source
                plan.warnings.append(_replacement_warning(task_id, old_source))
        call.progress(len(task_ids))

    if prune and source:
        for current in task_lists.tasks_from(call.db, call.project_id, source):
            if current.head.task_id not in manifest.tasks and not current.head.archived:
                planner.task(current, replace(current.stored.read(), enabled=False), archive=True)
    return plan


def _declare(
    planner: Planner,
    task_id: str,
    options: TaskOptions,
    current: CurrentTask | None,
    triggers: list[CurrentTrigger],
    *,
    source: str | None,
    prune: bool,
) -> None:
    """Plan one Task. Pruning also removes the named Triggers that its options omit."""
    named = options.triggers or {}
    kept = []
    omitted = []
    for trigger in triggers:
        if prune and trigger.head.standalone and trigger.head.trigger_id not in named:
            omitted.append(trigger)
        else:
            kept.append(trigger)
    if current:
        options = _with_stored_purpose(planner, options, current)
    pin = planner.declare(task_id, options, current, kept, source)
    for trigger in omitted:
        planner.remove(trigger, pin)


def _with_stored_purpose(
    planner: Planner, options: TaskOptions, current: CurrentTask
) -> TaskOptions:
    """Return options with a Task's stored `subscription` or `packages`, if they state neither."""
    is_stated = options.subscription is not UNSET or options.packages is not UNSET
    if is_stated or current.head.purpose not in ("subscription", "packages"):
        return options
    task = current.stored.intact()
    if task is None:
        return options
    stored = TaskOptions.of_task(task, planner.schemas)
    return replace(options, subscription=stored.subscription, packages=stored.packages)


def _replacement_warning(task_id: str, source: str | None) -> Message:
    """Return the warning that a manifest changes a Task which came from elsewhere."""
    if source:
        return Message(
            "{task} came from {source}; this manifest replaces its definition",
            task=task_id,
            source=source,
        )
    return Message(
        "{task} was not made from a file; this manifest replaces its definition", task=task_id
    )


@operation("manifest.export", "task.update")
def export(call: Call, request: PageRequest) -> Page[Declared]:
    """List the Tasks that are not archived, as a manifest would declare them."""
    found = task_lists.task_page(
        call.db, call.project_id, after=request.after, limit=request.limit + 1, only="current"
    )
    page = Page.cut(found, request.limit, lambda task: task.head.task_id)
    keys = [call.key(task.head.task_id) for task in page.items]
    triggers = definitions.triggers_of(call.db, keys)
    return page.map(lambda task: _export_task(call, task, triggers[call.key(task.head.task_id)]))


def _export_task(call: Call, current: CurrentTask, triggers: list[CurrentTrigger]) -> Declared:
    """Return a Task's options with its schedules. Refuse rather than drop an unknown option."""
    task = current.stored.read()
    shown = [trigger for trigger in triggers if not is_removed(trigger)]
    try:
        options = TaskOptions.of_task(task, call.schemas)
        for trigger in shown:
            _export_trigger(call, trigger, options)
    except Unsupported as error:
        raise Unsupported(
            "{task}: {problem}", code=error.code, task=task.task_id, problem=error.message
        ) from None
    options.enabled = UNSET if current.head.enabled else False
    return Declared(task_id=task.task_id, options=options)


def _export_trigger(call: Call, current: CurrentTrigger, options: TaskOptions) -> None:
    """Add a Trigger's schedule to its Task's options.

    A Task's keys carry one zone and one misfire policy. Any other Trigger is listed by its id.
    """
    trigger = current.stored.read()
    call.schemas.check_supported(trigger)
    timing = TriggerOptions.of(trigger.spec)
    if not timing.kinds():
        return  # No option can express an extension's schema.
    follows_options = not current.head.standalone and is_on(current)
    if follows_options and options.merge(timing):
        return
    timing.enabled = UNSET if is_on(current) else False
    options.triggers = {**(options.triggers or {}), trigger.trigger_id: timing}
