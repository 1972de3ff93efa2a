"""The Project's day, hour by hour."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from ql3.model.fields import Record
from ql3.model.runs.run import FAILURES
from ql3.model.tasks.heads import CurrentTrigger, schedule_of
from ql3.model.units import DAY, HOUR
from ql3.operations.operation import Call, Request, operation
from ql3.store import definitions, health, retention, skips, timelines

LANES = 8
_HOURS = 49
"""The past 24, the present one, and the next 24."""
_SAMPLED_PER_HOUR = 60

HourState = Literal["quiet", "expired", "due", "ran", "skipped", "failed"]
"""What happened in an hour. Of several, the last in this list is shown."""


class Lane(Record):
    """One Task's hours."""

    task_id: str
    hours: list[HourState]


class Day(Record):
    """A row of hours for each of some Tasks."""

    first_hour_ms: int
    lanes: list[Lane]


class _Mark(NamedTuple):
    at_ms: int
    state: HourState


@operation("timeline", "run.read")
def day(call: Call, request: Request) -> Day:
    """The past and next 24 hours of the Tasks that are due next, hour by hour."""
    first_ms = _start_of_hour(call.now_ms) - DAY
    end_ms = first_ms + _HOURS * HOUR
    keys = [call.key(head.trigger_id) for head in health.upcoming(call.db, call.project_id, LANES)]
    lanes: dict[str, Lane] = {}
    for _, trigger in sorted(definitions.triggers(call.db, keys).items()):
        task_id = trigger.head.task_id
        hours = lanes.setdefault(task_id, Lane(task_id=task_id, hours=["quiet"] * _HOURS)).hours
        marks = [
            *_expired_marks(call, trigger, first_ms),
            *_run_marks(call, trigger, first_ms),
            *_skip_marks(call, trigger, first_ms),
            *_future_marks(call, trigger, end_ms),
        ]
        for mark in marks:
            index = (mark.at_ms - first_ms) // HOUR
            if 0 <= index < _HOURS:
                hours[index] = max(hours[index], mark.state, key=get_args(HourState).index)
    return Day(first_hour_ms=first_ms, lanes=list(lanes.values()))


def _start_of_hour(ms: int) -> int:
    return ms - ms % HOUR


def _expired_marks(call: Call, trigger: CurrentTrigger, first_ms: int) -> Iterator[_Mark]:
    """Yield marks for the hours whose Runs may be gone, so that they do not read as quiet."""
    since_ms = max(first_ms, trigger.head.created_at_ms)
    history_from_ms = retention.history_from_ms(call.db, call.key(trigger.head.task_id))
    if since_ms < history_from_ms:
        hours = range(_start_of_hour(since_ms), min(history_from_ms, call.now_ms), HOUR)
        yield from (_Mark(at_ms, "expired") for at_ms in hours)


def _run_marks(call: Call, trigger: CurrentTrigger, first_ms: int) -> Iterator[_Mark]:
    """Yield marks for a Trigger's Runs. One that fires every second is judged by a sample."""
    key = call.key(trigger.head.trigger_id)
    before_ms = call.now_ms + 1
    while True:
        runs = timelines.fired_runs(
            call.db, key, since_ms=first_ms, before_ms=before_ms, limit=_SAMPLED_PER_HOUR
        )
        for run in runs:
            yield _Mark(run.scheduled_for_ms, _hour_state(run))
        if len(runs) < _SAMPLED_PER_HOUR:
            return
        before_ms = runs[-1].scheduled_for_ms
        if _start_of_hour(runs[0].scheduled_for_ms) == _start_of_hour(before_ms):
            before_ms = _start_of_hour(before_ms)


def _hour_state(run: timelines.FiredRun) -> HourState:
    """Return what a Run makes of its hour. Only one that had an Attempt has run."""
    if run.state in FAILURES:
        return "failed"
    if run.attempts:
        return "ran"
    return "skipped" if run.state == "cancelled" else "due"


def _skip_marks(call: Call, trigger: CurrentTrigger, first_ms: int) -> Iterator[_Mark]:
    key = call.key(trigger.head.trigger_id)
    for skip in skips.of_trigger(call.db, key, call.now_ms, limit=_HOURS - 1):
        if skip.last_ms >= first_ms:
            times = _hourly(call, trigger, skip.first_ms, since_ms=first_ms, end_ms=skip.last_ms)
            yield from (_Mark(at_ms, "skipped") for at_ms in (*times, skip.last_ms))


def _future_marks(call: Call, trigger: CurrentTrigger, end_ms: int) -> Iterator[_Mark]:
    times = _hourly(call, trigger, trigger.head.next_at_ms, since_ms=call.now_ms + 1, end_ms=end_ms)
    return (_Mark(at_ms, "due") for at_ms in times)


def _hourly(
    call: Call, trigger: CurrentTrigger, due_ms: int | None, *, since_ms: int, end_ms: int
) -> Iterator[int]:
    """Yield one due time of each hour in a span, from `due_ms` on.

    A role that may not see the schedule gets `due_ms` alone.
    """
    may_see = call.rights.allows("task.update")
    schedule = schedule_of(trigger.stored, call.schemas) if may_see else None
    while due_ms is not None and due_ms < end_ms:
        from_ms = since_ms
        if due_ms >= since_ms:
            yield due_ms
            from_ms = _start_of_hour(due_ms) + HOUR
        due_ms = schedule.calendar.after(from_ms - 1) if schedule else None
