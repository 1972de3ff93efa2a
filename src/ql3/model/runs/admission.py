"""The scheduler's two pure decisions: which due time to admit, and whether its Task has room."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ql3.model.runs.run import ActiveRun
from ql3.model.schedules.schedule import Schedule
from ql3.model.tasks.commands import Overlap


class Decision(NamedTuple):
    due_ms: int | None
    passed: tuple[int, int] | None
    """The first and last of the due times that get no Run."""
    next_ms: int | None


class Obstacle(NamedTuple):
    reason: Literal["overlap", "backlog"]
    run_id: int | None


def decide(schedule: Schedule, cursor_ms: int, now_ms: int, grace_ms: int) -> Decision:
    """Account for every due time from the cursor to now, with at most one Run and without walking them."""
    calendar = schedule.calendar
    following = calendar.after(cursor_ms)
    if following is None or following > now_ms:
        if schedule.misfire == "fire_once" or now_ms - cursor_ms <= grace_ms:
            return Decision(cursor_ms, None, following)
        return Decision(None, (cursor_ms, cursor_ms), following)
    newest = calendar.before(now_ms + 1) or following
    upcoming = calendar.after(now_ms)
    if schedule.misfire == "fire_once":
        return Decision(cursor_ms, (following, newest), upcoming)
    if now_ms - newest <= grace_ms:
        return Decision(newest, (cursor_ms, calendar.before(newest) or cursor_ms), upcoming)
    return Decision(None, (cursor_ms, newest), upcoming)


def obstacle(overlap: Overlap, trigger_id: str, active: Sequence[ActiveRun]) -> Obstacle | None:
    """Why a Task with these unfinished Runs takes no Run from this Trigger."""
    # `replace` ends a Run that waits to retry, but a queued one keeps its place, or it could starve.
    waiting = ("queued",) if overlap == "replace" else ("queued", "retry_wait")
    for run in active:
        if run.trigger_id == trigger_id and run.state in waiting:
            return Obstacle("backlog", run.run_id)
    return Obstacle("overlap", active[0].run_id) if active and overlap == "skip" else None
