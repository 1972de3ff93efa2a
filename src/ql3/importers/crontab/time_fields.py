"""Works out when a cron daemon fires five time fields, and says that in ql3's own syntax."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from random import Random
from typing import NamedTuple

from cronsim import CronSim

from ql3.importers.crontab.dialects import Dialect
from ql3.importers.schedules import as_ranges
from ql3.model.errors import Invalid
from ql3.model.schedules import cron_syntax
from ql3.model.schedules.cron_syntax import DAY, WEEKDAY, Field

NEVER = ""
"""Stands for the expression of fields that match no time."""

_SECOND, _MINUTE, _HOUR, _, _MONTH, _ = cron_syntax.FIELDS
_FIELDS = (_MINUTE, _HOUR, DAY, _MONTH, WEEKDAY)
_DAYS_IN_WEEK = 7
_ALL_DAYS = frozenset(range(DAY.low, DAY.high + 1))
_ALL_WEEKDAYS = frozenset(range(_DAYS_IN_WEEK))

_VALUE = r"(?:[0-9]{1,9}|[A-Z]{3})"
_STEP = r"(?:/(?P<step>0*[1-9][0-9]{0,8}))?"
_RANGE = re.compile(rf"(?:\*|(?P<first>{_VALUE})(?:-(?P<last>{_VALUE}))?){_STEP}")
_RANDOM_RANGES = {
    "~": re.compile(rf"(?P<first>{_VALUE})?~(?P<last>{_VALUE})?{_STEP}"),
    "?": re.compile(rf"\?(?:(?P<first>{_VALUE})-(?P<last>{_VALUE}))?{_STEP}"),
}

Values = frozenset[int]


class _RefusedError(Exception):
    """The dialect does not have this syntax."""


class _Days(NamedTuple):
    """The days that a job fires on. Equal choices of days are equal here."""

    days: Values
    weekdays: Values
    either: bool
    """Whether one of the two suffices."""

    @classmethod
    def of(cls, days: Values, weekdays: Values, *, either: bool) -> "_Days":
        if not either:
            return cls(days, weekdays, either=False)
        if days == _ALL_DAYS or weekdays == _ALL_WEEKDAYS:
            return cls(_ALL_DAYS, _ALL_WEEKDAYS, either=False)
        if days and not weekdays:
            return cls(days, _ALL_WEEKDAYS, either=False)
        if not days:
            return cls(_ALL_DAYS, weekdays, either=False)
        return cls(days, weekdays, either=True)


def is_random(fields: list[str]) -> bool:
    """Return whether some dialect would pick a value for one of the fields."""
    return any(sign in field for field in fields for sign in _RANDOM_RANGES)


def expression(fields: list[str], dialect: Dialect, seed: str) -> str | None:
    """Return the expression that fires when a dialect's would, or None if it refuses the fields.

    A field stays as it was typed if ql3 reads it alike. `seed` fixes the random values.
    """
    minute, hour, day, month, weekday = fields
    try:
        day, weekday = _day_fields(day, weekday, dialect, seed)
        minute = _field(_MINUTE, minute, dialect, seed)
        hour = _field(_HOUR, hour, dialect, seed)
        month = _field(_MONTH, month, dialect, seed)
    except _RefusedError:
        return None
    written = (minute, hour, day, month, weekday)
    return NEVER if NEVER in written else " ".join(written)


@lru_cache(maxsize=8192)
def _field(field: Field, text: str, dialect: Dialect, seed: str) -> str:
    return _written(field, text, _values(field, text, dialect, seed))


@lru_cache(maxsize=4096)
def _day_fields(day: str, weekday: str, dialect: Dialect, seed: str) -> tuple[str, str]:
    """Return the day and the weekday field, which only have a meaning together."""
    has_star = day.startswith("*") or weekday.startswith("*")
    days = _values(DAY, day, dialect, seed)
    weekdays = _values(WEEKDAY, weekday, dialect, seed)
    if dialect.day_is_open == "with_star":
        either = not has_star
    else:
        either = len(days) <= DAY.high - dialect.first_day and weekdays != _ALL_WEEKDAYS
    meant = _Days.of(days & _ALL_DAYS, weekdays, either=either)

    own_days, own_weekdays = _own_values(DAY, day), _own_values(WEEKDAY, weekday)
    is_own_syntax = own_days and own_weekdays and "?" not in day + weekday
    if is_own_syntax and meant == _Days.of(own_days, own_weekdays, either=not has_star):
        return day, weekday
    if meant.either:
        # A star would make ql3 ask for both.
        return as_ranges(meant.days), as_ranges(meant.weekdays)
    day = "*" if meant.days == _ALL_DAYS else _written(DAY, day, meant.days)
    weekday = "*" if meant.weekdays == _ALL_WEEKDAYS else _written(WEEKDAY, weekday, meant.weekdays)
    if day and weekday and not (day.startswith("*") or weekday.startswith("*")):
        raise _RefusedError  # Without a star, no expression asks for both.
    return day, weekday


def _written(field: Field, text: str, values: Values) -> str:
    return text if values and values == _own_values(field, text) else as_ranges(values)


@lru_cache(maxsize=2048)
def _own_values(field: Field, text: str) -> Values:
    """Return what a field matches in a Trigger. It is empty if no Trigger takes it."""
    try:
        parsed = cron_syntax.parse(" ".join(text if each is field else "*" for each in _FIELDS))
    except Invalid:
        return frozenset()
    own = CronSim(" ".join(parsed.fields), datetime.fromtimestamp(0, UTC))
    matched = (own.minutes, own.hours, own.days, own.months, own.weekdays)[_FIELDS.index(field)]
    return _with_one_sunday(field, {value for value in matched if isinstance(value, int)})


def _values(field: Field, text: str, dialect: Dialect, seed: str) -> Values:
    """Return what a field matches under a dialect."""
    values: set[int] = set()
    for item in text.upper().split(","):
        if match := _RANGE.fullmatch(item):
            values.update(_range(field, match, dialect))
        elif dialect.random_sign and (match := _RANDOM_RANGES[dialect.random_sign].fullmatch(item)):
            values.update(_random_range(field, match, dialect, Random(f"{seed} {field.name}")))
        else:
            raise _RefusedError
    return _with_one_sunday(field, values)


def _with_one_sunday(field: Field, values: set[int]) -> Values:
    return frozenset({day % _DAYS_IN_WEEK for day in values} if field is WEEKDAY else values)


def _range(field: Field, item: re.Match[str], dialect: Dialect) -> list[int]:
    """Return the values of `*`, `5` or `1-5`, each with or without a step."""
    low, high = _bounds(field, dialect)
    first, last = _ends(field, item, dialect)
    step = int(item["step"] or 1)
    if item["first"] and not item["last"]:
        if item["step"] and dialect.step_after_number == "refused":
            raise _RefusedError
        if not item["step"] or dialect.step_after_number == "ignored":
            return [first]
    if item["step"] and step > last - low and not dialect.has_wide_steps:
        raise _RefusedError

    if first > last == 0 and dialect.zero_ends_range and not item["step"]:
        last = _DAYS_IN_WEEK
    if first > last and dialect.backward_range == "refused":
        raise _RefusedError
    if first > last and dialect.backward_range == "wraps":
        return [*range(first, high + 1), *range(low, last + 1)][::step]
    return list(range(first, last + 1, step))


def _random_range(field: Field, item: re.Match[str], dialect: Dialect, dice: Random) -> list[int]:
    """Return one value of a range, or with a step, every so many from a random start."""
    first, last = _ends(field, item, dialect)
    if first > last or (item["step"] and not dialect.has_random_steps):
        raise _RefusedError
    step = int(item["step"] or last - first + 1)
    # Only `random` gives the same numbers in every release of Python.
    start = first + int(dice.random() * min(step, last - first + 1))
    return list(range(start, last + 1, step))


def _bounds(field: Field, dialect: Dialect) -> tuple[int, int]:
    low = dialect.first_day if field is DAY else field.low
    high = dialect.last_weekday if field is WEEKDAY else field.high
    return low, high


def _ends(field: Field, item: re.Match[str], dialect: Dialect) -> tuple[int, int]:
    """Return the two ends of a range. One that is left out is the field's own."""
    low, high = _bounds(field, dialect)
    try:
        first = field._replace(low=low, high=high).number(item["first"] or str(low))
        last = field._replace(low=low, high=high).number(item["last"] or str(high))
    except Invalid:
        raise _RefusedError from None
    return first, last
