"""Tells when a fenced job must get TERM, and when KILL."""

import time

from ql3.runner import receipts
from ql3.runner.fence import Fence, read_deadline_ms

_TIME_TO_DIE_MS = 100
"""KILL comes this long before the deadline, so that the job is gone by then."""
_SHORTEST_SUSPEND_MS = 100


class FenceWatch:
    """One job's view of its node's fence."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._deadline_ms = fence.deadline_ms
        self._suspended_ms = _total_suspended_ms()

    def refresh(self) -> None:
        """Follow the node's renewals, unless the deadline passed while the machine was suspended.

        Another node may then have started the Task, and a renewal on waking must not hide that.
        """
        suspended_ms = _total_suspended_ms()
        was_suspended = suspended_ms - self._suspended_ms >= _SHORTEST_SUSPEND_MS
        if was_suspended and self.seconds_until_kill() <= 0:
            return
        self._suspended_ms = suspended_ms
        self._deadline_ms = read_deadline_ms(self._fence.path) or self._deadline_ms

    def is_reached(self) -> bool:
        """Tell whether the job must be stopped, even by the latest renewal."""
        if self.seconds_until_term() <= 0:
            self.refresh()
        return self.seconds_until_term() <= 0

    def seconds_until_term(self) -> float:
        """Return how long the job may go on undisturbed."""
        return self.seconds_until_kill() - self._fence.grace_ms / 1000

    def seconds_until_kill(self) -> float:
        """Return how long the job may live."""
        return (self._deadline_ms - _TIME_TO_DIE_MS - receipts.uptime_ms()) / 1000


def _total_suspended_ms() -> int:
    """Return for how long the machine has been suspended since it booted."""
    return receipts.uptime_ms() - round(time.monotonic() * 1000)
