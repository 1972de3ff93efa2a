"""The duty to keep history and logs within their limits, at times when no job is about to start."""

from ql3.daemon.duties.turn import Turn
from ql3.daemon.retention import Retention
from ql3.model.errors import Busy

_SWEEP_EVERY = 60.0
_SWEEP_AFTER_WORK = 5.0
_SHORTEST_PAUSE = 20.0
"""A sweep is a commit of its own, so Runs in quick succession share one."""
_SMALLEST_GAP = 0.2
_BETWEEN_BATCHES = 0.05
"""Writers that wait for the lock poll for it, so a long sweep leaves room between its batches."""
_LONGEST_DELAY = 60.0
_LONGEST_DELAY_BETWEEN_BATCHES = 0.2
"""A daemon that never has a gap must still remove Runs as fast as it makes them."""
_CHECK_DISK_EVERY = 0.5


class Retain:
    """Decides when retention takes its next step."""

    def __init__(self, retention: Retention, started_at: float) -> None:
        self._retention = retention
        self._sweep_at = started_at + _SWEEP_AFTER_WORK
        self._paused_until = started_at
        self._longest_delay = _LONGEST_DELAY
        self._check_disk_at = started_at
        self._is_failing = False

    def step(self, turn: Turn) -> None:
        """Make room on the disk at once, and remove one batch if a sweep is due and has time."""
        now = turn.started_at
        self._check_disk(turn)
        if turn.worked:
            soonest = max(now + _SWEEP_AFTER_WORK, self._paused_until)
            self._sweep_at = min(self._sweep_at, soonest)
        if now >= self._sweep_at and self._has_time(turn):
            more = self._sweep()
            self._paused_until = now + _SHORTEST_PAUSE
            self._sweep_at = now + (_BETWEEN_BATCHES if more else _SWEEP_EVERY)
            self._longest_delay = _LONGEST_DELAY_BETWEEN_BATCHES if more else _LONGEST_DELAY
            turn.forget_gap()
        if self._sweep_at > now:
            turn.wake_within(self._sweep_at - now)

    def _sweep(self) -> bool:
        """Remove one batch, and tell whether more may be left."""
        try:
            more = self._retention.step()
        except Exception as error:
            self._is_failing = not isinstance(error, Busy)
            raise
        self._is_failing = False
        return more

    def _has_time(self, turn: Turn) -> bool:
        if turn.started_at >= self._sweep_at + self._longest_delay:
            return True
        # A step that waited for a gap after a failure would pass for a recovery.
        return not turn.hurried and (self._is_failing or turn.gap() > _SMALLEST_GAP)

    def _check_disk(self, turn: Turn) -> None:
        """Look at the disk in turns that happen anyway. Only a lack of room asks for another."""
        if turn.started_at < self._check_disk_at:
            return
        self._check_disk_at = turn.started_at + _CHECK_DISK_EVERY
        if self._retention.make_room():
            self._check_disk_at = turn.started_at
            turn.wake_within(_BETWEEN_BATCHES)
            turn.forget_gap()
