"""The due times that a caller may see. All of them together would give the schedule away."""

from msgspec.structs import replace

from ql3.model.schedules.due_times import DueTimes
from ql3.operations.operation import Call


def sees_schedule(call: Call) -> bool:
    """Tell whether the caller may see a Task's schedule, of which its zone is a part."""
    return call.rights.allows("task.update")


def of(call: Call, times: DueTimes) -> DueTimes:
    """Return the due times that are shown even if nothing has happened for them.

    One that a Backfill has run is part of the record, which every role sees.
    """
    return times if sees_schedule(call) else until_next(call, times)


def until_next(call: Call, times: DueTimes) -> DueTimes:
    """Return the due times since the Task began, and the next one. Every role sees these."""
    first_ms = (times.began_ms or 0) + 1
    next_ms = times.after(call.now_ms) or call.now_ms
    return times.with_periods(
        replace(
            period, first_ms=max(period.first_ms, first_ms), last_ms=min(period.last_ms, next_ms)
        )
        for period in times.periods
    )
