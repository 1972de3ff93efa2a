"""Expands iCalendar's rules of recurrence in bounded time.

dateutil cannot be told where to stop a search: it goes on until a date matches, or to the year
9999. So rules are expanded as close to that year as the calendar repeats itself.
"""

import time
from collections.abc import Iterator
from datetime import MAXYEAR, datetime

import icalendar
from dateutil.rrule import rrulestr

from ql3.model.errors import Invalid

BUDGET_SECONDS = 2
"""The processor time for all events of a file. It is checked between two searches."""

_CYCLE_YEARS = 400
"""After this long, dates fall on the same weekdays again."""
_EARLIEST_YEAR = 1600
"""Outlook begins its rules in 1601, and Apple its birthdays in 1604."""
_FREQUENCIES = ("DAILY", "WEEKLY", "MONTHLY", "YEARLY")
_MOST_TIMES_A_DAY = 24
_MOST_VALUES = 100
_MOST_POSITIONS = 6


class Expander:
    """Expands the rules of one file, up to a year, within one budget."""

    def __init__(self, last_year: int) -> None:
        self._last_year = last_year
        self._shift_years = (MAXYEAR - last_year) // _CYCLE_YEARS * _CYCLE_YEARS
        self._deadline = time.thread_time() + BUDGET_SECONDS

    def starts(self, rule: icalendar.vRecur, first: datetime, line: int) -> Iterator[datetime]:
        """Yield the wall times that a rule matches, in the zone of `first`. UNTIL is ignored."""
        _check(rule, first, line)
        if first.year > self._last_year:
            return
        endless = icalendar.vRecur({part: rule[part] for part in rule if part != "UNTIL"})
        shifted = first.replace(year=first.year + self._shift_years, tzinfo=None)
        text = endless.to_ical().decode()  # type: ignore[no-untyped-call]
        self.check_budget(line)
        for match in rrulestr(text, dtstart=shifted):
            year = match.year - self._shift_years
            if year > self._last_year:
                return
            self.check_budget(line)
            yield match.replace(year=year, tzinfo=first.tzinfo)

    def check_budget(self, line: int) -> None:
        """Refuse the file if its time is used up."""
        if time.thread_time() > self._deadline:
            raise Invalid(
                "line {line}: the events up to here take over {seconds} seconds to work out; "
                "remove rules that match no date, or split the file",
                line=line,
                seconds=BUDGET_SECONDS,
            )


def _check(rule: icalendar.vRecur, first: datetime, line: int) -> None:
    """Refuse a rule for which a single search could take long."""
    if any(interval < 1 for interval in rule.get("INTERVAL", [])):
        raise ValueError("INTERVAL")  # dateutil would repeat it without end.
    times_a_day = 1
    for part in ("BYHOUR", "BYMINUTE", "BYSECOND"):
        times_a_day *= len(rule.get(part, [0]))
    is_daily_at_most = all(frequency in _FREQUENCIES for frequency in rule.get("FREQ", []))
    if not is_daily_at_most or times_a_day > _MOST_TIMES_A_DAY:
        raise Invalid("line {line}: this event recurs too often; use --cron for it", line=line)
    value_count = sum(len(values) for values in rule.values())
    has_too_many = value_count > _MOST_VALUES or len(rule.get("BYSETPOS", [])) > _MOST_POSITIONS
    if has_too_many or first.year < _EARLIEST_YEAR:
        raise Invalid(
            "line {line}: a rule takes at most {values} values and {positions} of BYSETPOS, and "
            "begins in {year} or later",
            line=line,
            values=_MOST_VALUES,
            positions=_MOST_POSITIONS,
            year=_EARLIEST_YEAR,
        )
