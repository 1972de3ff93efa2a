"""Previewing, starting, reading and cancelling Backfills."""

from datetime import UTC, tzinfo
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from ql3.model import hints
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict
from ql3.model.fields import END, MAX_INTEGER, PageSize, RowId, TimestampMs
from ql3.model.findings import Finding
from ql3.model.messages import Message
from ql3.model.runs.backfills import Backfill, BackfillFailure, NewBackfill
from ql3.model.runs.run import Run
from ql3.model.spans import iso_time
from ql3.model.tasks.parameters import check_given
from ql3.model.units import SECOND
from ql3.operations.operation import Call, Operation, Page, WriteRequest, WriteResult, operation
from ql3.operations.runs import backfill_findings, backfill_plans
from ql3.operations.runs.backfill_plans import BackfillPreview, BackfillRange
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import backfill_results, backfill_steps, backfills, conclusions, definitions

MAX_PARALLEL = 64
MAX_UNFINISHED = 16
"""How many Backfills of one Task may be unfinished. They take turns, oldest first."""

_FAILURES_LISTED = 20
_DOUBLE_CLICK_MS = 10 * SECOND

Parallel = Annotated[int, Meta(ge=1, le=MAX_PARALLEL)]
Position = Annotated[str, Meta(pattern=f"^[0-9]{{0,15}}{END}")]


class StartBackfill(WriteRequest, kw_only=True):
    """Asks for the due times of a range to be run. The range is given as for the preview."""

    task_id: str
    from_ms: TimestampMs | None = None
    to_ms: TimestampMs | None = None
    from_text: str | None = msgspec.field(default=None, name="from")
    to_text: str | None = msgspec.field(default=None, name="to")
    timezone: str = "UTC"
    all: bool = False
    parameters: dict[str, str] = {}
    parallel: Parallel = 1
    confirmed: bool = False
    """A Backfill of more than 1,000 Runs is refused without this."""

    def range(self) -> BackfillRange:
        """Return the request for its preview."""
        fields = {name: getattr(self, name) for name in BackfillRange.__struct_fields__}
        return BackfillRange(**fields)


class BackfillWrite(WriteRequest, kw_only=True):
    """Names the Backfill to act on."""

    backfill_id: RowId


class CancelBackfill(BackfillWrite, kw_only=True):
    """Names the Backfill to cancel."""

    stop: bool = False
    """Whether to stop its running Runs too."""


class ListBackfills(ZonedRequest, kw_only=True):
    """Asks for a page of Backfills."""

    task_id: str | None = None
    after: Position = ""
    limit: PageSize = 50


class ShowBackfill(ZonedRequest, kw_only=True):
    """Names the Backfill to show, and a page of its Runs."""

    backfill_id: RowId
    after: Position = ""
    limit: PageSize = 20


class BackfillView(Backfill, kw_only=True):
    """A Backfill, with how it stands."""

    finding: Finding


class BackfillDetail(BackfillView, kw_only=True):
    """A Backfill, with its Runs and the failures that are not made up for."""

    details: list[Finding]
    """Whether its Task has changed, and what its next Run waits for."""
    left_out: list[str]
    standing_failures: int
    failures: list[BackfillFailure]
    """The first twenty of those."""
    runs: Page[Run]
    """Those of its followers too, newest first."""
    again: str | None
    """The command that runs what it has left undone."""


class BackfillResult(WriteResult, kw_only=True):
    """The Backfill that runs a range, or none if nothing in it is to run."""

    backfill: BackfillView | None
    preview: BackfillPreview


class CancelResult(WriteResult, kw_only=True):
    """A cancelled Backfill, and its Runs that were running."""

    backfill: BackfillView
    running_run_ids: list[int]
    warnings: list[str]
    """What becomes of those."""


class _Start(NamedTuple):
    backfill: NewBackfill
    preview: BackfillPreview
    zone: tzinfo


@operation("backfill.preview", "run.start")
def preview(call: Call, request: BackfillRange) -> BackfillPreview:
    """Which due times of a range a Backfill would run, and which it would leave out."""
    backfill = backfill_plans.new_backfill(call, request)
    _check_parameters(call, backfill)
    return backfill_plans.preview(call, request, backfill)


