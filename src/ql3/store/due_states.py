"""Says what became of each of a Task's due times, in stretches.

The work grows with the Runs, Skips and revisions in a range, and not with its due times.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from ql3.model.fields import PAGE
from ql3.model.runs.due_states import (
    GAP_STATES,
    SUCCESS_STATES,
    DueRun,
    Standing,
    Stretch,
    merged,
    standing_by_runs,
    standing_by_skip,
    streaks,
)
from ql3.model.runs.run import Skip
from ql3.model.schedules.due_times import END_MS, DueTimes, Period
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.heads import PARKED, TriggerHead
from ql3.model.units import MINUTE
from ql3.store import definitions, due_runs, due_times, retention, waiting_events
from ql3.store.database import Database, Key
from ql3.store.stops import Stops

DEFAULT_GRACE_MS = MINUTE

_DEEPEST_CAUSE = 40
"""How many links up a chain a cause is sought. Each takes several frames of the stack."""

_LONG_STREAK = 4
"""Fewer Runs are looked at sooner than their due times are counted."""

_PRECEDENCE = ("future", "pending", "missed", "unknown", "left_out", "before")
"""Which state counts, where several Triggers have the same due time."""


class _Answer(NamedTuple):
    """How one Trigger's due times without a Run stand, up to a time that is included."""

    standing: Standing
    last_ms: int

    def until(self, last_ms: int) -> "_Answer":
        return _Answer(self.standing, min(self.last_ms, last_ms))


def stretches(
    db: Database, schemas: Schemas, task_key: Key, first_ms: int, last_ms: int, now_ms: int
) -> Iterator[Stretch]:
    """Yield the stretches of a Task's due times in a range, oldest first."""
    times = due_times.of_tasks(db, schemas, [task_key])
    return Ledgers(db, times, now_ms).of(task_key).stretches(first_ms, last_ms)


class Ledgers:
    """The ledgers of some Tasks and of those that they follow, as of one transaction."""

    def __init__(
        self,
        db: Database,
        times: dict[Key, DueTimes],
        now_ms: int,
        grace_ms: int = DEFAULT_GRACE_MS,
        ledger_type: "type[Ledger] | None" = None,
    ) -> None:
        self.db = db
        self.now_ms = now_ms
        self.grace_ms = grace_ms
        """How late the daemon may come to a due time, and still admit it."""
        self.depth = 0
        """How many links up a chain the question in hand has gone."""
        ledger_type = ledger_type or Ledger
        self._ledgers = {key: ledger_type(self, key, of_task) for key, of_task in times.items()}

    def of(self, task_key: Key) -> "Ledger":
        """Return one Task's ledger."""
        return self._ledgers[task_key]


