"""QingLong 3's own six operations: whole definitions in, low-sensitivity summaries out."""

from typing import Annotated, Self

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid
from ql3.model.fields import MAX_REVISION, Digest, Record, RevisionNumber, TimestampMs
from ql3.model.specs import Spec
from ql3.model.tasks.definitions import Kind, Task, Trigger
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger
from ql3.model.tasks.plans import Plan, TaskChange, TriggerChange
from ql3.model.units import MINUTE
from ql3.operations.operation import (
    Call,
    Operation,
    Page,
    PageRequest,
    Request,
    WriteRequest,
    WriteResult,
    operation,
)
from ql3.operations.tasks import changes
from ql3.store import definitions


class Put(WriteRequest, kw_only=True):
    expected_revision: Annotated[int, Meta(ge=1, lt=MAX_REVISION)] | None
    task_id: str
    spec: Spec
    enabled: bool
    occurred_at_ms: TimestampMs

    @property
    def revision(self) -> int:
        return (self.expected_revision or 0) + 1

    def plan(self, call: Call) -> Plan:
        if self.occurred_at_ms > call.now_ms + 5 * MINUTE:
            raise Invalid(
                "occurredAtMs lies more than five minutes ahead; state the present time",
                "TIME_AHEAD",
            )
        return Plan(allow_stale_triggers=True, occurred_at_ms=self.occurred_at_ms)


class PutTask(Put, kw_only=True):
    name: str
    description: str | UnsetType = UNSET
    kind: Kind
    labels: dict[str, str]

    def definition(self) -> Task:
        return Task(**{name: getattr(self, name) for name in Task.__struct_fields__})

    def normalized(self, call: Call) -> Self:
        task = self.definition()
        task.check()
        return msgspec.structs.replace(self, spec=task.normalized(call.schemas).spec)


class PutTrigger(Put, kw_only=True):
    trigger_id: str
    task_revision: RevisionNumber
    task_content_digest: Digest

    def definition(self) -> Trigger:
        return Trigger(**{name: getattr(self, name) for name in Trigger.__struct_fields__})

    def normalized(self, call: Call) -> Self:
        trigger = self.definition()
        trigger.check()
        return msgspec.structs.replace(
            self, spec=trigger.normalized(call.schemas, call.now_ms).spec
        )


class TaskSummary(Record):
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
        task, head = current.stored.read(), current.head
        shown = task.name, task.kind, task.spec.schema, task.enabled, current.stored.digest
        return cls(
            task.project_id,
            task.task_id,
            task.revision,
            *shown,
            head.created_at_ms,
            head.updated_at_ms,
        )


class TriggerSummary(Record):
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
        trigger, head = current.stored.read(), current.head
        pin = trigger.task_id, trigger.task_revision, trigger.task_content_digest
        shown = trigger.spec.schema, trigger.enabled, current.stored.digest
        return cls(*trigger.identity(), *pin, *shown, head.created_at_ms, head.updated_at_ms)


class TaskPut(WriteResult, kw_only=True):
    task: TaskSummary

    def check_replay(self, call: Call) -> None:
        changes.read_back(call, "task", self.task.task_id, self.task.revision)


class TriggerPut(WriteResult, kw_only=True):
    trigger: TriggerSummary

    def check_replay(self, call: Call) -> None:
        changes.read_back(call, "trigger", self.trigger.trigger_id, self.trigger.revision)


def _plan_task(call: Call, request: PutTask) -> Plan:
    """Append one whole Task revision. Its enabled Triggers stop until they are repinned."""
    plan, task = request.plan(call), request.definition().normalized(call.schemas)
    key = call.key(task.task_id)
    current = definitions.tasks(call.db, [key]).get(key)
    source = current.head.source if current else None
    plan.tasks.append(
        TaskChange(task, task.hashed(), "update" if current else "create", [], False, source)
    )
    return plan


def _commit_task(call: Call, plan: Plan) -> TaskPut:
    status = changes.commit(call, plan).status
    return TaskPut(
        status=status,
        task=TaskSummary.of(definitions.task(call.db, *call.key(plan.tasks[0].task.task_id))),
    )


def _plan_trigger(call: Call, request: PutTrigger) -> Plan:
    """Append one whole Trigger revision, which pins a Task revision by its digest."""
    plan, trigger = request.plan(call), request.definition().normalized(call.schemas, call.now_ms)
    plan.triggers.append(
        TriggerChange(
            trigger, trigger.hashed(), "update" if request.expected_revision else "create"
        )
    )
    return plan


def _commit_trigger(call: Call, plan: Plan) -> TriggerPut:
    status, key = changes.commit(call, plan).status, call.key(plan.triggers[0].trigger.trigger_id)
    return TriggerPut(
        status=status, trigger=TriggerSummary.of(definitions.triggers(call.db, [key])[key])
    )


def _task_permission(request: PutTask) -> str:
    return "task.update" if request.expected_revision else "task.create"


put_task = Operation("task.put", _task_permission, Assurance.DELEGATED, _commit_task, _plan_task)
put_trigger = Operation(
    "trigger.put", "task.update", Assurance.DELEGATED, _commit_trigger, _plan_trigger
)


class InspectTask(Request, kw_only=True):
    task_id: str


class InspectTrigger(Request, kw_only=True):
    trigger_id: str


@operation("task.inspect", "task.read")
def inspect_task(call: Call, request: InspectTask) -> TaskSummary | None:
    """A Task's summary, or null."""
    return next(
        map(TaskSummary.of, definitions.tasks(call.db, [call.key(request.task_id)]).values()), None
    )


@operation("trigger.inspect", "task.read")
def inspect_trigger(call: Call, request: InspectTrigger) -> TriggerSummary | None:
    """A Trigger's summary, or null. It holds no expression, zone or misfire policy."""
    return next(
        map(
            TriggerSummary.of,
            definitions.triggers(call.db, [call.key(request.trigger_id)]).values(),
        ),
        None,
    )


@operation("task.list", "task.read")
def list_tasks(call: Call, request: PageRequest) -> Page[TaskSummary]:
    """The summaries of all Tasks, in byte order."""
    rows = definitions.task_page(call.db, call.project_id, request.after, request.limit + 1)
    return Page.cut(rows, request.limit, lambda each: each.head.task_id).map(TaskSummary.of)


@operation("trigger.list", "task.read")
def list_triggers(call: Call, request: PageRequest) -> Page[TriggerSummary]:
    """The summaries of all Triggers, in byte order."""
    rows = definitions.trigger_page(
        call.db, call.project_id, request.after, request.limit + 1, hidden=True
    )
    return Page.cut(rows, request.limit, lambda each: each.head.trigger_id).map(TriggerSummary.of)
