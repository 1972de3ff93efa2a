"""Durations, sizes and times as people type and read them."""

import re
from bisect import bisect_left
from datetime import datetime, time, timedelta, tzinfo

from ql3.model.errors import Invalid

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY

_DURATION_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_DURATION_PART = r"([0-9]{1,12}(?:\.[0-9]{1,6})?) *(ms|d|h|m|s) *"

DURATION_PATTERN = r"^ *([0-9.]+ *|([0-9.]+ *([mM][sS]|[dhmsDHMS]) *)+)$"
SIZE_PATTERN = r"^ *[0-9]+ *([kmgKMG][iI]?)?[bB]? *$"
"""What `parse_duration` and `parse_size` take, roughly, in the syntax of JSON Schema."""

_KIB = 1024
_MIB = 1024 * _KIB
_GIB = 1024 * _MIB
_SIZE_UNITS = {None: 1, "k": _KIB, "m": _MIB, "g": _GIB}
_SIZE = r"(?P<count>[0-9]{1,15}) *(?:(?P<unit>[kmg])i?)?b?"

_TIME_OF_DAY = r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))?"
_FIRST_YEAR = 1970
_LAST_YEAR = 9000


def parse_duration(text: str) -> int:
    """Return the milliseconds in `90s` or `1h30m`. A bare number is seconds, as for timeout(1)."""
    text = text.strip().lower()
    if re.fullmatch(r"[0-9.]+", text):
        text += "s"
    if not re.fullmatch(f"(?:{_DURATION_PART}){{1,5}}", text):
        raise Invalid("not a duration; write it like 45s, 10m, 1h30m or 7d")
    parts = re.findall(_DURATION_PART, text)
    return sum(round(float(count) * _DURATION_UNITS[unit]) for count, unit in parts)


def format_duration(ms: int, parts: int = len(_DURATION_UNITS)) -> str:
    """Return a duration as text: exactly, or only in its leading `parts` units."""
    words: list[str] = []
    for unit, length in _DURATION_UNITS.items():
        count, ms = divmod(ms, length)
        if count:
            words.append(f"{count}{unit}")
        elif words:
            words.append("")  # An empty unit counts too, so that 1d and 5s reads "1d".
    return "".join(words[:parts]) or "0s"


def parse_size(text: str) -> int:
    """Return the bytes in `512K` or `4MiB`. Every unit is a power of 1024."""
    match = re.fullmatch(_SIZE, text.strip().lower())
    if not match:
        raise Invalid("not a size; write it like 512K, 4M or 1G")
    return int(match["count"]) * _SIZE_UNITS[match["unit"]]


def format_size(size: int) -> str:
    """Return a number of bytes in the largest unit that it fills."""
    for unit, length in (("GiB", _GIB), ("MiB", _MIB), ("KiB", _KIB)):
        if size >= length:
            return f"{size / length:.1f} {unit}"
    return f"{size} B"


def format_exact_size(size: int) -> str:
    """Return a size in the largest unit that states it exactly."""
    for unit, factor in (("G", _GIB), ("M", _MIB), ("K", _KIB)):
        if size % factor == 0:
            return f"{size // factor}{unit}"
    return str(size)


def parse_time(text: str, now_ms: int, zone: tzinfo) -> int:
    """Read an ISO 8601 time, the last time that the clock showed `03:00`, or `2h ago`.

    A time that the clock skipped means the end of the skipped hour, when a schedule for it fires.
    """
    text = text.strip()
    try:
        if text.endswith("ago"):
            return max(0, now_ms - parse_duration(text.removesuffix("ago")))
        if (time_of_day := parse_time_of_day(text)) is not None:
            return _last_occurrence(time_of_day, now_ms, zone)
        return min(_instants(datetime.fromisoformat(text), zone))
    except (ValueError, Invalid):
        raise Invalid("not a time; write it like 03:00, '2027-01-31 03:00' or '2h ago'") from None


def parse_time_of_day(text: str) -> time | None:
    """Read `3:00` or `03:00:30`. Return None for another shape; raise ValueError for `25:00`."""
    match = re.fullmatch(_TIME_OF_DAY, text)
    if not match:
        return None
    return time(
        hour=int(match["hour"]), minute=int(match["minute"]), second=int(match["second"] or 0)
    )


def _last_occurrence(time_of_day: time, now_ms: int, zone: tzinfo) -> int:
    """Return when the clock last showed this time: today, or else yesterday."""
    today = moment(now_ms, zone).date()
    days = (today, today - timedelta(days=1))  # A day may have 23 or 25 hours.
    instants = [ms for day in days for ms in _instants(datetime.combine(day, time_of_day), zone)]
    return max(ms for ms in instants if ms <= now_ms)


def _instants(when: datetime, zone: tzinfo) -> set[int]:
    """Return the instants at which the clock shows a time, or the one at which it jumps over it."""
    first_ms = timestamp(when, zone)
    second_ms = timestamp(when.replace(fold=1), zone)
    if first_ms <= second_ms:
        return {first_ms, second_ms}
    # In a skipped hour, the two folds give an instant after the jump and one before it.
    new_offset = moment(first_ms, zone).utcoffset()
    around = range(second_ms, first_ms + 1)
    jump = bisect_left(around, True, key=lambda ms: moment(ms, zone).utcoffset() == new_offset)
    return {around[jump]}


def timestamp(when: datetime, zone: tzinfo) -> int:
    """Return a time in milliseconds. `zone` applies if the time names none."""
    if not _FIRST_YEAR <= when.year <= _LAST_YEAR:
        raise ValueError(when)
    zoned = when.replace(tzinfo=when.tzinfo or zone)
    return max(0, int(zoned.timestamp() * SECOND))


def moment(ms: int, zone: tzinfo) -> datetime:
    """Return what a clock in the zone shows at this time, to the second."""
    return datetime.fromtimestamp(ms // SECOND, zone)


def format_time(ms: int, zone: tzinfo) -> str:
    """Return a time as text, with the zone's abbreviation."""
    return moment(ms, zone).strftime("%Y-%m-%d %H:%M:%S %Z")
