"""The duty to notice time that passed without the daemon, and a clock that was set."""

import time
from typing import NamedTuple

from ql3.daemon import events, log
from ql3.daemon.duties.turn import Turn
from ql3.daemon.journal import Journal
from ql3.daemon.scheduler import Scheduler
from ql3.model.clock_steps import CLOCK_TOLERANCE_MS, EARLIEST_PLAUSIBLE_MS
from ql3.model.fields import MAX_INTEGER
from ql3.model.outages import OutageCause
from ql3.model.units import SECOND, format_duration
from ql3.store import cursors, outages
from ql3.store.database import Database

_UNITS_SHOWN = 2
_SHORTEST_GAP_MS = 3 * SECOND


class _Reading(NamedTuple):
    """The clocks at the start of a turn."""

    wall_ms: int
    monotonic_ms: int
    suspended_ms: int


def suspended_ms() -> int:
    """Return for how long the machine has been suspended since its boot."""
    return int((time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()) * 1000)


class WatchClock:
    """Compares the database's clock with the monotonic one, and with the one that counts sleep."""

    def __init__(self, db: Database, scheduler: Scheduler, journal: Journal) -> None:
        self._db = db
        self._scheduler = scheduler
        self._journal = journal
        self._last: _Reading | None = None
        self._must_rewind = True
        self._planned_sleep_ms = 0

    def expect_sleep(self, seconds: float) -> None:
        """Note how long the daemon means to sleep before the next turn."""
        self._planned_sleep_ms = int(seconds * 1000)

    def forget_reading(self) -> None:
        """Note a turn that could not read the database's clock. Its failure explains the gap."""
        self._last = None
        self._must_rewind = True

    def step(self, turn: Turn) -> None:
        """Account for a gap, and mend what a clock which ran ahead has set."""
        last = self._last
        self._last = _Reading(
            wall_ms=turn.began_ms,
            monotonic_ms=int(turn.started_at * 1000),
            suspended_ms=suspended_ms(),
        )
        if last:
            self._compare(last, self._last)
        if self._must_rewind:
            self._rewind(turn.began_ms)
            self._must_rewind = False

    def finish(self, now: float) -> int | None:
        """Account for a gap since the last turn, as the daemon leaves, and return the time.

        It does not ask the database, which may be silent. Without a last reading it returns None.
        """
        last = self._last
        if last is None:
            return None
        monotonic_ms = int(now * 1000)
        total_asleep_ms = suspended_ms()
        passed_ms = monotonic_ms - last.monotonic_ms + total_asleep_ms - last.suspended_ms
        current = _Reading(
            wall_ms=last.wall_ms + passed_ms,
            monotonic_ms=monotonic_ms,
            suspended_ms=total_asleep_ms,
        )
        self._compare(last, current)
        return current.wall_ms

    def _compare(self, last: _Reading, current: _Reading) -> None:
        awake_ms = current.monotonic_ms - last.monotonic_ms
        asleep_ms = current.suspended_ms - last.suspended_ms
        jump_ms = current.wall_ms - last.wall_ms - awake_ms - asleep_ms
        if abs(jump_ms) > CLOCK_TOLERANCE_MS:
            self._must_rewind = True
            event = events.CLOCK_JUMPED_AHEAD if jump_ms > 0 else events.CLOCK_JUMPED_BACK
            log.write(event, duration=format_duration(abs(jump_ms), _UNITS_SHOWN))

        lost_ms: dict[OutageCause, int] = {
            "suspended": asleep_ms,
            "clock_stepped": jump_ms,
            "stalled": awake_ms - self._planned_sleep_ms,
        }
        # Nothing tells in which order they came, so the gap goes to the one that took most of it.
        cause = max(lost_ms, key=lost_ms.__getitem__)
        if lost_ms[cause] >= _SHORTEST_GAP_MS and last.wall_ms < current.wall_ms:
            self._journal.note_gap(
                cause, began_ms=self._start_of_gap_ms(last, current), ended_ms=current.wall_ms
            )

    def _start_of_gap_ms(self, last: _Reading, current: _Reading) -> int:
        """Return when a gap began. A clock that is first set did not jump over all of history."""
        if last.wall_ms < EARLIEST_PLAUSIBLE_MS <= current.wall_ms:
            return min(cursors.next_due_ms(self._db) or current.wall_ms, current.wall_ms) - 1
        return last.wall_ms

    def _rewind(self, now_ms: int) -> None:
        count = self._scheduler.rewind()
        if count:
            log.write(events.TRIGGERS_REWOUND, count=count)
        if now_ms < EARLIEST_PLAUSIBLE_MS:
            return
        self._journal.forget_future(now_ms)
        if outages.between(self._db, now_ms + CLOCK_TOLERANCE_MS, MAX_INTEGER, limit=1):
            with self._db.transaction():
                outages.forget_future(self._db, now_ms)
