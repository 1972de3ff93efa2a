"""Showing one Run, with its Attempts and revisions."""

import msgspec

from ql3.model.fields import RevisionNumber, RowId
from ql3.model.findings import Finding
from ql3.model.runs.run import Attempt, Run
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.sandboxing import command_of
from ql3.operations.operation import Call, operation
from ql3.operations.runs import diagnoses, run_findings
from ql3.operations.runs.run_logs import chosen_attempt
from ql3.operations.tasks import reach, revision_views
from ql3.operations.tasks.reach import Reach
from ql3.operations.tasks.revision_views import TaskRevision, TriggerRevision
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import (
    log_losses,
    revisions,
    runs,
)
from ql3.store.log_losses import LogLoss


class ShowRun(ZonedRequest, kw_only=True):
    """Names the Run to show."""

    run_id: RowId
    attempt: RevisionNumber | None = None
    """The Attempt whose reach is wanted. By default, the newest."""


class RunDetail(Run, kw_only=True):
    """A Run, with what became of it, its Attempts, and the revisions that it came from."""

    finding: Finding
    attempts: list[Attempt]
    task: TaskRevision
    trigger: TriggerRevision | None
    log_losses: list[LogLoss] = []
    reach: Reach | None = None
    """What the job of the chosen Attempt could reach."""
    is_own_job: bool = False
    """Whether it pulls scripts or installs packages, so that ql3 itself writes much of its log."""

    def attempt_numbered(self, number: int | None) -> Attempt | None:
        """Return one of its Attempts, by default the newest if it has any."""
        return chosen_attempt(self, self.attempts, number)


@operation("run.show", "run.read")
def show(call: Call, request: ShowRun) -> RunDetail:
    """A Run, its Attempts, and the exact revisions behind it."""
    db = call.db
    run = runs.get(db, call.project_id, request.run_id)
    task = revisions.get(db, Task, run.task_key, run.task_revision)
    trigger = None
    if run.trigger_id is not None and run.trigger_revision is not None:
        trigger = revisions.get(db, Trigger, call.key(run.trigger_id), run.trigger_revision)
    finding = diagnoses.diagnosed(call, run_findings.of_run(call, run))
    attempts = runs.attempts(db, run.run_id)
    chosen = chosen_attempt(run, attempts, request.attempt)
    losses = [
        log_losses.find(db, call.deployment, (run.run_id, attempt.number)) for attempt in attempts
    ]
    command = command_of(task.stored.intact(), call.schemas)
    return RunDetail(
        **msgspec.structs.asdict(run),
        finding=finding.worded(request.zone()),
        attempts=attempts,
        task=revision_views.task_revision(call, task),
        trigger=revision_views.trigger_revision(call, trigger) if trigger else None,
        log_losses=[loss for loss in losses if loss],
        reach=reach.of_attempt(call, task.stored.intact(), chosen) if chosen else None,
        is_own_job=bool(command and (command.pull or command.packages)),
    )
