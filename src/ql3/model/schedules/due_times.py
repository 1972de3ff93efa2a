"""A Task's due times: those of all its Triggers, by the schedules that were in force."""

from collections.abc import Iterable, Iterator, Sequence, Set
from copy import copy
from functools import lru_cache
from typing import NamedTuple

import msgspec

from ql3.model.fields import MAX_INTEGER
from ql3.model.schedules import day_marks
from ql3.model.schedules.cron_calendar import Cron
from ql3.model.schedules.day_marks import Marks, Times
from ql3.model.schedules.kinds.interval import Interval
from ql3.model.schedules.schedule import Misfire
from ql3.model.units import DAY, YEAR

BEGINNING_MS = 0
END_MS = MAX_INTEGER

_SHARED_HORIZON_MS = 5 * YEAR
"""How far a search for a shared time goes. It reaches the next leap day."""


class Period(msgspec.Struct, kw_only=True):
    """The times for which a Trigger had one schedule, with both ends included."""

    trigger_id: str
    first_ms: int
    last_ms: int
    times: Times
    misfire: Misfire = "skip"
    upstream_task_ids: tuple[str, ...] = ()
    """For a follower, the Tasks whose due times it has."""

    def after(self, ms: int) -> int | None:
        """Return its first due time strictly later than `ms`."""
        if ms >= self.last_ms:
            return None
        due_ms = self.times.after(max(ms, self.first_ms - 1))
        return due_ms if due_ms is not None and due_ms <= self.last_ms else None

    def before(self, ms: int) -> int | None:
        """Return its last due time strictly earlier than `ms`."""
        if ms <= self.first_ms:
            return None
        due_ms = self.times.before(min(ms, self.last_ms + 1))
        return due_ms if due_ms is not None and due_ms >= self.first_ms else None

    def marks(self, day_ms: int) -> Marks:
        """Return its due times on one day."""
        if day_ms > self.last_ms or day_ms + DAY <= self.first_ms:
            return {}
        marks = day_marks.of(self.times, day_ms)
        return day_marks.within(marks, self.first_ms - day_ms, self.last_ms - day_ms)


class Unreadable(NamedTuple):
    """The times for which a Trigger had a schedule that is damaged or unsupported."""

    first_ms: int
    last_ms: int


class DueTimes:
    """All due times of a Task, those at which it was paused, disabled or stale included."""

    def __init__(
        self, periods: Sequence[Period], unreadable: Set[Unreadable] = frozenset()
    ) -> None:
        """Join periods. Those that began first reach back to before the Task had a schedule."""
        self.began_ms = min((period.first_ms - 1 for period in periods), default=None)
        """Due times up to here lie before the Task had a schedule. None if it never had one."""
        self.periods = [
            msgspec.structs.replace(period, first_ms=BEGINNING_MS)
            if period.first_ms - 1 == self.began_ms
            else period
            for period in sorted(periods, key=lambda period: period.first_ms)
        ]
        self.unreadable = unreadable
        """Where it may have further due times, by its own Triggers or by those that it follows."""

    def with_periods(self, periods: Iterable[Period]) -> "DueTimes":
        """Return a copy with its periods cut down to these, none of which reaches back further."""
        narrowed = copy(self)
        narrowed.periods = list(periods)
        return narrowed

    def are_known(self, first_ms: int, last_ms: int) -> bool:
        """Tell whether every schedule of a range could be read, so that no due time is missing."""
        return not any(
            span.first_ms <= last_ms and first_ms <= span.last_ms for span in self.unreadable
        )

    def after(self, ms: int) -> int | None:
        """Return the first due time strictly later than `ms`."""
        first_ms = None
        for period in self.periods:
            if first_ms is not None and period.first_ms >= first_ms:
                break
            due_ms = period.after(ms)
            if due_ms is not None and (first_ms is None or due_ms < first_ms):
                first_ms = due_ms
        return first_ms

    def before(self, ms: int) -> int | None:
        """Return the last due time strictly earlier than `ms`."""
        last_ms = None
        for period in reversed(self.periods):
            if last_ms is not None and period.last_ms <= last_ms:
                continue
            due_ms = period.before(ms)
            if due_ms is not None and (last_ms is None or due_ms > last_ms):
                last_ms = due_ms
        return last_ms

    def includes(self, ms: int) -> bool:
        """Tell whether a time is a due time."""
        return self.after(ms - 1) == ms

    def between(self, first_ms: int, last_ms: int) -> Iterator[int]:
        """Yield the due times of a range, with both ends included."""
        due_ms = self.after(first_ms - 1)
        while due_ms is not None and due_ms <= last_ms:
            yield due_ms
            due_ms = self.after(due_ms)

    def count(self, first_ms: int, last_ms: int) -> int:
        """Count the due times of a range, with both ends included, without walking them."""
        periods = [
            period
            for period in self.periods
            if period.first_ms <= last_ms and first_ms <= period.last_ms
        ]
        if len(periods) != 1:
            return _count(self, first_ms, last_ms)
        (period,) = periods
        first_ms = max(first_ms, period.first_ms)
        last_ms = min(last_ms, period.last_ms)
        if isinstance(period.times, Cron):
            return _count_cron(period.times, first_ms, last_ms)
        return _count(period.times, first_ms, last_ms)

    def marks(self, day_ms: int) -> Marks:
        """Return the due times of one day."""
        return day_marks.union(period.marks(day_ms) for period in self.periods)


