"""Starting, retrying and cancelling one Run."""

from typing import Self

import msgspec
from msgspec import UNSET, UnsetType

from ql3.model.errors import Conflict
from ql3.model.fields import RowId
from ql3.model.runs.run import Run
from ql3.operations.operation import Call, WriteRequest, WriteResult, operation
from ql3.operations.runs.manual_runs import Starts
from ql3.operations.runs.repetitions import repetitions
from ql3.operations.runs.start_parameters import Delivery
from ql3.store import (
    cancellations,
    conclusions,
    runs,
)


class StartRun(WriteRequest, kw_only=True):
    """Names the Task to run, and perhaps a due time and values for its parameters."""

    task_id: str
    for_time: str | UnsetType = msgspec.field(default=UNSET, name="for")
    """One of its past due times, or a day that has only one. By default, the present."""
    timezone: str | UnsetType = UNSET
    """The zone of a `for` that names none, if the Task has no zone either. By default, UTC."""
    parameters: dict[str, str] | UnsetType = UNSET
    delivery: Delivery | UnsetType = UNSET

    def normalized(self, call: Call) -> Self:
        """Leave out a delivery, since a sender that repeats one may change its body."""
        return msgspec.structs.replace(self, delivery=UNSET)


class RunWrite(WriteRequest, kw_only=True):
    """Names the Run to act on."""

    run_id: RowId


class RunResult(WriteResult, kw_only=True):
    """The Run as the request left it."""

    run: Run
    warnings: list[str] = []

    @classmethod
    def from_stored(cls, text: str) -> Self:
        """Give a Run that release 0.1.0 answered with the fields that it lacks."""
        result = msgspec.json.decode(text)
        result["run"] = Run.with_missing_fields(result["run"])
        return super().from_stored(msgspec.json.encode(result).decode())


@operation("run.start", "run.start")
def start(call: Call, request: StartRun) -> RunResult:
    """Queue a Run of a Task's current revision.

    It has no random delay, and waits rather than being skipped.
    """
    starts = Starts(call, [request.task_id])
    wanted = starts.request(request.task_id)
    delivered = request.delivery.values(wanted.command.parameters) if request.delivery else {}
    parameters = delivered | (request.parameters or {})
    starts.start(wanted, parameters, request.for_time, fallback_zone=request.timezone or "UTC")
    return _written(starts)


@operation("run.retry", "run.retry")
def retry(call: Call, request: RunWrite) -> RunResult:
    """Queue a Run with a finished Run's due time and parameters, at the current revision."""
    run = runs.get(call.db, call.project_id, request.run_id)
    if run.finished_at_ms is None:
        raise Conflict(
            "Run {run} has not finished; wait for it, or cancel it first", run=run.run_id
        )
    starts = Starts(call, [run.task_id])
    wanted = starts.request(run.task_id)
    wanted.cause = "retry"
    wanted.due_at_ms = run.due_at_ms
    wanted.parent_run_id = run.run_id
    wanted.parameters = run.parameters
    wanted.followed = run.followed
    starts.warnings += repetitions(call, run.task_id, run.due_at_ms)
    starts.admit(wanted)
    return _written(starts)


def _written(starts: Starts) -> RunResult:
    (run,) = starts.write()
    return RunResult(status="created", run=run, warnings=starts.warnings)


@operation("run.cancel", "run.stop")
def cancel(call: Call, request: RunWrite) -> RunResult:
    """Cancel a waiting Run, or have a running one stopped."""
    db = call.db
    conclusions.lock_with_followers(db, [runs.get(db, call.project_id, request.run_id).task_key])
    run_id = runs.after_takeovers(db, request.run_id)
    before = runs.get(db, call.project_id, run_id)
    cancellations.cancel(db, [run_id], "user", call.now_ms)
    after = runs.get(db, call.project_id, run_id)
    return RunResult(status="unchanged" if before == after else "updated", run=after)
