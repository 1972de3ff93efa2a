"""How processes are stopped: TERM, then after a grace KILL, again and again until none is left."""

import math
import signal
import time
from collections.abc import Collection
from typing import Protocol

from ql3.runner import marks, processes
from ql3.runner.census import Census, Listing
from ql3.runner.processes import Identity, Process
from ql3.runner.reports import Problem

_AT_ONCE = -math.inf
_TICK = 0.025
_STUCK_AFTER = 2.0
_CHECK_STUCK_EVERY = 0.5
_PROBE = 0
"""The signal that only tests whether a process may be signalled."""
_CHASE_ROUNDS = 100
_CHASED_PIDS = 4


class Targets(Protocol):
    """Some processes, which may start others at any moment."""

    @property
    def marks(self) -> Collection[int]:
        """The marks that no other process bears."""

    @property
    def group(self) -> int | None:
        """A process group that holds no other process."""

    def find(self, listing: Listing) -> list[Process]:
        """Return them, zombies too, with the oldest first."""


def tick_after(instant: float) -> float:
    """Round an instant up to a tick. Jobs that look at the same tick share a Listing."""
    return (math.floor(instant / _TICK) + 1) * _TICK


class Termination:
    """The stopping of some processes, which begins with the first `advance`."""

    def __init__(self, targets: Targets, grace_ms: int) -> None:
        self.deadline = _AT_ONCE
        """When `advance` is next due."""
        self.is_over = False
        self.obstacle: Problem | None = None
        """Which process has outlasted KILL, and why."""
        self._targets = targets
        self._kill_at = time.monotonic() + grace_ms / 1000
        self._killed_at: float | None = None
        self._term_is_due = True
        self._left: list[Process] = []
        self._zombies: set[Identity] = set()

    def kill_by(self, instant: float) -> None:
        """Cut the grace short, if it would last beyond an instant."""
        if instant < self._kill_at:
            self._kill_at = instant
            self.deadline = min(self.deadline, instant)

    def look_again(self) -> None:
        """Make `advance` due, since a process has ended."""
        self.deadline = _AT_ONCE

    def advance(self, now: float, census: Census) -> None:
        """Take the next step, if its time has come."""
        if self.is_over or now < self.deadline:
            return
        if time.monotonic() >= self._kill_at:
            self._kill(now, census)
        elif self._term_is_due:
            self._term_is_due = False
            self._find(census)
            self._terminate()
        elif not any(process.is_alive() for process in self._left):
            self._find(census)
        self.deadline = tick_after(now + _CHECK_STUCK_EVERY if self.obstacle else now)
        if self._killed_at is None:
            self.deadline = min(self.deadline, self._kill_at)

    def _find(self, census: Census) -> None:
        """See who is left.

        A Listing misses a process whose parent forked it and ended during the pass. But orphans
        become the supervisor's children, so some ancestor then shows as a new zombie.
        """
        found = self._targets.find(census.fresh())
        self._left = [process for process in found if process.identity not in self._zombies]
        self._zombies = {process.identity for process in found if process.zombie}
        self.is_over = not self._left

    def _terminate(self) -> None:
        self._send(signal.SIGTERM)
        for process in self._left:
            if process.suspended:  # It could not act on TERM.
                process.send(signal.SIGCONT)

    def _kill(self, now: float, census: Census) -> None:
        earlier = {process.pid for process in self._left}
        self._find(census)
        self._send(signal.SIGKILL)
        if any(process.pid not in earlier for process in self._left):
            self._chase()
        if self._killed_at is None:
            self._killed_at = now
        if now - self._killed_at >= _STUCK_AFTER:
            self.obstacle = _obstacle([process for process in self._left if process.is_alive()])

    def _send(self, signal_number: int) -> None:
        """Signal each process once. Parents go first, so no shell moves on to its next command."""
        group = self._targets.group
        if group:
            processes.kill(-group, signal_number)  # No fork can slip past this.
        for process in self._left:
            if process.group != group:
                process.send(signal_number)

    def _chase(self) -> None:
        """Kill among the newest pids, to catch what forks and exits faster than /proc is listed."""
        for _ in range(_CHASE_ROUNDS):
            last_pid = processes.last_pid()
            for pid in range(max(1, last_pid - _CHASED_PIDS), last_pid + 1):
                if marks.read(pid) in self._targets.marks:
                    processes.kill(pid, signal.SIGKILL)


def _obstacle(survivors: list[Process]) -> Problem | None:
    """Name one of the processes that outlasted KILL, if possible one that a person can end."""
    if not survivors:
        return None
    for process in survivors:
        if not processes.kill(process.pid, _PROBE):
            return Problem("kill_denied", {"pid": process.pid})
    return Problem("kill_pending", {"pid": survivors[0].pid})
