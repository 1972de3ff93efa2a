"""QingLong 3's own six operations: whole definitions in, low-sensitivity summaries out."""

from typing import Annotated, Self

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid
from ql3.model.fields import MAX_REVISION, Digest, Record, RevisionNumber, TimestampMs
from ql3.model.specs import Config, Spec
from ql3.model.tasks.commands import QINGLONG, QL3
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
from ql3.store import definitions, task_lists

_MAX_TIME_AHEAD_MS = 5 * MINUTE


class Put(WriteRequest, kw_only=True):
    """What the puts of a Task and of a Trigger share."""

    expected_revision: Annotated[int, Meta(ge=1, lt=MAX_REVISION)] | None
    task_id: str
    spec: Spec
    enabled: bool
    occurred_at_ms: TimestampMs

    @property
    def revision(self) -> int:
        """The number of the revision to append."""
        return (self.expected_revision or 0) + 1

    def empty_plan(self, call: Call) -> Plan:
        """Return a Plan at this request's time, which must not lie far ahead."""
        if self.occurred_at_ms > call.now_ms + _MAX_TIME_AHEAD_MS:
            raise Invalid(
                "occurredAtMs lies more than five minutes ahead; state the present time",
                code="TIME_AHEAD",
            )
        return Plan(allow_stale_triggers=True, occurred_at_ms=self.occurred_at_ms)


class PutTask(Put, kw_only=True):
    """A whole Task revision."""

    name: str
    description: str | UnsetType = UNSET
    kind: Kind
    labels: dict[str, str]

    def definition(self) -> Task:
        """Return the revision as it was sent."""
        return Task(
            project_id=self.project_id,
            task_id=self.task_id,
            revision=self.revision,
            name=self.name,
            description=self.description,
            kind=self.kind,
            spec=self.spec,
            labels=self.labels,
            enabled=self.enabled,
        )

    def normalized(self, call: Call) -> Self:
        """Return this request with its spec normalized, as a replay is compared."""
        task = self.definition()
        task.check()
        return msgspec.structs.replace(self, spec=task.normalized(call.schemas).spec)


class PutTrigger(Put, kw_only=True):
    """A whole Trigger revision."""

    trigger_id: str
    task_revision: RevisionNumber
    task_content_digest: Digest

    def definition(self) -> Trigger:
        """Return the revision as it was sent."""
        return Trigger(
            project_id=self.project_id,
            trigger_id=self.trigger_id,
            revision=self.revision,
            task_id=self.task_id,
            task_revision=self.task_revision,
            task_content_digest=self.task_content_digest,
            spec=self.spec,
            enabled=self.enabled,
        )

    def normalized(self, call: Call) -> Self:
        """Return this request with its spec normalized, as a replay is compared."""
        trigger = self.definition()
        trigger.check()
        spec = trigger.normalized(call.schemas, call.now_ms).spec
        return msgspec.structs.replace(self, spec=spec)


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


class TaskPut(WriteResult, kw_only=True):
    """The Task revision that a put appended."""

    task: TaskSummary

    def check_replay(self, call: Call) -> None:
        """Fail if that revision is damaged."""
        changes.check_task_intact(call, self.task.task_id, self.task.revision)


class TriggerPut(WriteResult, kw_only=True):
    """The Trigger revision that a put appended."""

    trigger: TriggerSummary

    def check_replay(self, call: Call) -> None:
        """Fail if that revision, or the Task revision that it pins, is damaged."""
        changes.check_trigger_intact(call, self.trigger.trigger_id, self.trigger.revision)


class InspectTask(Request, kw_only=True):
    """One Task."""

    task_id: str


class InspectTrigger(Request, kw_only=True):
    """One Trigger."""

    trigger_id: str


def _plan_task(call: Call, request: PutTask) -> Plan:
    """Append one whole Task revision. Its enabled Triggers stop until they are repinned."""
    plan = request.empty_plan(call)
    task = request.definition().normalized(call.schemas)
    key = call.key(task.task_id)
    current = definitions.tasks(call.db, [key]).get(key)
    plan.tasks.append(
        TaskChange(
            task=task,
            hashed=task.hashed(),
            action="update" if current else "create",
            fields=[],
            archived=False,
            source=current.head.source if current else None,
            old=current.stored.intact() if current else None,
            was_archived=current is not None and current.head.archived,
            supplement=_sandbox_supplement(call, request, task, current),
        )
    )
    return plan


def _sandbox_supplement(
    call: Call, request: PutTask, task: Task, current: CurrentTask | None
) -> Config:
    """Return the sandbox's defaults for a Task. They stay out of its bytes and its digest."""
    if task.spec.schema not in (QINGLONG, QL3):
        return {}
    sandbox = request.spec.config.get("sandbox", UNSET)
    return changes.planner(call).sandbox_keys(current, task, sandbox)


def _commit_task(call: Call, plan: Plan) -> TaskPut:
    result = changes.commit(call, plan)
    (change,) = plan.tasks
    current = definitions.task(call.db, call.project_id, change.task.task_id)
    return TaskPut(status=result.status, task=TaskSummary.of(current))


def _plan_trigger(call: Call, request: PutTrigger) -> Plan:
    """Append one whole Trigger revision, which pins a Task revision by its digest."""
    plan = request.empty_plan(call)
    trigger = request.definition().normalized(call.schemas, call.now_ms)
    plan.triggers.append(
        TriggerChange(
            trigger=trigger,
            hashed=trigger.hashed(),
            action="update" if request.expected_revision else "create",
        )
    )
    return plan


def _commit_trigger(call: Call, plan: Plan) -> TriggerPut:
    result = changes.commit(call, plan)
    (change,) = plan.triggers
    key = call.key(change.trigger.trigger_id)
    current = definitions.triggers(call.db, [key])[key]
    return TriggerPut(status=result.status, trigger=TriggerSummary.of(current))


def _task_permission(request: PutTask) -> str:
    return "task.update" if request.expected_revision else "task.create"


put_task = Operation(
    name="task.put",
    permission=_task_permission,
    assurance=Assurance.DELEGATED,
    function=_commit_task,
    prepare=_plan_task,
)
put_trigger = Operation(
    name="trigger.put",
    permission="task.update",
    assurance=Assurance.DELEGATED,
    function=_commit_trigger,
    prepare=_plan_trigger,
)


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
