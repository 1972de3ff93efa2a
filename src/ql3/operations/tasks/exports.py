"""Exports the stored Tasks, locks and Blackouts as a manifest would declare them."""

from collections.abc import Sequence

from msgspec import UNSET, field

from ql3.model.errors import Ql3Error, Unsupported
from ql3.model.fields import Record
from ql3.model.schedules.timing import TriggerOptions
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, is_on, is_removed
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.stored_options import options_of
from ql3.operations.blackouts import declared as declared_blackouts
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    operation,
)
from ql3.operations.tasks import declared_locks, privileges
from ql3.operations.tasks.manifests import LeftOut, Sections
from ql3.store import definitions, task_lists


class Declared(Record):
    """A stored Task, as a manifest would declare it."""

    task_id: str
    options: TaskOptions


class Export(Page[Declared]):
    """A page of stored Tasks, and what is missing from it."""

    left_out: LeftOut = field(default_factory=LeftOut)
    sections: Sections = field(default_factory=Sections)
    """Only the first page has these."""


@operation("manifest.export", "task.update")
def export(call: Call, request: PageRequest) -> Export:
    """List the Tasks that are not archived, as a manifest would declare them.

    A damaged or unsupported Task or Trigger is named in `leftOut` instead.
    """
    found = task_lists.task_page(
        call.db, call.project_id, after=request.after, limit=request.limit + 1, only="current"
    )
    page = Page.cut(found, request.limit, lambda task: task.head.task_id)
    keys = [call.key(task.head.task_id) for task in page.items]
    triggers = definitions.triggers_of(call.db, keys)
    exported = Export(items=[], next=page.next)
    if not request.after:
        exported.sections = Sections(
            locks=declared_locks.export(call), blackouts=declared_blackouts.export(call)
        )
    scripts_paths = privileges.writer(call).scripts_paths
    for key, task in zip(keys, page.items, strict=True):
        _export_task(call, task, triggers[key], exported, scripts_paths)
    return exported


def _export_task(
    call: Call,
    current: CurrentTask,
    triggers: list[CurrentTrigger],
    exported: Export,
    scripts_paths: Sequence[str],
) -> None:
    """Add a Task with its schedules to an export. No definition is written in part."""
    task_id = current.head.task_id
    try:
        options = options_of(current.stored.read(), call.schemas, scripts_paths)
    except Ql3Error as error:
        exported.left_out.tasks[task_id] = error.message
        return
    for trigger in triggers:
        if is_removed(trigger):
            continue
        try:
            _export_trigger(call, trigger, options)
        except Ql3Error as error:
            exported.left_out.triggers[trigger.head.trigger_id] = error.message
    options.enabled = UNSET if current.head.enabled else False
    exported.items.append(Declared(task_id=task_id, options=options))


def _export_trigger(call: Call, current: CurrentTrigger, options: TaskOptions) -> None:
    """Add a Trigger's schedule to its Task's options.

    A Task's keys carry one zone and one misfire policy. Any other Trigger is listed by its id.
    """
    trigger = current.stored.read()
    call.schemas.check_supported(trigger)
    timing = TriggerOptions.of(trigger.spec)
    if not timing.kinds():
        raise Unsupported("no option expresses the schema {schema}", schema=trigger.spec.schema)
    follows_options = not current.head.standalone and is_on(current)
    if follows_options and options.merge(timing):
        return
    timing.enabled = UNSET if is_on(current) else False
    options.triggers = {**(options.triggers or {}), trigger.trigger_id: timing}
