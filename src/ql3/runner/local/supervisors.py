"""A runner's supervisors: one as a rule, and a second for a burst.

A supervisor sleeps in each spawn, until the child has reached `exec`. So one alone leaves a part of
two cores idle, however many slots are free.
"""

import os
import time

from ql3.runner.interface import BURST
from ql3.runner.local.supervisor_link import Heard, SupervisorLink
from ql3.runner.reports import AttemptKey
from ql3.runner.supervisor.protocol import Launch

_FEWEST_SLOTS_FOR_TWO = 8
_KEEP_SECOND_FOR = 10.0


class Supervisors:
    """Shares jobs out between the supervisors, and gathers what they tell."""

    def __init__(self, spool: str, slots: int) -> None:
        self.heard = Heard()
        self._first = SupervisorLink(spool, self.heard)
        self._second = SupervisorLink(spool, self.heard)
        self._links = (self._first, self._second)
        self._has_room_for_two = slots >= _FEWEST_SLOTS_FOR_TWO and len(os.sched_getaffinity(0)) > 1
        self._second_needed_at = 0.0

    def warm_up(self, jobs: int) -> None:
        """Start as many as so many jobs need, and let the second go once its burst is long over."""
        self._first.warm_up()
        if jobs >= BURST and self._has_room_for_two:
            self._second.warm_up()
            self._second_needed_at = time.monotonic()
        is_overdue = time.monotonic() - self._second_needed_at > _KEEP_SECOND_FOR
        if is_overdue and not self._second.supervised:
            self._second.rest()

    def send(self, launches: list[Launch]) -> None:
        """Have jobs started. Those that come together are shared, if the second supervisor runs."""
        if len(launches) <= 1 or not self._second.is_open:
            self._first.send(launches)
            return
        self._second_needed_at = time.monotonic()
        half = (self.watched + len(launches) + 1) // 2
        for_first = max(0, half - len(self._first.supervised))
        self._first.send(launches[:for_first])
        self._second.send(launches[for_first:])

    def stop(self, attempt: AttemptKey) -> None:
        """Have a job stopped at once, if one of them holds it."""
        for link in self._links:
            link.stop(attempt)

    def receive(self) -> None:
        """Bring `heard` up to date."""
        for link in self._links:
            link.receive()

    def hold(self, attempt: AttemptKey) -> bool:
        """Tell whether one of them was sent an Attempt, and has not released it."""
        return attempt in self._first.supervised or attempt in self._second.supervised

    @property
    def watched(self) -> int:
        """The number of Attempts that they hold."""
        return len(self._first.supervised) + len(self._second.supervised)

    @property
    def readers(self) -> list[int]:
        """The descriptors on which replies arrive."""
        return self._first.readers + self._second.readers

    @property
    def writers(self) -> list[int]:
        """The descriptors to wait on, while a supervisor has not taken all requests."""
        return self._first.writers + self._second.writers

    def rest(self) -> None:
        """Let those go that need not stay for a background process."""
        for link in self._links:
            link.rest()

    def close(self) -> None:
        """Let them go. They see their jobs to their end first."""
        for link in self._links:
            link.close()
