"""The Project's day, hour by hour."""

from typing import Literal, get_args

from ql3.model.fields import Record
from ql3.model.runs.due_states import DueState
from ql3.model.runs.run import FAILURES, RunState
from ql3.model.spans import Span
from ql3.model.units import DAY, HOUR
from ql3.operations.operation import Call, Request, operation
from ql3.operations.runs import concerns, tallies
from ql3.operations.runs.concerns import Concern
from ql3.store import health, timelines

LANES = 8
_LATEST_RUNS = 50
_MOST_READ = 100
_HOURS = 49
"""The past 24, the present one, and the next 24."""

HourState = Literal[
    "quiet", "due", "expired", "ran", "left_out", "repaired", "running", "skipped", "failed"
]
"""What happened in an hour. Of several, the last in this list is shown."""

_HOUR_STATES: dict[DueState | None, HourState] = {
    None: "quiet",
    "before": "quiet",
    "future": "due",
    "unknown": "expired",
    "succeeded": "ran",
    "left_out": "left_out",
    "repaired": "repaired",
    "pending": "running",
    "missed": "skipped",
    "failed": "failed",
}


class Lane(Record):
    """One Task's hours."""

    task_id: str
    hours: list[HourState]
    concern: Concern = "due"
    blackout_hours: list[int] = []
    """The positions of the hours that a Blackout touches."""


class Day(Record):
    """A row of hours for each of the Tasks that matter most."""

    first_hour_ms: int
    lanes: list[Lane]
    other_tasks: int = 0
    """How many Tasks have no lane, not counting archived ones."""
    cut: list[Concern] = []
    """The concerns that some of those Tasks have."""


@operation("timeline", "run.read")
def day(call: Call, request: Request) -> Day:
    """The past and next 24 hours of the Tasks that matter most, hour by hour.

    First come Tasks that fail, have missed a time, do not fire or are running, then those due next.
    """
    first_ms = call.now_ms - call.now_ms % HOUR - DAY
    hours = tallies.hours_of(Span(first_ms=first_ms, last_ms=first_ms + _HOURS * HOUR - 1))
    choice = concerns.most_pressing(call, LANES)
    lanes = [_lane(call, task_id, concern, hours) for task_id, concern in choice.tasks.items()]
    other_tasks = max(0, health.task_counts(call.db, call.project_id).total - len(lanes))
    return Day(first_hour_ms=first_ms, lanes=lanes, other_tasks=other_tasks, cut=choice.cut)


def _lane(call: Call, task_id: str, concern: Concern, hours: list[Span]) -> Lane:
    tally = tallies.Tally(call, task_id, most_read=_MOST_READ)
    cells = tally.cells(hours)
    states = [_HOUR_STATES[cell.state] for cell in cells]
    first_ms = hours[0].first_ms
    # A Run that someone started has no due time of the schedule, but may be why the Task is here.
    for run in timelines.latest_runs(call.db, call.key(task_id), _LATEST_RUNS):
        position = (run.due_at_ms - first_ms) // HOUR
        if 0 <= position < _HOURS and not tally.times.includes(run.due_at_ms):
            shown = [states[position], _state_of_run(run.state)]
            states[position] = max(shown, key=get_args(HourState).index)
    return Lane(
        task_id=task_id,
        hours=states,
        concern=concern,
        blackout_hours=[position for position, cell in enumerate(cells) if cell.blackout],
    )


def _state_of_run(state: RunState) -> HourState:
    if state in FAILURES:
        return "failed"
    if state == "cancelled":
        return "quiet"
    return "ran" if state == "succeeded" else "running"
