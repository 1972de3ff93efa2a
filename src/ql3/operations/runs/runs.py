"""Starting, stopping and reading Runs."""

import codecs
from typing import Annotated, Self

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ql3.model.errors import Conflict, NotFound
from ql3.model.fields import END, MAX_INTEGER, PageSize, Record, RevisionNumber, RowId
from ql3.model.findings import Finding
from ql3.model.runs.run import Attempt, Run
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.utf8 import next_character
from ql3.operations.operation import Call, Page, Request, WriteRequest, WriteResult, operation
from ql3.operations.runs import diagnoses, run_findings, start_times
from ql3.operations.runs.explanations import ZonedRequest
from ql3.operations.runs.filters import RunFilters
from ql3.operations.runs.start_parameters import Delivery
from ql3.operations.runs.starts import Starts
from ql3.operations.tasks import reach, revision_views
from ql3.operations.tasks.reach import Reach
from ql3.operations.tasks.revision_views import TaskRevision, TriggerRevision
from ql3.store import (
    cancellations,
    conclusions,
    log_losses,
    logs,
    revisions,
    run_list,
    runs,
)
from ql3.store.log_losses import LogLoss

LOG_PAGE = 256 * 1024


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


class ListRuns(RunFilters, kw_only=True):
    """Asks for a page of Runs."""

    after: Annotated[str, Meta(pattern=f"^([0-9]{{1,15}}(:[0-9]{{1,15}})?)?{END}")] = ""
    limit: PageSize = 50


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

    def attempt_numbered(self, number: int | None) -> Attempt | None:
        """Return one of its Attempts, by default the newest if it has any."""
        return _chosen_attempt(self, self.attempts, number)


class ReadLog(Request, kw_only=True):
    """Asks for a piece of a log."""

    run_id: RowId
    attempt: RevisionNumber | None = None
    offset: Annotated[int, Meta(ge=-MAX_INTEGER, le=MAX_INTEGER)] = 0
    """Counts the bytes that the job printed. A negative one counts from the end."""
    limit: Annotated[int, Meta(ge=4, le=LOG_PAGE)] = LOG_PAGE


class LogPage(Record, kw_only=True):
    """A piece of a log, and where the next one starts."""

    attempt: int = 0
    text: str = ""
    offset: int = 0
    """Where `text` starts: later than was asked, if that part was dropped."""
    next_offset: int = 0
    end: int = 0
    complete: bool
    """Nothing more will follow in this Attempt."""
    expired: bool = False
    loss: LogLoss | None = None
    """Why output is missing. Without one, a complete log that is empty had no output."""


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
    starts.warnings += start_times.repetitions(call, run.task_id, run.due_at_ms)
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


@operation("run.list", "run.read")
def list_runs(call: Call, request: ListRuns) -> Page[Run]:
    """Runs, newest first. `since` and `until` choose those that waited or ran in that range."""
    # With a range, the cursor holds the first page's present, so that `7d` keeps its meaning.
    before, _, first_asked_ms = request.after.partition(":")
    now_ms = min(int(first_asked_ms or call.now_ms), call.now_ms)
    selection = request.selection(call, now_ms)
    found = run_list.page(
        call.db, selection, before=int(before or MAX_INTEGER), limit=request.limit + 1
    )
    suffix = f":{now_ms}" if selection.has_range else ""
    return Page.cut(found, request.limit, lambda run: f"{run.run_id}{suffix}")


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
    chosen = _chosen_attempt(run, attempts, request.attempt)
    losses = [
        log_losses.find(db, call.deployment, (run.run_id, attempt.number)) for attempt in attempts
    ]
    return RunDetail(
        **msgspec.structs.asdict(run),
        finding=finding.worded(request.zone()),
        attempts=attempts,
        task=revision_views.task_revision(call, task),
        trigger=revision_views.trigger_revision(call, trigger) if trigger else None,
        log_losses=[loss for loss in losses if loss],
        reach=reach.of_attempt(call, task.stored.intact(), chosen) if chosen else None,
    )


@operation("run.log", "run.read")
def read_log(call: Call, request: ReadLog) -> LogPage:
    """A piece of an Attempt's log, by default the newest Attempt's. No character is ever split."""
    run = runs.get(call.db, call.project_id, request.run_id)
    if request.attempt == run.attempt + 1 and (run.finished_at_ms is None or run.stop_reason):
        # The reader may have seen a claim that has been taken back since.
        return LogPage(attempt=request.attempt, complete=run.finished_at_ms is not None)
    if attempt := _chosen_attempt(run, runs.attempts(call.db, run.run_id), request.attempt):
        return _log_page(call, attempt, request)
    return LogPage(complete=run.finished_at_ms is not None)


def _chosen_attempt(run: Run, attempts: list[Attempt], number: int | None) -> Attempt | None:
    """Return the Attempt with a number, or else the newest. A Run may have none yet."""
    by_number = {attempt.number: attempt for attempt in attempts}
    if number and number not in by_number:
        raise NotFound(
            "Run {run} has no Attempt {attempt}; see `ql3 run show {run}`",
            run=run.run_id,
            attempt=number,
        )
    return by_number.get(number or run.attempt)


def _log_page(call: Call, attempt: Attempt, request: ReadLog) -> LogPage:
    key = attempt.run_id, attempt.number
    piece, end = logs.read(call.db, call.deployment, key, request.offset, request.limit)
    next_offset = piece.offset + len(piece.data)
    complete = attempt.finished_at_ms is not None and next_offset >= end
    ends_at_gap = next_offset < end and len(piece.data) < request.limit

    cut = next_character(piece.data, 0) if piece.offset else 0
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(piece.data[cut:], final=complete)
    # A character that the piece cuts in two is read again with the next one. At a gap its rest
    # never comes, so its start is dropped too.
    if not ends_at_gap:
        undecoded, _ = decoder.getstate()
        next_offset -= len(undecoded)
    return LogPage(
        attempt=attempt.number,
        text=text,
        offset=piece.offset + cut,
        next_offset=next_offset,
        end=end,
        complete=complete,
        expired=attempt.log_expired,
        loss=log_losses.find(call.db, call.deployment, key),
    )
