"""Reads the events of an iCalendar file as windows. No other module imports its libraries."""

import re
import warnings
from collections.abc import Iterator
from datetime import UTC, tzinfo
from itertools import islice, pairwise

import icalendar
import recurring_ical_events

from ql3.model.blackouts.blackout import Window
from ql3.model.blackouts.date_lists import to_ms
from ql3.model.errors import Invalid
from ql3.model.fields import clipped
from ql3.model.units import DAY, YEAR, moment

HORIZON_YEARS = 5
"""How far ahead events are read, since a recurring one may have no end."""

_TIME_PROPERTIES = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
_FREQUENCIES = ("DAILY", "WEEKLY", "MONTHLY", "YEARLY")
_MOST_TIMES_A_DAY = 24
_LIBRARY_ERRORS = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError)
"""The libraries have no error of their own for much that a file can get wrong."""
_BYTES_SHOWN = 120


def read(text: str, zone: tzinfo, *, now_ms: int, limit: int) -> list[Window]:
    """Return up to `limit` windows, from now to the horizon.

    Whole days and times that name no zone are in `zone`. Cancelled events are left out.
    """
    lines = [line.rstrip() for line in re.split(r"\r\n?|\n", text.rstrip())]
    event_lines = [
        number for number, line in enumerate(lines, start=1) if line.upper() == "BEGIN:VEVENT"
    ]
    with warnings.catch_warnings(action="ignore"):
        calendar = _parse(lines, event_lines)
        series: dict[str, list[icalendar.Event]] = {}
        first_lines: dict[str, int] = {}
        for event, line in zip(calendar.walk("VEVENT"), event_lines, strict=False):
            _check(event, line)
            uid = str(event.get("UID", line))
            series.setdefault(uid, []).append(event)
            first_lines.setdefault(uid, line)

        windows: list[Window] = []
        for uid, events in series.items():
            try:
                windows += islice(_occurrences(events, zone, now_ms), limit - len(windows))
            except _LIBRARY_ERRORS as error:
                raise _unreadable(first_lines[uid], error) from None
            if len(windows) == limit:
                break
    return windows


def _parse(lines: list[str], event_lines: list[int]) -> icalendar.Calendar:
    """Return the file's calendar. It is passed as bytes, since a text may be taken for a path."""
    if lines[-1].upper() != "END:VCALENDAR":
        raise Invalid("line {line}: the calendar ends without END:VCALENDAR", line=len(lines))
    try:
        calendars = icalendar.Calendar.from_ical("\r\n".join(lines).encode(), multiple=True)
    except _LIBRARY_ERRORS as error:
        raise _unreadable(_unreadable_line(lines, event_lines), error) from None
    whole = icalendar.Calendar()
    whole.subcomponents = calendars
    if not calendars:
        raise Invalid("line {line}: a BEGIN before this line has no END", line=len(lines))
    return whole


def _unreadable_line(lines: list[str], event_lines: list[int]) -> int:
    """Return where the first event begins that cannot be read alone, or else the first line."""
    for first, following in pairwise([*event_lines, len(lines)]):
        try:
            event = "\r\n".join(lines[first - 1 : following - 1])
            icalendar.Event.from_ical(event.encode(), multiple=True)
        except _LIBRARY_ERRORS:
            return first
    return 1


def _unreadable(line: int, cause: object) -> Invalid:
    return Invalid(
        "line {line}: what begins here cannot be read: {cause}",
        line=line,
        cause=clipped(str(cause), _BYTES_SHOWN),
    )


def _check(event: icalendar.Event, line: int) -> None:
    """Refuse an event whose times the libraries would guess at, or take too long over."""
    for name, problem in event.errors:
        if name is None or name.upper() in _TIME_PROPERTIES:
            raise _unreadable(line, problem)
    if "DTSTART" not in event:
        raise Invalid("line {line}: this event has no DTSTART", line=line)
    try:
        is_reversed = event.duration.total_seconds() < 0
    except _LIBRARY_ERRORS as error:
        raise _unreadable(line, error) from None
    if is_reversed:
        raise Invalid("line {line}: the range must end after it begins", line=line)
    for name in ("DTSTART", "DTEND"):
        value = event.get(name)
        is_zoned_time = value and "TZID" in value.params and hasattr(value.dt, "tzinfo")
        if is_zoned_time and value.dt.tzinfo is None:
            raise Invalid(
                "line {line}: this event has the unknown time zone {zone!r}",
                line=line,
                zone=clipped(value.params["TZID"], _BYTES_SHOWN),
            )
    if any(interval < 1 for rule in event.rrules for interval in rule.get("INTERVAL", [])):
        raise _unreadable(line, "INTERVAL")  # The libraries would repeat it without end.
    if any(_is_too_frequent(rule) for rule in event.rrules):
        raise Invalid("line {line}: this event recurs too often; use --cron for it", line=line)


def _is_too_frequent(rule: icalendar.vRecur) -> bool:
    times_a_day = 1
    for part in ("BYHOUR", "BYMINUTE", "BYSECOND"):
        times_a_day *= len(rule.get(part, [0]))
    is_daily_at_most = all(frequency in _FREQUENCIES for frequency in rule.get("FREQ", []))
    return not is_daily_at_most or times_a_day > _MOST_TIMES_A_DAY


def _occurrences(events: list[icalendar.Event], zone: tzinfo, now_ms: int) -> Iterator[Window]:
    """Yield the windows of an event, with the changes that others of its UID make to it."""
    calendar = icalendar.Calendar()
    calendar.subcomponents = list(events)
    # Times without a zone are compared as UTC here, so the search begins a day early.
    since = moment(max(0, now_ms - DAY), UTC)
    horizon = moment(now_ms + HORIZON_YEARS * YEAR, UTC)
    for event in recurring_ical_events.of(calendar).between(since, horizon):
        window = Window(to_ms(event["DTSTART"].dt, zone), to_ms(event["DTEND"].dt, zone))
        is_cancelled = str(event.get("STATUS", "")).strip().upper() == "CANCELLED"
        if not is_cancelled and window.until_ms > max(now_ms, window.from_ms):
            yield window