def _plan(call: Call, request: StartBackfill) -> _Start:
    """Run the due times of a range that have no success, oldest first, at the current revision."""
    of_range = request.range()
    backfill = backfill_plans.new_backfill(call, of_range)
    _check_parameters(call, backfill)
    planned = backfill_plans.preview(call, of_range, backfill)
    _check_fires(call, request.task_id)
    if planned.needs_confirmation and not request.confirmed:
        raise Conflict(
            "this Backfill would start {count:,} Runs of {task}; confirm that with --yes, or "
            "with `confirmed` in the API",
            code="BACKFILL_NEEDS_CONFIRMATION",
            count=planned.to_run,
            task=request.task_id,
        )
    backfill.parallel = request.parallel
    backfill.planned = planned.to_run
    return _Start(backfill=backfill, preview=planned, zone=of_range.zone())


def _create(call: Call, planned: _Start) -> BackfillResult:
    db = call.db
    new = planned.backfill
    definitions.lock_tasks(db, [new.task_key])
    _check_fires(call, new.task_id)
    unfinished = backfills.unfinished_of(db, [new.task_key])
    for other in unfinished:
        if _is_repeat(new, other):
            view = _view(call, other, planned.zone)
            return BackfillResult(status="unchanged", backfill=view, preview=planned.preview)
    if not new.planned:
        return BackfillResult(status="unchanged", backfill=None, preview=planned.preview)
    if len(unfinished) >= MAX_UNFINISHED:
        raise Conflict(
            "{task} has {count} unfinished Backfills already; see `ql3 backfill list {task}`",
            task=new.task_id,
            count=MAX_UNFINISHED,
        )
    backfill = backfills.create(db, new)
    backfill_results.dismiss_resumed(db, backfill)
    call.event.target = new.task_id
    view = _view(call, backfill, planned.zone)
    return BackfillResult(status="created", backfill=view, preview=planned.preview)


start: Operation[StartBackfill, BackfillResult] = Operation(
    name="backfill.start",
    permission="run.start",
    assurance=Assurance.WEAK,
    function=_create,
    prepare=_plan,
)


def _check_parameters(call: Call, backfill: NewBackfill) -> None:
    task = definitions.task(call.db, *backfill.task_key).stored.read()
    command = call.schemas.commands.read(task.spec)
    check_given(backfill.task_id, command.parameters, backfill.parameters)


def _check_fires(call: Call, task_id: str) -> None:
    task = definitions.task(call.db, call.project_id, task_id).stored.read()
    if not task.enabled:
        raise Conflict("{task} is disabled; enable it with `ql3 task enable {task}`", task=task_id)
    if not backfill_steps.may_run(call.db, task):
        raise Conflict(
            "the Triggers of {task} are stale, so it cannot be backfilled; see `ql3 why {task}`",
            task=task_id,
        )


def _is_repeat(new: NewBackfill, other: Backfill) -> bool:
    """Tell whether a running Backfill does all that a new one would, as after a double click."""
    return (
        other.state == "running"
        and other.from_ms == new.from_ms
        and (other.to_ms == new.to_ms or _both_end_at_present(new, other))
        and other.selection == new.selection
        and other.parallel == new.parallel
        and other.parameters == new.parameters
    )


def _both_end_at_present(new: NewBackfill, other: Backfill) -> bool:
    are_close = abs(new.created_at_ms - other.created_at_ms) < _DOUBLE_CLICK_MS
    return are_close and new.to_ms == new.created_at_ms and other.to_ms == other.created_at_ms


