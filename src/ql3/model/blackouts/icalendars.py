"""Reads the events of an iCalendar file as windows. It is imported only for such a file."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, tzinfo
from itertools import islice, pairwise
from typing import NamedTuple

import icalendar

from ql3.model.blackouts.blackout import Window
from ql3.model.blackouts.date_lists import to_ms
from ql3.model.blackouts.recurrences import Expander
from ql3.model.errors import Invalid
from ql3.model.fields import clipped
from ql3.model.units import DAY, YEAR, moment

HORIZON_YEARS = 5
"""How far ahead events are read, since a recurring one may have no end."""

_TIME_PROPERTIES = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
_LIBRARY_ERRORS = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError)
"""The libraries have no error of their own for much that a file can get wrong."""
_BYTES_SHOWN = 120


class _Entry(NamedTuple):
    """An event, and the line where it begins."""

    event: icalendar.Event
    line: int


def read(text: str, zone: tzinfo, *, now_ms: int, limit: int) -> list[Window]:
    """Return up to `limit` windows, from now to the horizon.

    Whole days and times that name no zone are in `zone`. Cancelled events are left out.
    """
    lines = [line.rstrip() for line in re.split(r"\r\n?|\n", text.rstrip())]
    event_lines = _lines_of(lines, "BEGIN:VEVENT")
    horizon_ms = now_ms + HORIZON_YEARS * YEAR
    with warnings.catch_warnings(action="ignore"):
        calendar = _parse(lines, event_lines)
        expander = Expander(last_year=moment(horizon_ms + DAY, UTC).year)
        zone_lines = _lines_of(lines, "BEGIN:VTIMEZONE")
        for definition, line in zip(calendar.walk("VTIMEZONE"), zone_lines, strict=False):
            with _reading(line):
                _check_zone(definition, line, expander)

        by_uid: dict[str, list[_Entry]] = {}
        for event, line in zip(calendar.events, event_lines, strict=False):
            expander.check_budget(line)
            with _reading(line):
                _check(event, line)
            by_uid.setdefault(str(event.get("UID", line)), []).append(_Entry(event, line))

        coming = (
            window
            for series in by_uid.values()
            for window in _series_windows(series, zone, expander)
            if window.from_ms < horizon_ms and window.until_ms > max(now_ms, window.from_ms)
        )
        return list(islice(coming, limit))


def _lines_of(lines: list[str], content: str) -> list[int]:
    return [number for number, line in enumerate(lines, start=1) if line.upper() == content]


@contextmanager
def _reading(line: int) -> Iterator[None]:
    """Turn a library's error into a refusal that names this line."""
    try:
        yield
    except _LIBRARY_ERRORS as error:
        raise _unreadable(line, error) from None


def _parse(lines: list[str], event_lines: list[int]) -> icalendar.Calendar:
    """Return the file's calendar. It is passed as bytes, since a text may be taken for a path."""
    if lines[-1].upper() != "END:VCALENDAR":
        raise Invalid("line {line}: the calendar ends without END:VCALENDAR", line=len(lines))
    try:
        calendars = icalendar.Calendar.from_ical("\r\n".join(lines).encode(), multiple=True)
    except _LIBRARY_ERRORS as error:
        raise _unreadable(_unreadable_line(lines, event_lines), error) from None
    whole = icalendar.Calendar()
    whole.subcomponents = [*calendars]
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


def _check_zone(definition: icalendar.Component, line: int, expander: Expander) -> None:
    """Refuse a zone whose changes are not yearly, since the libraries search those unbounded."""
    for observance in definition.subcomponents:
        if not isinstance(observance, icalendar.TimezoneStandard | icalendar.TimezoneDaylight):
            continue
        for rule in observance.rrules:
            starts = expander.starts(rule, _with_time(observance.decoded("DTSTART")), line)
            if rule["FREQ"] != ["YEARLY"] or next(starts, None) is None:
                raise _unreadable(line, "RRULE")


def _check(event: icalendar.Event, line: int) -> None:
    """Refuse an event whose times the libraries would guess at."""
    for name, problem in event.errors:
        if name is None or name.upper() in _TIME_PROPERTIES:
            raise _unreadable(line, problem)
    if "DTSTART" not in event:
        raise Invalid("line {line}: this event has no DTSTART", line=line)
    if event.duration.total_seconds() < 0:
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
    if "EXRULE" in event or ("RECURRENCE-ID" in event and "RANGE" in event["RECURRENCE-ID"].params):
        raise Invalid(
            "line {line}: EXRULE and RANGE are not supported; use EXDATE, or two events", line=line
        )


def _series_windows(series: list[_Entry], zone: tzinfo, expander: Expander) -> Iterator[Window]:
    """Yield the windows of the events of one UID. One with a RECURRENCE-ID replaces that time."""
    newest: dict[date | None, _Entry] = {}
    for entry in series:
        with _reading(entry.line):
            replaced = entry.event.RECURRENCE_ID
            if replaced not in newest or entry.event.sequence >= newest[replaced].event.sequence:
                newest[replaced] = entry
    replaced_times = [replaced for replaced in newest if replaced]

    for replaced, entry in newest.items():
        event = entry.event
        if str(event.get("STATUS", "")).strip().upper() == "CANCELLED":
            continue
        with _reading(entry.line):
            if replaced:
                yield Window(to_ms(event.start, zone), to_ms(event.end, zone))
            else:
                yield from _event_windows(entry, [*event.exdates, *replaced_times], zone, expander)


def _event_windows(
    entry: _Entry, excluded: list[date], zone: tzinfo, expander: Expander
) -> Iterator[Window]:
    """Yield each of an event's windows once, except for those that begin at an excluded time."""
    first = entry.event.start
    excluded_days = set()
    passed_ms = set()
    zone = _with_time(first).tzinfo or zone
    for when in excluded:
        if isinstance(when, datetime) and isinstance(first, datetime):
            passed_ms.add(to_ms(when, zone))
        else:
            excluded_days.add(_with_time(when).date())

    for start, end in _occurrences(entry, zone, expander):
        window = Window(to_ms(start, zone), to_ms(end, zone))
        if window.from_ms not in passed_ms and _with_time(start).date() not in excluded_days:
            passed_ms.add(window.from_ms)
            yield window


def _occurrences(entry: _Entry, zone: tzinfo, expander: Expander) -> Iterator[tuple[date, date]]:
    """Yield the start and end of an event, of its further dates, and of what its rules match."""
    event = entry.event
    duration = event.duration
    yield event.start, event.end
    for start, end in event.rdates:
        expander.check_budget(entry.line)
        yield start, end or _with_time(start) + duration
    for rule in event.rrules:
        limits_ms = [_last_ms(until, zone) for until in rule.get("UNTIL", [])]
        for start in expander.starts(rule, _with_time(event.start), entry.line):
            if limits_ms and to_ms(start, zone) > min(limits_ms):
                break
            yield start, start + duration


def _last_ms(until: date, zone: tzinfo) -> int:
    """Return the last time that an UNTIL allows. A date allows all of that day."""
    if not isinstance(until, datetime):
        until = datetime.combine(until, time(hour=23, minute=59, second=59))
    return to_ms(until, zone)


def _with_time(when: date) -> datetime:
    return when if isinstance(when, datetime) else datetime.combine(when, time())
