"""How processes are stopped: TERM, then KILL after a grace, then a last wait."""

import signal
import time
from collections.abc import Callable

_WAIT_AFTER_KILL = 5.0
_PROBE = 0
"""The signal that only tests whether a process is there."""


class Termination:
    """The stopping of some processes, which begins when this is made."""

    def __init__(self, send: Callable[[int], bool], grace_ms: int) -> None:
        """`send` signals the processes, and tells whether any of them was left."""
        self._send = send
        self._killed = False
        self.deadline: float | None = time.monotonic() + grace_ms / 1000
        send(signal.SIGTERM)

    def advance(self, now: float) -> None:
        """Take the next step, if its time has come."""
        if self.deadline is None or now < self.deadline:
            return
        if self._killed:
            self.deadline = None
        else:
            self._send(signal.SIGKILL)
            self._killed = True
            self.deadline = now + _WAIT_AFTER_KILL

    def kill_by(self, instant: float) -> None:
        """Cut the grace short, if it would last beyond an instant."""
        if self.deadline is not None and not self._killed:
            self.deadline = min(self.deadline, instant)

    def is_over(self) -> bool:
        """Tell whether the processes are gone, or have outlasted the wait after KILL."""
        return self.deadline is None or not self._send(_PROBE)
