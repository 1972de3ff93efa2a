"""QingLong 3's two puts: whole definitions in, low-sensitivity summaries out."""

from typing import Annotated, Self

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid
from ql3.model.fields import MAX_REVISION, Digest, RevisionNumber, TimestampMs
from ql3.model.specs import Config, Spec
from ql3.model.tasks.commands import QINGLONG, QL3
from ql3.model.tasks.definitions import Kind, Task, Trigger
from ql3.model.tasks.heads import CurrentTask
from ql3.model.tasks.plans import Plan, TaskChange, TriggerChange
from ql3.model.units import MINUTE
from ql3.operations.operation import (
    Call,
    Operation,
    WriteRequest,
    WriteResult,
)
from ql3.operations.tasks import changes
from ql3.qinglong.v3.definition_reads import TaskSummary, TriggerSummary
from ql3.store import definitions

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
