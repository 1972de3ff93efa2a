"""What the client's methods return. Times are aware, and in UTC."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ql3.client import log_reading
from ql3.model.runs.backfills import BackfillState
from ql3.model.runs.run import RunState
from ql3.operations.runs import backfills, gaps, run_details, runs
from ql3.sdk._values import moment


@dataclass(frozen=True, kw_only=True)
class StartedRun:
    """A Run that was queued."""

    run_id: int
    due_at: datetime
    existing: bool
    """Whether an earlier request with the same `mutation_id` had queued it."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Run:
    """A Run that has ended for good, after any retries."""

    run_id: int
    """Not the one that was waited for, if a Run of a newer Task revision took over."""
    task_id: str
    state: RunState
    exit_code: int | None
    attempts: int
    parameters: dict[str, str]
    due_at: datetime
    started_at: datetime | None
    finished_at: datetime
    summary: str
    """What became of it, in a sentence."""

    @property
    def succeeded(self) -> bool:
        """Whether its job is known to have succeeded."""
        return self.state == "succeeded"


@dataclass(frozen=True, kw_only=True)
class LogPiece:
    """Text that a job printed, or a line from ql3 that stands for output which is gone."""

    run_id: int
    attempt: int
    kind: Literal["output", "dropped", "lost"]
    text: str
    dropped_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class Gap:
    """Neighbouring due times of a Task that have no success, for one reason."""

    task_id: str
    first: datetime
    last: datetime
    count: int
    kind: gaps.Kind
    reason: str
    run_id: int | None
    """The Run for the last of them."""
    upstream_task_id: str | None
    """The first Task up its chain that did not succeed, if that is the reason."""
    summary: str


@dataclass(frozen=True, kw_only=True)
class StartedBackfill:
    """The answer to a request for a Backfill."""

    backfill_id: int | None
    """None if the range holds nothing to run."""
    planned: int
    existing: bool
    """Whether an earlier request had started it."""
    summary: str
    """What it runs, and what it leaves out."""


@dataclass(frozen=True, kw_only=True)
class Backfill:
    """A Backfill that has ended, with its Runs and their followers."""

    backfill_id: int
    task_id: str
    state: BackfillState
    planned: int
    succeeded_runs: int
    failed_runs: int
    finished_at: datetime
    summary: str

    @property
    def succeeded(self) -> bool:
        """Whether it reached the end of its range, and nothing failed."""
        return self.state == "succeeded"


def started_run(result: runs.RunResult) -> StartedRun:
    """Return the answer to `run.start`."""
    return StartedRun(
        run_id=result.run.run_id,
        due_at=moment(result.run.due_at_ms),
        existing=result.status == "existing",
        warnings=[str(warning) for warning in result.warnings],
    )


def finished_run(detail: run_details.RunDetail) -> Run:
    """Return a Run that has finished."""
    assert detail.finished_at_ms is not None
    return Run(
        run_id=detail.run_id,
        task_id=detail.task_id,
        state=detail.state,
        exit_code=detail.exit_code,
        attempts=detail.attempt,
        parameters=detail.parameters,
        due_at=moment(detail.due_at_ms),
        started_at=None if detail.started_at_ms is None else moment(detail.started_at_ms),
        finished_at=moment(detail.finished_at_ms),
        summary=str(detail.finding.sentence),
    )


def log_piece(event: log_reading.Output | log_reading.Dropped | log_reading.Lost) -> LogPiece:
    """Return a part of a log."""
    if isinstance(event, log_reading.Output):
        return LogPiece(run_id=event.run_id, attempt=event.attempt, kind="output", text=event.text)
    if isinstance(event, log_reading.Lost):
        text = f"\n[ql3: {event.sentence}]\n"
        return LogPiece(run_id=event.run_id, attempt=event.attempt, kind="lost", text=text)
    return LogPiece(
        run_id=event.run_id,
        attempt=event.attempt,
        kind="dropped",
        text=event.text,
        dropped_bytes=event.size,
    )


def gap(item: gaps.Gap) -> Gap:
    """Return an item of `gap.list`."""
    return Gap(
        task_id=item.task_id,
        first=moment(item.first_ms),
        last=moment(item.last_ms),
        count=item.count,
        kind=item.kind,
        reason=item.reason,
        run_id=item.run_id,
        upstream_task_id=item.upstream_task_id,
        summary=str(item.finding.sentence),
    )


def started_backfill(result: backfills.BackfillResult) -> StartedBackfill:
    """Return the answer to `backfill.start`."""
    backfill = result.backfill
    return StartedBackfill(
        backfill_id=backfill.backfill_id if backfill else None,
        planned=backfill.planned if backfill else 0,
        existing=backfill is not None and result.status != "created",
        summary=" ".join(result.preview.sentences),
    )


def finished_backfill(detail: backfills.BackfillDetail) -> Backfill:
    """Return a Backfill that has finished."""
    assert detail.finished_at_ms is not None
    return Backfill(
        backfill_id=detail.backfill_id,
        task_id=detail.task_id,
        state=detail.state,
        planned=detail.planned,
        succeeded_runs=detail.succeeded,
        failed_runs=detail.failed,
        finished_at=moment(detail.finished_at_ms),
        summary=" ".join([detail.finding.sentence, *detail.left_out]),
    )
