"""Declared Tasks: applying a file's worth of them, and exporting the stored ones."""

from typing import Annotated

from msgspec import UNSET, Meta
from msgspec.structs import replace

from ql3.model.errors import Invalid, error_context
from ql3.model.fields import PAGE, Record, check_text, pages
from ql3.model.schedules.timing import TriggerOptions
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import Planner, is_numbered, is_on
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, Page, PageRequest, Request, WriteRequest, operation
from ql3.operations.tasks import changes
from ql3.operations.tasks.changes import ChangeResult, change
from ql3.store import definitions

MAX_TASKS = 200_000


class Manifest(Record, kw_only=True):
    name: str | None = None
    path: str | None = None
    """Stands in for a missing `name`, but takes over no Task from another file."""
    tasks: Annotated[dict[str, TaskOptions], Meta(max_length=MAX_TASKS)]


class Preview(Request, kw_only=True):
    manifest: Manifest
    prune: bool = False


class Apply(WriteRequest, kw_only=True):
    manifest: Manifest
    prune: bool = False


class Declared(Record):
    task_id: str
    options: TaskOptions


def _plan(call: Call, manifest: Manifest, prune: bool) -> Plan:
    plans, source = changes.planner(call), manifest.name or manifest.path
    if source:
        check_text("name", source, 4096)
    elif prune:
        raise Invalid("pruning needs to know which Tasks came from this manifest; give it a `name`")
    plans.plan.allow_stale_triggers = True
    for page in pages(sorted(manifest.tasks), PAGE):
        keys = [call.key(task_id) for task_id in page]
        stored = definitions.tasks(call.db, keys)
        triggers = definitions.triggers_of(call.db, stored)
        for key in keys:
            with error_context(f"tasks.{key[1]}"):
                owner = manifest.name if key in stored else source
                before = len(plans.plan.tasks) + len(plans.plan.triggers)
                _declare(
                    plans,
                    key[1],
                    manifest.tasks[key[1]],
                    old := stored.get(key),
                    triggers[key],
                    owner,
                    prune,
                )
                if (
                    old
                    and old.head.source != source
                    and len(plans.plan.tasks) + len(plans.plan.triggers) > before
                ):
                    origin = (
                        f"came from {old.head.source}"
                        if old.head.source
                        else "was not made from a file"
                    )
                    plans.plan.warnings.append(
                        f"{key[1]} {origin}; this manifest replaces its definition"
                    )
        call.progress(len(keys))
    if prune and source:
        for current in definitions.tasks_from(call.db, call.project_id, source):
            if current.head.task_id not in manifest.tasks and not current.head.archived:
                plans.task(current, replace(current.stored.read(), enabled=False), archive=True)
    return plans.plan


def _declare(
    plans: Planner,
    task_id: str,
    options: TaskOptions,
    old: CurrentTask | None,
    triggers: list[CurrentTrigger],
    owner: str | None,
    prune: bool,
) -> None:
    """Pruning also removes the named Triggers that the options omit."""
    named = options.triggers or {}
    omitted = [
        each
        for each in triggers
        if prune and not is_numbered(each) and each.head.trigger_id not in named
    ]
    pin = plans.declare(
        task_id, options, old, [each for each in triggers if each not in omitted], owner
    )
    for each in omitted:
        plans.remove(each, pin)


@operation("manifest.preview", "task.update")
def preview(call: Call, request: Preview) -> ChangeResult:
    """What applying a manifest would change."""
    return changes.preview(_plan(call, request.manifest, request.prune))


@change("manifest.apply", "task.update")
def apply(call: Call, request: Apply) -> Plan:
    """Make the stored Tasks match a manifest, in one transaction. Unchanged content writes nothing."""
    return _plan(call, request.manifest, request.prune)


@operation("manifest.export", "task.update")
def export(call: Call, request: PageRequest) -> Page[Declared]:
    """The Tasks that are not archived, as a manifest would declare them."""
    found = definitions.task_page(
        call.db, call.project_id, request.after, request.limit + 1, "current"
    )
    page = Page.cut(found, request.limit, lambda each: each.head.task_id)
    triggers = definitions.triggers_of(
        call.db, (call.key(each.head.task_id) for each in page.items)
    )
    return page.map(lambda each: _declared(call, each, triggers[call.key(each.head.task_id)]))


def _declared(call: Call, current: CurrentTask, triggers: list[CurrentTrigger]) -> Declared:
    options = TaskOptions.of_task(current.stored.read(), call.schemas)
    options.enabled = UNSET if current.head.enabled else False
    shared = None
    for each in triggers:
        stated = TriggerOptions.of(each.stored.read().spec)
        if each.head.state == "removed" or not stated.kinds():
            continue
        (kind,) = stated.kinds()
        settings = stated.timezone, stated.misfire
        # A Task's own keys carry one zone and one misfire policy. Any other Trigger is listed by its id.
        if (
            is_numbered(each)
            and is_on(each)
            and (kind not in ("cron", "every") or shared in (None, settings))
        ):
            if kind in ("cron", "every"):
                options.timezone, options.misfire = shared = settings
            setattr(
                options,
                kind,
                kind == "boot" or [*(getattr(options, kind) or ()), *getattr(stated, kind)],
            )
        else:
            stated.enabled = UNSET if is_on(each) else False
            options.triggers = {**(options.triggers or {}), each.head.trigger_id: stated}
    return Declared(current.head.task_id, options)
