"""A day's due times as the bits of integers, so that they are joined and counted without a walk."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Protocol, runtime_checkable

from ql3.model.schedules.cron_calendar import Cron
from ql3.model.schedules.kinds.interval import Interval
from ql3.model.units import DAY, SECOND

Marks = dict[int, int]
"""Bit `n` under the key `k` is the time `n` seconds and `k` milliseconds into a day of UTC."""

_DAY_SECONDS = DAY // SECOND


class Times(Protocol):
    """Times in order, in milliseconds. Every calendar is such."""

    def after(self, ms: int) -> int | None:
        """Return the first time strictly later than `ms`."""

    def before(self, ms: int) -> int | None:
        """Return the last time strictly earlier than `ms`."""


@runtime_checkable
class _Combined(Protocol):
    """Times that are made of others, and so combine the marks of those."""

    def marks(self, day_ms: int) -> Marks: ...


def day_of(ms: int) -> int:
    """Return the start of the day of UTC that holds a time."""
    return ms - ms % DAY


def of(times: Times, day_ms: int) -> Marks:
    """Return the marks of the day that starts at `day_ms`."""
    if isinstance(times, Cron):
        return {0: times.firing_bits(day_ms // SECOND, _DAY_SECONDS)}
    if isinstance(times, Interval):
        second, offset_ms = divmod(times.after(day_ms - 1) - day_ms, SECOND)
        if second >= _DAY_SECONDS:
            return {}
        bits = _every(times.every_ms // SECOND) << second
        return {offset_ms: bits & _lowest(_DAY_SECONDS)}
    if isinstance(times, _Combined):
        return times.marks(day_ms)
    return _walked(times, day_ms)


def union(several: Iterable[Marks]) -> Marks:
    """Return the times that any of several have."""
    joined: Marks = {}
    for marks in several:
        for offset_ms, bits in marks.items():
            joined[offset_ms] = joined.get(offset_ms, 0) | bits
    return joined


def intersection(several: Iterable[Marks]) -> Marks:
    """Return the times that all of several have."""
    shared, *others = several
    for marks in others:
        shared = {offset_ms: bits & marks.get(offset_ms, 0) for offset_ms, bits in shared.items()}
    return shared


def within(marks: Marks, first_ms: int, last_ms: int) -> Marks:
    """Return the times between two, which count from the start of the day and are included."""
    if first_ms <= 0 and last_ms >= DAY:
        return marks
    kept = {}
    for offset_ms, bits in marks.items():
        too_early = _lowest((first_ms - 1 - offset_ms) // SECOND + 1)
        early_enough = _lowest((last_ms - offset_ms) // SECOND + 1)
        kept[offset_ms] = bits & early_enough & ~too_early
    return kept


def count(marks: Marks) -> int:
    """Return the number of times."""
    return sum(bits.bit_count() for bits in marks.values())


def ends(marks: Marks) -> list[int]:
    """Return a few of the times, from the start of the day, with the first and last among them."""
    found = []
    for offset_ms, bits in marks.items():
        if bits:
            lowest_bit = bits & -bits
            found.append((lowest_bit.bit_length() - 1) * SECOND + offset_ms)
            found.append((bits.bit_length() - 1) * SECOND + offset_ms)
    return found


def _lowest(seconds: int) -> int:
    """Return the bits of a day's first seconds."""
    return (1 << max(0, min(seconds, _DAY_SECONDS))) - 1


@lru_cache(maxsize=16)
def _every(seconds: int) -> int:
    """Return the bits of the multiples of an interval, for a day at least."""
    bits = 1
    while seconds < _DAY_SECONDS:
        bits |= bits << seconds
        seconds *= 2
    return bits


def _walked(times: Times, day_ms: int) -> Marks:
    marks: Marks = {}
    at_ms = times.after(day_ms - 1)
    while at_ms is not None and at_ms < day_ms + DAY:
        second, offset_ms = divmod(at_ms - day_ms, SECOND)
        marks[offset_ms] = marks.get(offset_ms, 0) | 1 << second
        at_ms = times.after(at_ms)
    return marks
