"""QingLong 3's four reading operations, which answer with low-sensitivity summaries."""

from typing import Self

import msgspec

from ql3.model.fields import Record
from ql3.model.tasks.definitions import Kind
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    Request,
    operation,
)
from ql3.store import definitions, task_lists


class TaskSummary(Record):
    """A Task without its spec, in QingLong 3's order of keys."""

    project_id: str
    task_id: str
    revision: int
    name: str
    kind: Kind
    schema: str
    enabled: bool
    content_digest: str
    created_at_ms: int
    updated_at_ms: int

    @classmethod
    def of(cls, current: CurrentTask) -> Self:
        """Return a Task's summary, or raise `Damaged`."""
        task = msgspec.structs.replace(current.stored, supplement=None).read()
        return cls(
            project_id=task.project_id,
            task_id=task.task_id,
            revision=task.revision,
            name=task.name,
            kind=task.kind,
            schema=task.spec.schema,
            enabled=task.enabled,
            content_digest=current.stored.digest,
            created_at_ms=current.head.created_at_ms,
            updated_at_ms=current.head.updated_at_ms,
        )


class TriggerSummary(Record):
    """A Trigger without its spec, in QingLong 3's order of keys."""

    project_id: str
    trigger_id: str
    revision: int
    task_id: str
    task_revision: int
    task_content_digest: str
    schema: str
    enabled: bool
    content_digest: str
    created_at_ms: int
    updated_at_ms: int

    @classmethod
    def of(cls, current: CurrentTrigger) -> Self:
        """Return a Trigger's summary, or raise `Damaged`."""
        trigger = current.stored.read()
        return cls(
            project_id=trigger.project_id,
            trigger_id=trigger.trigger_id,
            revision=trigger.revision,
            task_id=trigger.task_id,
            task_revision=trigger.task_revision,
            task_content_digest=trigger.task_content_digest,
            schema=trigger.spec.schema,
            enabled=trigger.enabled,
            content_digest=current.stored.digest,
            created_at_ms=current.head.created_at_ms,
            updated_at_ms=current.head.updated_at_ms,
        )


class InspectTask(Request, kw_only=True):
    """One Task."""

    task_id: str


class InspectTrigger(Request, kw_only=True):
    """One Trigger."""

    trigger_id: str


@operation("task.inspect", "task.read")
def inspect_task(call: Call, request: InspectTask) -> TaskSummary | None:
    """Return a Task's summary, or null."""
    key = call.key(request.task_id)
    current = definitions.tasks(call.db, [key]).get(key)
    return TaskSummary.of(current) if current else None


@operation("trigger.inspect", "task.read")
def inspect_trigger(call: Call, request: InspectTrigger) -> TriggerSummary | None:
    """Return a Trigger's summary, or null. It holds no expression, zone or misfire policy."""
    key = call.key(request.trigger_id)
    current = definitions.triggers(call.db, [key]).get(key)
    return TriggerSummary.of(current) if current else None


@operation("task.list", "task.read")
def list_tasks(call: Call, request: PageRequest) -> Page[TaskSummary]:
    """List the summaries of all Tasks, in byte order."""
    found = task_lists.task_page(
        call.db, call.project_id, after=request.after, limit=request.limit + 1
    )
    page = Page.cut(found, request.limit, lambda task: task.head.task_id)
    return page.map(TaskSummary.of)


@operation("trigger.list", "task.read")
def list_triggers(call: Call, request: PageRequest) -> Page[TriggerSummary]:
    """List the summaries of all Triggers, in byte order."""
    found = definitions.trigger_page(
        call.db, call.project_id, after=request.after, limit=request.limit + 1, hidden=True
    )
    page = Page.cut(found, request.limit, lambda trigger: trigger.head.trigger_id)
    return page.map(TriggerSummary.of)