def _count(times: Times, first_ms: int, last_ms: int) -> int:
    """Count the times of a range: by division for an interval, and else a day at a time."""
    if isinstance(times, Interval):
        return len(range(times.after(first_ms - 1), last_ms + 1, times.every_ms))
    total = 0
    due_ms = times.after(first_ms - 1)
    while due_ms is not None and due_ms < last_ms:
        day_ms = day_marks.day_of(due_ms)
        marks = day_marks.of(times, day_ms)
        total += day_marks.count(day_marks.within(marks, first_ms - day_ms, last_ms - day_ms))
        if last_ms < day_ms + DAY:
            return total
        due_ms = times.after(day_ms + DAY - 1)
    return total + 1 if due_ms == last_ms else total


@lru_cache(maxsize=256)
def _count_cron(cron: Cron, first_ms: int, last_ms: int) -> int:
    """Count once for all the Tasks that have the same expression and zone."""
    return _count(cron, first_ms, last_ms)


class Shared:
    """The times that several calendars all have. A search gives up after five years."""

    def __init__(self, members: Sequence[Times]) -> None:
        self.members = members

    def after(self, ms: int) -> int | None:
        """Return the first shared time strictly later than `ms`."""
        horizon_ms = ms + _SHARED_HORIZON_MS
        while ms < horizon_ms:
            candidates = self._of_all([member.after(ms) for member in self.members])
            if not candidates:
                return None
            if len(candidates) == 1:
                return candidates.pop()
            day_ms = day_marks.day_of(max(candidates))
            marks = day_marks.within(self.marks(day_ms), ms + 1 - day_ms, DAY)
            if found := day_marks.ends(marks):
                return day_ms + min(found)
            ms = day_ms + DAY - 1
        return None

    def before(self, ms: int) -> int | None:
        """Return the last shared time strictly earlier than `ms`."""
        horizon_ms = ms - _SHARED_HORIZON_MS
        while ms > horizon_ms:
            candidates = self._of_all([member.before(ms) for member in self.members])
            if not candidates:
                return None
            if len(candidates) == 1:
                return candidates.pop()
            day_ms = day_marks.day_of(min(candidates))
            marks = day_marks.within(self.marks(day_ms), 0, ms - 1 - day_ms)
            if found := day_marks.ends(marks):
                return day_ms + max(found)
            ms = day_ms
        return None

    def marks(self, day_ms: int) -> Marks:
        """Return the shared times of one day."""
        return day_marks.intersection(day_marks.of(member, day_ms) for member in self.members)

    @staticmethod
    def _of_all(answers: list[int | None]) -> set[int]:
        """Return the members' nearest times, or none if one of them has run out."""
        return set() if None in answers else {ms for ms in answers if ms is not None}


def shared(members: Sequence[DueTimes]) -> Times:
    """Return the due times that several Tasks share.

    Tasks that only pass on the times of others are seen through, so that a long or branching chain
    costs no more than the schedules at its top.
    """
    sources: dict[int, Times] = {}
    for member in members:
        times = _source(member)
        for source in times.members if isinstance(times, Shared) else [times]:
            sources[id(source)] = source
    distinct = list(sources.values())
    return distinct[0] if len(distinct) == 1 else Shared(distinct)


def _source(times: DueTimes) -> Times:
    """Return the one calendar that a Task has always had, or else its due times as they are."""
    first, *others = times.periods
    return first.times if not others and first.last_ms == END_MS else times