class Ledger:
    """The record of one Task's due times. It reads only what a question needs."""

    def __init__(self, ledgers: Ledgers, task_key: Key, times: DueTimes) -> None:
        self.times = times
        self._ledgers = ledgers
        self._db = ledgers.db
        self._key = task_key
        self._began_ms = times.began_ms or 0
        self._last_asked: Stretch | None = None

    def stretches(self, first_ms: int, last_ms: int) -> Iterator[Stretch]:
        """Yield the stretches of a range, with both ends included, oldest first."""
        return merged(self._pieces(first_ms, last_ms))

    def stretch_from(self, due_ms: int, last_ms: int) -> Stretch:
        """Return a stretch that holds a due time. A follower asks this of its upstream."""
        stretch = self._last_asked
        if not (stretch and stretch.first_ms <= due_ms <= stretch.last_ms):
            self._ledgers.depth += 1
            stretch = self._last_asked = next(self.stretches(due_ms, last_ms))
            self._ledgers.depth -= 1
        return stretch

    def _pieces(self, first_ms: int, last_ms: int) -> Iterator[Stretch]:
        """Yield stretches that are not yet merged, for a page of Runs at a time."""
        while (due_ms := self.times.after(first_ms - 1)) is not None and due_ms <= last_ms:
            runs = due_runs.page(self._db, self._key, due_ms, last_ms)
            end_ms = runs[-1].due_at_ms if len(runs) >= PAGE else last_ms
            states = set()
            for piece in self._of_page(runs, due_ms, end_ms):
                states.add(piece.state)
                yield piece
            first_ms = end_ms + 1
            if end_ms < last_ms and states in ({"succeeded"}, {"repaired"}):
                for piece in self._leaps(first_ms, last_ms, least_ms=first_ms - due_ms):
                    first_ms = piece.last_ms + 1
                    yield piece

    def _of_page(self, runs: list[DueRun], first_ms: int, last_ms: int) -> Iterator[Stretch]:
        """Yield the stretches from a due time on, given all the Runs for the range."""
        next_ms: int | None = first_ms
        for piece in self._with_runs(runs):
            yield from self._without_runs(next_ms, piece.first_ms - 1)
            yield piece
            next_ms = self.times.after(piece.last_ms)
        yield from self._without_runs(next_ms, last_ms)

    def _with_runs(self, runs: list[DueRun]) -> Iterator[Stretch]:
        """Yield the stretches of the due times that these Runs decide."""
        for streak in streaks(runs):
            if whole := self._whole(streak):
                yield whole
                continue
            for due_ms, its_runs in groupby(streak, key=attrgetter("due_at_ms")):
                if self.times.includes(due_ms) and (standing := self._standing(list(its_runs))):
                    yield Stretch.of(standing, first_ms=due_ms, last_ms=due_ms, count=1)

    def _whole(self, streak: list[DueRun]) -> Stretch | None:
        """Return a long streak as one stretch, if counting shows that it lacks no due time."""
        first, last = streak[0], streak[-1]
        is_long = len(streak) >= _LONG_STREAK and first.due_at_ms < last.due_at_ms
        if not is_long or self._is_follower or first.cause not in ("schedule", "backfill"):
            return None
        # A standing changes at most once with time, so those between two equal ones are equal too.
        oldest, newest = self._standing([first]), self._standing([last])
        if not (oldest and newest and oldest.state == newest.state):
            return None
        count = self.times.count(first.due_at_ms, last.due_at_ms)
        if count != len(streak):
            return None
        return Stretch.of(newest, first_ms=first.due_at_ms, last_ms=last.due_at_ms, count=count)

    def _standing(self, runs: list[DueRun]) -> Standing | None:
        """Return what the Runs of one due time make of it, as far as that is known."""
        due_ms = runs[0].due_at_ms
        standing = standing_by_runs(runs, self._began_ms)
        return standing and self._as_far_as_known(_Answer(standing, due_ms), due_ms).standing

    def _leaps(self, first_ms: int, last_ms: int, *, least_ms: int) -> Iterator[Stretch]:
        """Pass over successes by counting them, in spans that grow while they hold only those."""
        if self._is_follower:
            return
        last_ms = min(last_ms, self._began_ms if first_ms <= self._began_ms else END_MS)
        length_ms = least_ms
        is_growing = True
        while length_ms >= least_ms and first_ms <= last_ms:
            stretch = self._successes(first_ms, min(first_ms + length_ms - 1, last_ms))
            if stretch:
                yield stretch
                first_ms = stretch.last_ms + 1
            else:
                is_growing = False
            length_ms = length_ms * 2 if is_growing else length_ms // 2

    def _successes(self, first_ms: int, last_ms: int) -> Stretch | None:
        """Return a range as one stretch, if it all succeeded on schedule or all by Backfills."""
        tally = due_runs.tallies(self._db, [self._key], first_ms, last_ms)[self._key]
        count = self.times.count(first_ms, last_ms)
        is_backfilled = tally.backfilled == count and not tally.on_schedule
        if not count or not (is_backfilled or tally.on_schedule == count):
            return None
        last_due_ms = self.times.before(last_ms + 1) or last_ms
        standing = standing_by_runs(due_runs.at(self._db, self._key, last_due_ms), self._began_ms)
        if standing is None or standing.state not in SUCCESS_STATES:
            return None
        first_due_ms = self.times.after(first_ms - 1) or first_ms
        return Stretch.of(standing, first_ms=first_due_ms, last_ms=last_due_ms, count=count)

    def _without_runs(self, due_ms: int | None, last_ms: int) -> Iterator[Stretch]:
        """Yield the stretches from a due time on, in a range where no Run decides."""
        while due_ms is not None and due_ms <= last_ms:
            answer = self._of_all_triggers(due_ms, last_ms)
            end_ms = self.times.before(answer.last_ms + 1) or due_ms
            count = self.times.count(due_ms, end_ms)
            yield Stretch.of(answer.standing, first_ms=due_ms, last_ms=end_ms, count=count)
            due_ms = self.times.after(end_ms)

    def _of_all_triggers(self, due_ms: int, last_ms: int) -> _Answer:
        """Say how a due time stands, and up to when no Trigger says otherwise of a later one."""
        answers = []
        for period in self.times.periods:
            next_ms = period.after(due_ms - 1) if period.first_ms <= last_ms else None
            if next_ms is not None and next_ms <= last_ms:
                answer = self._as_far_as_known(self._of_period(period, next_ms, last_ms), next_ms)
                answers.append((next_ms, answer.until(period.last_ms)))

        standings = [answer.standing for next_ms, answer in answers if next_ms == due_ms]
        standing = min(standings, key=lambda standing: _PRECEDENCE.index(standing.state))
        for next_ms, answer in answers:
            if answer.standing._replace(trigger_id=standing.trigger_id) == standing:
                last_ms = min(last_ms, answer.last_ms)
            else:
                last_ms = min(last_ms, max(due_ms, next_ms - 1))
        return _Answer(standing, last_ms)

    def _as_far_as_known(self, answer: _Answer, due_ms: int) -> _Answer:
        """Take back a gap where history is not whole: a Run that made up for it may be gone."""
        if answer.standing.state in GAP_STATES and due_ms < self._history_from_ms:
            return _Answer(Standing("unknown", "expired"), answer.last_ms).until(
                self._history_from_ms - 1
            )
        return answer

    def _of_period(self, period: Period, due_ms: int, last_ms: int) -> _Answer:
        """Say why one Trigger made no Run for a due time."""
        now_ms = self._ledgers.now_ms
        if due_ms > now_ms:
            return _Answer(Standing("future"), END_MS)
        last_ms = min(last_ms, now_ms)

        # A follower's Skips hold the times of its firings, which are not its due times.
        skip = None if period.upstream_task_ids else self._next_skip(period.trigger_id, due_ms)
        if skip and skip.first_ms <= due_ms:
            return _Answer(standing_by_skip(skip), skip.last_ms).until(last_ms)
        if skip:
            last_ms = min(last_ms, skip.first_ms - 1)

        if due_ms <= self._began_ms:
            return _Answer(Standing("before"), self._began_ms).until(last_ms)
        stop, stop_last_ms = self._stops.at(period.trigger_id, due_ms)
        last_ms = min(last_ms, stop_last_ms)
        if stop:
            standing = Standing("left_out", stop, trigger_id=period.trigger_id)
            if stop == "stale":
                standing = standing._replace(state="missed")
            return _Answer(standing, last_ms)
        if period.upstream_task_ids:
            return self._by_upstreams(period, due_ms, last_ms).until(last_ms)
        return self._by_cursor(period, due_ms).until(last_ms)

    def _by_cursor(self, period: Period, due_ms: int) -> _Answer:
        """Say how a due time stands that nothing records, by whether the daemon has reached it."""
        head = self._heads[period.trigger_id]
        cursor_ms = head.next_at_ms
        if head.state in PARKED and due_ms >= (cursor_ms or head.settled_ms):
            return _Answer(Standing("missed", head.state, trigger_id=head.trigger_id), END_MS)
        if cursor_ms is None or due_ms < cursor_ms:
            unrecorded = Standing("missed", "unrecorded", trigger_id=head.trigger_id)
            return _Answer(unrecorded, END_MS if cursor_ms is None else cursor_ms - 1)
        if due_ms == cursor_ms and period.misfire == "fire_once":
            return _Answer(Standing("pending"), due_ms)
        too_late_ms = self._ledgers.now_ms - self._ledgers.grace_ms - 1
        if due_ms <= too_late_ms:
            return _Answer(Standing("missed", "unreached", trigger_id=head.trigger_id), too_late_ms)
        return _Answer(Standing("pending"), END_MS)

    def _by_upstreams(self, period: Period, due_ms: int, last_ms: int) -> _Answer:
        """Say how a follower's due time stands, by what became of it in the Tasks it waits for."""
        if self._ledgers.depth >= _DEEPEST_CAUSE:
            return _Answer(Standing("missed", "unrecorded", trigger_id=period.trigger_id), last_ms)
        project_id, _ = self._key
        states: dict[str, str] = {}
        for task_id in period.upstream_task_ids:
            stretch = self._ledgers.of((project_id, task_id)).stretch_from(due_ms, last_ms)
            state = "missed" if stretch.state in GAP_STATES else stretch.state
            states.setdefault(state, stretch.upstream_task_id or task_id)
            last_ms = min(last_ms, stretch.last_ms)

        for state in ("missed", "left_out"):
            if state in states:
                return _Answer(Standing(state, "upstream", upstream_task_id=states[state]), last_ms)
        if "before" in states:
            return _Answer(Standing("before"), last_ms)
        if "unknown" in states:
            return _Answer(Standing("unknown", "expired"), last_ms)
        head = self._heads[period.trigger_id]
        if head.state in PARKED:
            return _Answer(Standing("missed", head.state, trigger_id=head.trigger_id), last_ms)
        if "pending" in states:
            return _Answer(Standing("pending"), last_ms)
        index = bisect_left(self._waiting_ms, due_ms)
        if index < len(self._waiting_ms):
            if self._waiting_ms[index] == due_ms:
                return _Answer(Standing("pending"), due_ms)
            last_ms = min(last_ms, self._waiting_ms[index] - 1)
        return _Answer(Standing("missed", "unfollowed", trigger_id=head.trigger_id), last_ms)

    def _next_skip(self, trigger_id: str, due_ms: int) -> Skip | None:
        """Return the Trigger's Skip that holds a due time, or else the first one after it."""
        project_id, _ = self._key
        return due_runs.next_skip(self._db, (project_id, trigger_id), due_ms)

    @cached_property
    def _is_follower(self) -> bool:
        """A follower's Runs may be for times that are not due times, so they cannot be counted."""
        return any(period.upstream_task_ids for period in self.times.periods)

    @cached_property
    def _waiting_ms(self) -> list[int]:
        """The due times for which a follower waits its turn, or a fan-in is held, in order."""
        in_line = [event.due_at_ms for event in waiting_events.of_task(self._db, self._key)]
        return sorted(in_line + due_runs.held(self._db, self._key))

    @cached_property
    def _history_from_ms(self) -> int:
        return retention.history_from_ms(self._db, self._key)

    @cached_property
    def _stops(self) -> Stops:
        return Stops(self._db, self._key)

    @cached_property
    def _heads(self) -> dict[str, TriggerHead]:
        triggers = definitions.triggers_of_task(self._db, self._key)
        return {trigger.head.trigger_id: trigger.head for trigger in triggers}
