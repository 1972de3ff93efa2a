"""Counts a Task's due times by state, in the days, hours or instants of a picture."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from ql3.model.fields import Record
from ql3.model.runs.due_states import DueState, Stretch
from ql3.model.schedules.due_times import END_MS, DueTimes
from ql3.model.spans import Span
from ql3.model.units import HOUR
from ql3.operations.operation import Call
from ql3.operations.runs import visible_times
from ql3.store import blackouts, definitions, due_counts, due_states, due_times

WORST_FIRST: tuple[DueState, ...] = (
    "failed",
    "missed",
    "pending",
    "repaired",
    "left_out",
    "succeeded",
    "unknown",
    "future",
    "before",
)
_PARTLY_SHOWN: tuple[DueState, ...] = ("before", "future")


class Cell(Record, kw_only=True):
    """A day, an hour or one due time. Both ends are included."""

    first_ms: int
    last_ms: int
    counts: dict[DueState, int] = {}
    """How many of its due times are in each state, the worst first."""
    state: DueState | None = None
    """The worst state, or null if it has no due times."""
    blackout: bool = False
    """Whether a Blackout covers any part of it."""
    run_id: int | None = None
    """For one due time: the Run that succeeded, or else the latest."""


class Tally:
    """Counts the due times of one Task that the caller is shown."""

    def __init__(self, call: Call, task_id: str, *, most_read: int) -> None:
        """Prepare to count. Beyond `most_read` past due times, the database counts their Runs."""
        self._most_read = most_read
        self._call = call
        self._key = call.key(task_id)
        times = due_times.of_tasks(call.db, call.schemas, [self._key])
        self._ledger = due_states.Ledgers(call.db, times, call.now_ms).of(self._key)
        self._counts = due_counts.DueCounts(call.db, times, self._key, call.now_ms)
        self.times = times[self._key]
        self._shown = visible_times.of(call, self._past_and_firing_times())

    def _past_and_firing_times(self) -> DueTimes:
        """Return the past due times, and the coming ones of the Triggers that fire."""
        triggers = definitions.triggers_of_task(self._call.db, self._key)
        firing = {trigger.head.trigger_id for trigger in triggers if trigger.head.state == "active"}
        periods = []
        for period in self.times.periods:
            until_ms = END_MS if period.trigger_id in firing else self._call.now_ms
            periods.append(replace(period, last_ms=min(period.last_ms, until_ms)))
        return self.times.with_periods(periods)

    def shown_times(self, span: Span) -> Iterator[int]:
        """Yield the due times of a span that the caller is shown."""
        first_ms = span.first_ms
        if not visible_times.sees_schedule(self._call):
            began_ms = self.times.began_ms or 0
            for stretch in self._ledger.stretches(first_ms, min(span.last_ms, began_ms)):
                if stretch.state not in _PARTLY_SHOWN:
                    yield from self.times.between(stretch.first_ms, stretch.last_ms)
            first_ms = max(first_ms, began_ms + 1)
        yield from self._shown.between(first_ms, span.last_ms)

    def cells(self, spans: Sequence[Span]) -> list[Cell]:
        """Return a cell for each span. The spans come in order."""
        if not spans:
            return []
        call = self._call
        first_ms = spans[0].first_ms
        last_ms = spans[-1].last_ms
        cells = [Cell(first_ms=span.first_ms, last_ms=span.last_ms) for span in spans]
        read_from_ms = self._read_from_ms(first_ms, last_ms)
        for cell in cells:
            if cell.first_ms < read_from_ms:
                self._add_crowded(cell, min(cell.last_ms, read_from_ms - 1))
        for stretch in self._ledger.stretches(read_from_ms, last_ms):
            self._add(stretch, cells)
        cover = blackouts.covering(call.db, self._key, first_ms, last_ms)
        for cell in cells:
            cell.counts = total([cell])
            cell.state = next(iter(cell.counts), None)
            window = cover.window_from(cell.first_ms)
            cell.blackout = window is not None and window.from_ms <= cell.last_ms
        return cells

    def _read_from_ms(self, first_ms: int, last_ms: int) -> int:
        """Return the time from which a range is read Run by Run."""
        past_ms = min(last_ms, self._call.now_ms)
        return past_ms + 1 if self.times.count(first_ms, past_ms) > self._most_read else first_ms

    def _add_crowded(self, cell: Cell, last_ms: int) -> None:
        """Have the database count a cell's due times up to `last_ms`."""
        counts = self._counts.by_state(cell.first_ms, last_ms)
        if not visible_times.sees_schedule(self._call):
            del counts["before"]
        cell.counts = dict(counts)

    def _add(self, stretch: Stretch, cells: list[Cell]) -> None:
        """Share a stretch's due times out among the cells that it touches."""
        position = bisect_left(cells, stretch.first_ms, key=attrgetter("last_ms"))
        for cell in cells[position:]:
            if cell.first_ms > stretch.last_ms:
                return
            count = self._count(stretch, cell)
            cell.counts[stretch.state] = cell.counts.get(stretch.state, 0) + count

    def _count(self, stretch: Stretch, cell: Cell) -> int:
        """Count the shown due times of a stretch that lie in a cell."""
        first_ms = max(cell.first_ms, stretch.first_ms)
        last_ms = min(cell.last_ms, stretch.last_ms)
        if stretch.state in _PARTLY_SHOWN:
            return self._shown.count(first_ms, last_ms)
        is_inside = (first_ms, last_ms) == (stretch.first_ms, stretch.last_ms)
        return stretch.count if is_inside else self.times.count(first_ms, last_ms)


def hours_of(span: Span) -> list[Span]:
    """Cut a span into hours. The last is shorter on a day that the clocks move by half an hour."""
    return [
        Span(first_ms=first_ms, last_ms=min(first_ms + HOUR - 1, span.last_ms))
        for first_ms in range(span.first_ms, span.last_ms, HOUR)
    ]


def total(cells: Sequence[Cell]) -> dict[DueState, int]:
    """Return the sums of the cells' counts, the worst state first."""
    sums = {state: sum(cell.counts.get(state, 0) for cell in cells) for state in WORST_FIRST}
    return {state: count for state, count in sums.items() if count}
