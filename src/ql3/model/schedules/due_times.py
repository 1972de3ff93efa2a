"""A Task's due times: those of all its Triggers, by the schedules that were in force."""

from collections.abc import Iterator, Sequence

import msgspec

from ql3.model.fields import MAX_INTEGER
from ql3.model.schedules import day_marks
from ql3.model.schedules.day_marks import Marks, Times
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


class DueTimes:
    """All due times of a Task, those at which it was paused, disabled or stale included."""

    def __init__(self, periods: Sequence[Period]) -> None:
        """Join periods. Those that began first reach back to before the Task had a schedule."""
        self.began_ms = min((period.first_ms - 1 for period in periods), default=None)
        """Due times up to here lie before the Task had a schedule. None if it never had one."""
        self.periods = [
            msgspec.structs.replace(period, first_ms=BEGINNING_MS)
            if period.first_ms - 1 == self.began_ms
            else period
            for period in sorted(periods, key=lambda period: period.first_ms)
        ]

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
        """Count the due times of a range, with both ends included, a day at a time."""
        total = 0
        due_ms = self.after(first_ms - 1)
        while due_ms is not None and due_ms < last_ms:
            day_ms = day_marks.day_of(due_ms)
            marks = day_marks.within(self.marks(day_ms), first_ms - day_ms, last_ms - day_ms)
            total += day_marks.count(marks)
            if last_ms < day_ms + DAY:
                return total
            due_ms = self.after(day_ms + DAY - 1)
        return total + 1 if due_ms == last_ms else total

    def marks(self, day_ms: int) -> Marks:
        """Return the due times of one day."""
        return day_marks.union(period.marks(day_ms) for period in self.periods)


class Shared:
    """The times that several calendars all have. A search gives up after five years."""

    def __init__(self, members: Sequence[Times]) -> None:
        self._members = members

    def after(self, ms: int) -> int | None:
        """Return the first shared time strictly later than `ms`."""
        horizon_ms = ms + _SHARED_HORIZON_MS
        while ms < horizon_ms:
            candidates = self._of_all([member.after(ms) for member in self._members])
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
            candidates = self._of_all([member.before(ms) for member in self._members])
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
        return day_marks.intersection(day_marks.of(member, day_ms) for member in self._members)

    @staticmethod
    def _of_all(answers: list[int | None]) -> set[int]:
        """Return the members' nearest times, or none if one of them has run out."""
        return set() if None in answers else {ms for ms in answers if ms is not None}
