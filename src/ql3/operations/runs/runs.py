"""Starting, stopping and reading Runs."""

import codecs
from typing import Annotated

from msgspec import Meta

from ql3.model.errors import Conflict, NotFound
from ql3.model.fields import END, MAX_INTEGER, PageSize, Record, RevisionNumber, RowId
from ql3.model.findings import Finding
from ql3.model.runs.run import Attempt, NewRun, Run, RunState
from ql3.model.tasks.definitions import Task, Trigger
from ql3.operations.operation import Call, Page, Request, WriteRequest, WriteResult, operation
from ql3.operations.runs import explanations
from ql3.operations.tasks import catalog
from ql3.operations.tasks.catalog import TaskRevision, TriggerRevision
from ql3.store import definitions, logs, runs

MAX_WAITING = 16
LOG_PAGE = 256 * 1024


class StartRun(WriteRequest, kw_only=True):
    task_id: str


class RunWrite(WriteRequest, kw_only=True):
    run_id: RowId


class RunResult(WriteResult, kw_only=True):
    run: Run


class ListRuns(Request, kw_only=True):
    task_id: str | None = None
    state: RunState | None = None
    after: Annotated[str, Meta(pattern=f"^[0-9]{{0,15}}{END}")] = ""
    limit: PageSize = 50


class ShowRun(explanations.ZonedRequest, kw_only=True):
    run_id: RowId


class RunDetail(Run, kw_only=True):
    finding: Finding
    attempts: list[Attempt]
    task: TaskRevision
    trigger: TriggerRevision | None


class ReadLog(Request, kw_only=True):
    run_id: RowId
    attempt: RevisionNumber | None = None
    offset: Annotated[int, Meta(ge=-MAX_INTEGER, le=MAX_INTEGER)] = 0
    """Counts the bytes that the job printed. A negative one counts from the end."""
    limit: Annotated[int, Meta(ge=4, le=LOG_PAGE)] = LOG_PAGE


class LogPage(Record):
    attempt: int
    text: str
    offset: int
    """Where `text` starts: later than was asked, if that part was dropped."""
    next_offset: int
    end: int
    complete: bool
    """Nothing more will follow in this Attempt."""
    expired: bool


def _start(call: Call, task_id: str, retry_of: int | None = None) -> RunResult:
    key = call.key(task_id)
    definitions.lock_tasks(call.db, [key])
    current = definitions.task(call.db, *key)
    task = current.stored.read()
    if not task.enabled:
        raise Conflict(f"{task_id} is disabled; enable it with `ql3 task enable {task_id}`")
    unfinished = runs.unfinished(call.db, [key])[key]
    if sum(run.state != "running" for run in unfinished) >= MAX_WAITING:
        raise Conflict(f"{task_id} has {MAX_WAITING} Runs waiting already; see `ql3 why {task_id}`")
    command = call.schemas.commands.read(task.spec)
    if command.overlap == "replace":
        runs.cancel(
            call.db, [run.run_id for run in unfinished if run.run_id], "replaced", call.now_ms
        )
    run = NewRun(
        project_id=call.project_id,
        task_id=task_id,
        task_revision=task.revision,
        task_content_digest=current.stored.digest,
        started_by=call.user_id,
        retry_of=retry_of,
        created_at_ms=call.now_ms,
        not_before_ms=call.now_ms,
        exclusive=command.overlap != "allow",
        node_label=command.node,
    )
    return RunResult(status="created", run=runs.start(call.db, run))


@operation("run.start", "run.start")
def start(call: Call, request: StartRun) -> RunResult:
    """Queue a Run of a Task's current revision. It has no random delay, and waits rather than being skipped."""
    return _start(call, request.task_id)


@operation("run.retry", "run.retry")
def retry(call: Call, request: RunWrite) -> RunResult:
    """Queue a new Run of a finished Run's Task, at the Task's current revision."""
    run = runs.get(call.db, call.project_id, request.run_id)
    if run.finished_at_ms is None:
        raise Conflict(f"Run {run.run_id} has not finished; wait for it, or cancel it first")
    return _start(call, run.task_id, run.run_id)


@operation("run.cancel", "run.stop")
def cancel(call: Call, request: RunWrite) -> RunResult:
    """Cancel a waiting Run, or have a running one stopped."""
    definitions.lock_tasks(
        call.db, [call.key(runs.get(call.db, call.project_id, request.run_id).task_id)]
    )
    before = runs.get(call.db, call.project_id, request.run_id)
    runs.cancel(call.db, [request.run_id], "user", call.now_ms)
    after = runs.get(call.db, call.project_id, request.run_id)
    return RunResult(status="unchanged" if before == after else "updated", run=after)


@operation("run.list", "run.read")
def list_runs(call: Call, request: ListRuns) -> Page[Run]:
    """Runs, newest first."""
    if request.task_id is not None:
        definitions.task(call.db, *call.key(request.task_id))
    before = int(request.after or MAX_INTEGER)
    found = runs.page(
        call.db, call.project_id, request.task_id, request.state, before, request.limit + 1
    )
    return Page.cut(found, request.limit, lambda run: run.run_id)


@operation("run.show", "run.read")
def show(call: Call, request: ShowRun) -> RunDetail:
    """A Run, its Attempts, and the exact revisions behind it."""
    run, trigger = runs.get(call.db, call.project_id, request.run_id), None
    task = definitions.revision(call.db, Task, call.key(run.task_id), run.task_revision)
    if run.trigger_id is not None and run.trigger_revision is not None:
        found = definitions.revision(
            call.db, Trigger, call.key(run.trigger_id), run.trigger_revision
        )
        trigger = catalog.trigger_revision(call, found)
    return RunDetail(
        **{name: getattr(run, name) for name in Run.__struct_fields__},
        finding=explanations.diagnosed(call, explanations.of_run(call, run)).worded(request.zone()),
        attempts=runs.attempts(call.db, run.run_id),
        task=catalog.task_revision(call, task),
        trigger=trigger,
    )


@operation("run.log", "run.read")
def read_log(call: Call, request: ReadLog) -> LogPage:
    """A piece of an Attempt's log, by default the newest Attempt's. No character is ever split."""
    run = runs.get(call.db, call.project_id, request.run_id)
    number = request.attempt or run.attempt
    attempt = next(
        (each for each in runs.attempts(call.db, run.run_id) if each.number == number), None
    )
    if attempt is None:
        if request.attempt:
            raise NotFound(
                f"Run {run.run_id} has no Attempt {number}; see `ql3 run show {run.run_id}`"
            )
        return LogPage(0, "", 0, 0, 0, run.finished_at_ms is not None, False)
    (start, data), end = logs.read(
        call.db, call.deployment, (run.run_id, number), request.offset, request.limit
    )
    stop, ended = start + len(data), attempt.finished_at_ms is not None
    before_gap = stop < end and len(data) < request.limit
    if start:
        start += (cut := len(data[:3]) - len(data[:3].lstrip(bytes(range(0x80, 0xC0)))))
        data = data[cut:]
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data, final=ended and stop >= end)
    if not before_gap:  # There the rest of a character never comes, so its start is dropped too.
        stop -= len(decoder.getstate()[0])
    return LogPage(number, text, start, stop, end, ended and stop >= end, attempt.log_expired)
