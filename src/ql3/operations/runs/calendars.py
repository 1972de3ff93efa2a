"""A Task's due times by month and by day."""

import re
from datetime import date, timedelta, tzinfo
from itertools import islice
from typing import Literal

from ql3.model import zones
from ql3.model.errors import Invalid
from ql3.model.fields import Record
from ql3.model.runs.due_states import DueState
from ql3.model.spans import Span, day_span
from ql3.model.units import moment
from ql3.operations.operation import Call, operation
from ql3.operations.runs import start_times, tallies, visible_times
from ql3.operations.runs.tallies import Cell, Tally
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import definitions, due_runs

YEARS = range(1971, 9000)
MAX_TIMES = 100
"""A day with more due times is shown by the hour. One every 15 minutes fits the longest day."""

MOST_READ = 1000
"""How many due times are worth reading Run by Run. An hourly schedule's month fits."""

_LONGEST_MONTH = 31

Unit = Literal["day", "hour", "time"]


class ReadCalendar(ZonedRequest, kw_only=True):
    """A month such as `2027-01`, or a day such as `2027-01-31`. By default, the present month.

    `timezone` counts only if the Task has no zone, or the caller may not see its schedule.
    """

    task_id: str
    month: str = ""
    day: str = ""


class Calendar(Record, kw_only=True):
    """The days of a month, or the due times or hours of a day."""

    task_id: str
    timezone: str
    first_day: str
    unit: Unit
    has_due_times: bool
    counts: dict[DueState, int]
    cells: list[Cell]


@operation("task.calendar", "run.read")
def calendar(call: Call, request: ReadCalendar) -> Calendar:
    """Count a Task's due times by state: a month by days, or a day by times or hours."""
    task = definitions.task(call.db, call.project_id, request.task_id)
    task_id = task.head.task_id
    request.zone()  # An unknown zone is refused even where the Task's is used.
    zone_name = _task_zone(call, task_id) or zones.canonical(request.timezone)
    zone = zones.rules(zone_name)
    first_day = _first_day(request, today=moment(call.now_ms, zone).date())
    tally = Tally(call, task_id, most_read=MOST_READ)

    unit: Unit = "day"
    if request.day:
        unit, spans = _spans_of_day(day_span(first_day, zone), tally)
    else:
        spans = _days_of_month(first_day, zone)
    cells = tally.cells(spans)
    if unit == "time":
        _name_runs(call, task_id, cells)
    return Calendar(
        task_id=task_id,
        timezone=zone_name,
        first_day=first_day.isoformat(),
        unit=unit,
        has_due_times=tally.times.began_ms is not None,
        counts=tallies.total(cells),
        cells=cells,
    )


def _task_zone(call: Call, task_id: str) -> str | None:
    """Return the Task's zone, if it has one. It is a part of the schedule, which not all see."""
    if not visible_times.sees_schedule(call):
        return None
    return start_times.task_zone(call, task_id)


def _first_day(request: ReadCalendar, today: date) -> date:
    """Return the day that was asked for, or the first of the month."""
    if request.day and request.month:
        raise Invalid("give a month or a day, not both")
    if request.day:
        day = _parse_day(request.day)
        if not day:
            raise Invalid("that is not a day; write it like 2027-01-31")
        return day
    first_day = _parse_day(f"{request.month}-01") if request.month else today.replace(day=1)
    if not first_day:
        raise Invalid("that is not a month; write it like 2027-01")
    return first_day


def _parse_day(text: str) -> date | None:
    if not re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        return None
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return None
    return day if day.year in YEARS else None


def _days_of_month(first_day: date, zone: tzinfo) -> list[Span]:
    days = [first_day + timedelta(days=number) for number in range(_LONGEST_MONTH)]
    return [day_span(day, zone) for day in days if day.month == first_day.month]


def _spans_of_day(day: Span, tally: Tally) -> tuple[Unit, list[Span]]:
    """Return a span for each due time of a day, or for each hour if there are too many."""
    due = list(islice(tally.shown_times(day), MAX_TIMES + 1))
    if len(due) <= MAX_TIMES:
        return "time", [Span(first_ms=due_ms, last_ms=due_ms) for due_ms in due]
    return "hour", tallies.hours_of(day)


def _name_runs(call: Call, task_id: str, cells: list[Cell]) -> None:
    """Give the cell of each past due time the Run that succeeded, or else the latest."""
    for cell in cells:
        if cell.first_ms <= call.now_ms:
            runs = due_runs.at(call.db, call.key(task_id), cell.first_ms)
            best = max(runs, key=lambda run: (run.state == "succeeded", run.run_id), default=None)
            cell.run_id = best.run_id if best else None
