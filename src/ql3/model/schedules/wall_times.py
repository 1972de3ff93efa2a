"""The wall times that the fields of a cron expression match, with no regard to zones.

cronsim says what each field matches. Its own search parses the whole expression every time, and
steps through minutes and hours one by one, which would add a tenth to a large `apply`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache

from cronsim import CronSim, CronSimError

from ql3.model.schedules.cron_syntax import Fields

_DAY_SECONDS = 86_400
_EPOCH = date(1970, 1, 1)

_Clock = tuple[int, ...]
"""An hour, a minute and a second, or the last ones of those."""


def matches(fields: Fields, start: datetime, *, backwards: bool, years: int) -> Iterator[datetime]:
    """Yield the matches strictly after a wall time, or before it, for so many further years."""
    days = _days(fields.day, fields.month, fields.weekday)
    if days is None:
        return
    values = (_hours(fields.hour), _sixtieths(fields.minute), _sixtieths(fields.second))
    step = timedelta(days=-1 if backwards else 1)
    day = start.date()
    passed: _Clock | None = (start.hour, start.minute, start.second)
    while abs(day.year - start.year) <= years:
        if _is_among(day, days):
            for hour, minute, second in _clocks(values, passed, backwards):
                yield datetime(day.year, day.month, day.day, hour, minute, second)
        day += step
        passed = None


def bits(fields: Fields, start: int, length: int) -> int:
    """Return the matches in up to a day from a wall time, which is given in seconds since 1970.

    Bit `n` is `n` seconds after it.
    """
    days = _days(fields.day, fields.month, fields.weekday)
    if days is None:
        return 0
    day_number, second = divmod(start, _DAY_SECONDS)
    of_one_day = _bits_of_a_day(fields.hour, fields.minute, fields.second)
    found = 0
    for days_later in (0, 1):
        if _is_among(_EPOCH + timedelta(days=day_number + days_later), days):
            found |= of_one_day << (days_later * _DAY_SECONDS)
    return (found >> second) & ((1 << length) - 1)


@lru_cache(maxsize=32)
def _bits_of_a_day(hour: str, minute: str, second: str) -> int:
    """Return a bit for each second of a day that these fields match."""
    of_a_minute = sum(1 << value for value in _sixtieths(second))
    of_an_hour = sum(of_a_minute << (60 * value) for value in _sixtieths(minute))
    return sum(of_an_hour << (3600 * value) for value in _hours(hour))


def _is_among(day: date, days: CronSim) -> bool:
    return day.month in days.months and days.match_day(day)


def _clocks(values: tuple[bytes, ...], passed: _Clock | None, backwards: bool) -> Iterator[_Clock]:
    """Yield in order the readings that take one of each field's values, and lie beyond `passed`."""
    if not values:
        if passed is None:
            yield ()
        return
    own = values[0]
    if passed:
        own = (
            own[: bisect_right(own, passed[0])] if backwards else own[bisect_left(own, passed[0]) :]
        )
    for value in reversed(own) if backwards else own:
        rest_passed = passed[1:] if passed and value == passed[0] else None
        for rest in _clocks(values[1:], rest_passed, backwards):
            yield value, *rest


@lru_cache(maxsize=64)
def _days(day: str, month: str, weekday: str) -> CronSim | None:
    """Return what matches these days, or None for a day that no listed month has."""
    try:
        return CronSim(f"0 0 {day} {month} {weekday}", datetime.min)
    except CronSimError:
        return None


@lru_cache(maxsize=256)
def _hours(field: str) -> bytes:
    """Return the hours that a field matches, in order."""
    return bytes(sorted(CronSim(f"0 {field} 1 1 0", datetime.min).hours))


@lru_cache(maxsize=2048)
def _sixtieths(field: str) -> bytes:
    """Return the minutes or the seconds that a field matches, in order."""
    return bytes(sorted(CronSim(f"{field} 0 1 1 0", datetime.min).minutes))
