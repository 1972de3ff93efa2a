"""What became of a due time, and stretches of due times of which the same became."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

import msgspec

from ql3.model.fields import Record
from ql3.model.runs.run import FAILURES, Cause, RunState, Skip, StopReason

DueState = Literal[
    "succeeded",
    "repaired",
    "pending",
    "failed",
    "missed",
    "left_out",
    "unknown",
    "before",
    "future",
]
"""`repaired` succeeded only with a later Run. `left_out` was meant not to run. `unknown` lies where
history has been removed, and `before` where the Task had no schedule yet."""

GAP_STATES: tuple[DueState, ...] = ("failed", "missed")
SUCCESS_STATES: tuple[DueState, ...] = ("succeeded", "repaired")


class DueRun(Record):
    """What the state of a due time depends on in one of its Runs."""

    run_id: int
    due_at_ms: int
    cause: Cause
    state: RunState
    stop_reason: StopReason | None
    taken_over_by: int | None
    failed_run_id: int | None
    created_at_ms: int
    finished_at_ms: int | None


class Standing(NamedTuple):
    """A due time's state, with the reason for one that has no success."""

    state: DueState
    reason: str | None = None
    run_id: int | None = None
    """The Run that decides it."""
    trigger_id: str | None = None
    """The Trigger that made no Run."""
    upstream_task_id: str | None = None
    """The first Task up its chain that did not succeed, if that is the reason."""


class Stretch(Record, kw_only=True):
    """Neighbouring due times of a Task, with one state and one reason."""

    first_ms: int
    last_ms: int
    count: int
    state: DueState
    reason: str | None = None
    run_id: int | None = None
    """The Run that decides the last of them."""
    trigger_id: str | None = None
    """The Trigger that made no Run for the last of them."""
    upstream_task_id: str | None = None
    """The first Task up its chain that did not succeed, if that is the reason."""

    @classmethod
    def of(cls, standing: Standing, *, first_ms: int, last_ms: int, count: int) -> "Stretch":
        """Return a stretch of due times that all stand alike."""
        return cls(first_ms=first_ms, last_ms=last_ms, count=count, **standing._asdict())


class Work(NamedTuple):
    """A Run with those that it took over from."""

    cause: Cause
    """That of the first of them."""
    result: DueRun
    """The Run whose state counts."""

    @property
    def is_by_trigger(self) -> bool:
        """Whether a Trigger asked for it, and not a person or a Backfill."""
        return self.cause in ("schedule", "after")


def works(runs: list[DueRun]) -> list[Work]:
    """Join the Runs of one due time, oldest first, with their takeovers."""
    by_id = {run.run_id: run for run in runs}
    causes: dict[int, Cause] = {}
    found = []
    for run in runs:
        cause = causes.get(run.run_id, run.cause)
        if run.taken_over_by:
            causes[run.taken_over_by] = cause
        elif run.state == "cancelled" and run.failed_run_id in by_id:
            found.append(Work(cause, by_id[run.failed_run_id]))
        else:
            found.append(Work(cause, run))
    return found


def standing_by_runs(runs: list[DueRun], began_ms: int) -> Standing | None:
    """Return what the Runs of one due time make of it, or None if they leave it as it was.

    Cancelling a Run that was to make up for a time leaves that time as it was.
    """
    counted = [
        work for work in works(runs) if work.is_by_trigger or work.result.state != "cancelled"
    ]
    if not counted:
        return None
    for work in counted:
        run = work.result
        if run.state == "succeeded":
            was_owed = not work.is_by_trigger and run.due_at_ms > began_ms
            is_late = was_owed or work is not counted[0]
            return Standing("repaired" if is_late else "succeeded", run_id=run.run_id)
    for work in counted:
        if work.result.finished_at_ms is None:
            return Standing("pending", run_id=work.result.run_id)

    run = counted[-1].result
    if run.state in FAILURES:
        return Standing("failed", run.state, run.run_id)
    if run.stop_reason == "idle":
        return Standing("left_out", "idle", run.run_id)
    if run.stop_reason == "user":
        return Standing("left_out", "cancelled", run.run_id)
    return Standing(
        "failed", "replaced" if run.stop_reason == "replaced" else "cancelled", run.run_id
    )


def streaks(runs: list[DueRun]) -> Iterator[list[DueRun]]:
    """Split Runs, in the order of their due times, into neighbours that went alike.

    A streak has one Run for each of its due times, or else all the Runs of a single one.
    """
    shared_ms = {run.due_at_ms for run, other in pairwise(runs) if run.due_at_ms == other.due_at_ms}

    def likeness(run: DueRun) -> object:
        if run.due_at_ms in shared_ms or run.taken_over_by:
            return run.due_at_ms
        return run.cause, run.state, run.stop_reason

    return (list(streak) for _, streak in groupby(runs, key=likeness))


def standing_by_skip(skip: Skip) -> Standing:
    """Return what a Skip makes of its due times."""
    state: DueState = "left_out" if skip.reason == "blackout" else "missed"
    was_held_up = skip.reason == "backlog" and skip.behind_run_id is None
    return Standing(state, "held_up" if was_held_up else skip.reason, trigger_id=skip.trigger_id)


def merged(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """Join neighbours that have the same state for the same reason."""
    current = None
    for stretch in stretches:
        if current and _kind(current) == _kind(stretch):
            count = current.count + stretch.count
            current = msgspec.structs.replace(stretch, first_ms=current.first_ms, count=count)
            continue
        if current:
            yield current
        current = stretch
    if current:
        yield current


def _kind(stretch: Stretch) -> tuple[DueState, str | None, str | None]:
    return stretch.state, stretch.reason, stretch.upstream_task_id
