"""The duty to notice when the clock is set."""

from ql3.daemon import events, log
from ql3.daemon.duties.turn import Turn
from ql3.daemon.scheduler import Scheduler
from ql3.model.clock_steps import CLOCK_TOLERANCE_MS
from ql3.model.units import format_duration

_UNITS_SHOWN = 2


class WatchClock:
    """Compares the database's clock with the monotonic one."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._offset_ms: int | None = None

    def step(self, turn: Turn) -> None:
        """At the start and after a jump, mend the cursors that a clock which ran ahead has set."""
        offset_ms = turn.began_ms - int(turn.started_at * 1000)
        if self._offset_ms is None:
            self._rewind()
        elif abs(offset_ms - self._offset_ms) > CLOCK_TOLERANCE_MS:
            self._rewind()
            _log_jump(offset_ms - self._offset_ms)
        self._offset_ms = offset_ms

    def _rewind(self) -> None:
        count = self._scheduler.rewind()
        if count:
            log.write(events.TRIGGERS_REWOUND, count=count)


def _log_jump(jump_ms: int) -> None:
    event = events.CLOCK_JUMPED_AHEAD if jump_ms > 0 else events.CLOCK_JUMPED_BACK
    log.write(event, duration=format_duration(abs(jump_ms), _UNITS_SHOWN))
