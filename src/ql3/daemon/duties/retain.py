"""The duty to keep history and logs within their limits, at times when no job is about to start."""

from ql3.daemon.duties.turn import Turn
from ql3.daemon.retention import Retention

_SWEEP_EVERY = 60.0
_SWEEP_AFTER_WORK = 5.0
_SMALLEST_GAP = 0.2
_BETWEEN_BATCHES = 0.05
"""Writers that wait for the lock poll for it, so a long sweep leaves room between its batches."""


class Retain:
    """Decides when retention takes its next step."""

    def __init__(self, retention: Retention, started_at: float) -> None:
        self._retention = retention
        self._sweep_at = started_at + _SWEEP_AFTER_WORK

    def step(self, turn: Turn) -> None:
        """Remove one batch, if a sweep is due and there is time for it."""
        now = turn.started_at
        if turn.worked:
            self._sweep_at = min(self._sweep_at, now + _SWEEP_AFTER_WORK)
        if turn.hurried:
            return
        overdue = now >= self._sweep_at + _SWEEP_EVERY
        if now >= self._sweep_at and (overdue or turn.gap() > _SMALLEST_GAP):
            more = self._retention.step()
            self._sweep_at = now + (_BETWEEN_BATCHES if more else _SWEEP_EVERY)
            turn.forget_gap()
        if self._sweep_at > now:
            turn.wake_within(self._sweep_at - now)