@operation("backfill.cancel", "run.stop")
def cancel(call: Call, request: CancelBackfill) -> CancelResult:
    """Have a Backfill start no more Runs. Those that are running go on, unless `stop` is set."""
    db = call.db
    seen = backfills.get(db, call.project_id, request.backfill_id)
    conclusions.lock_with_followers(db, [seen.task_key])
    backfill = backfills.get(db, call.project_id, request.backfill_id)
    is_change = backfill.finished_at_ms is None and (backfill.state == "running" or request.stop)
    if is_change:
        backfill_steps.cancel(db, backfill, call.now_ms, stop_running=request.stop)
        backfill = backfills.get(db, call.project_id, request.backfill_id)
        call.event.target = backfill.task_id

    run_ids = [run.run_id for run in backfills.unfinished_runs(db, backfill)]
    listed = ", ".join(map(str, run_ids))
    if request.stop:
        warning = Message("Its running Runs are being stopped: {runs}.", runs=listed)
    else:
        warning = Message("Its running Runs go on to their end: {runs}.", runs=listed)
    return CancelResult(
        status="updated" if is_change else "unchanged",
        backfill=_view(call, backfill, UTC),
        running_run_ids=run_ids,
        warnings=[warning] if run_ids else [],
    )


@operation("backfill.dismiss", "run.stop")
def dismiss(call: Call, request: BackfillWrite) -> WriteResult:
    """Take a Backfill's failures and its early end out of `status`. History keeps them."""
    backfill = backfills.get(call.db, call.project_id, request.backfill_id)
    definitions.lock_tasks(call.db, [backfill.task_key])
    if not backfill_results.dismiss(call.db, backfill.backfill_id):
        return WriteResult(status="unchanged")
    call.event.target = backfill.task_id
    return WriteResult()


@operation("backfill.list", "run.read")
def list_backfills(call: Call, request: ListBackfills) -> Page[BackfillView]:
    """Backfills, newest first."""
    if request.task_id is not None:
        definitions.task(call.db, call.project_id, request.task_id)  # Refuses an unknown one.
    found = backfills.page(
        call.db,
        call.project_id,
        request.task_id,
        before=int(request.after or MAX_INTEGER),
        limit=request.limit + 1,
    )
    zone = request.zone()
    page = Page.cut(found, request.limit, lambda backfill: backfill.backfill_id)
    return page.map(lambda backfill: _view(call, backfill, zone))


@operation("backfill.show", "run.read")
def show(call: Call, request: ShowBackfill) -> BackfillDetail:
    """A Backfill's progress, its failures, and a page of its Runs."""
    db = call.db
    zone = request.zone()
    backfill = backfills.get(db, call.project_id, request.backfill_id)
    before = int(request.after or MAX_INTEGER)
    runs = backfills.run_page(db, backfill.backfill_id, before=before, limit=request.limit + 1)
    is_undone = backfill.state != "running" and (
        backfill.succeeded < backfill.admitted or backfill.position_ms < backfill.to_ms
    )
    return BackfillDetail(
        **msgspec.structs.asdict(_view(call, backfill, zone)),
        details=[finding.worded(zone) for finding in backfill_findings.details(call, backfill)],
        left_out=backfill_plans.left_out(
            succeeded=backfill.passed_succeeded,
            unfinished=backfill.passed_unfinished,
            unknown=backfill.passed_unknown,
        ),
        standing_failures=backfill_results.count_standing(db, backfill.backfill_id),
        failures=backfill_results.standing(db, backfill.backfill_id, _FAILURES_LISTED),
        runs=Page.cut(runs, request.limit, lambda run: run.run_id),
        again=_command_to_repeat(backfill, zone) if is_undone else None,
    )


def _view(call: Call, backfill: Backfill, zone: tzinfo) -> BackfillView:
    finding = backfill_findings.of_backfill(call, backfill).worded(zone)
    return BackfillView(**msgspec.structs.asdict(backfill), finding=finding)


def _command_to_repeat(backfill: Backfill, zone: tzinfo) -> str:
    words = ["--from", iso_time(backfill.from_ms, zone), "--to", iso_time(backfill.to_ms, zone)]
    if backfill.selection == "all":
        words.append("--all")
    if backfill.parallel > 1:
        words += ["--parallel", str(backfill.parallel)]
    for name, value in backfill.parameters.items():
        words += ["--param", f"{name}={value}"]
    return hints.command(
        "ql3 backfill start {task} {options}", task=backfill.task_id, options=words
    )
