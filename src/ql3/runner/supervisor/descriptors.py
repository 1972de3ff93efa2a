"""Gives the supervisor all the open files that it may have, and its jobs the usual number."""

import os
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NEEDED_TO_SPAWN = 2
"""`subprocess` makes a pipe, through which it learns whether `exec` worked."""
_LONGEST_WAIT_FOR_THREADS = 0.05
"""A job chooses how long its answer takes, and must not hold up the start of another."""


class _Gate:
    """Keeps other threads from opening files while the limit is lowered.

    They would be refused, or take the few numbers that are kept for starting a job.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._is_closed = False
        self._threads_inside = 0

    @contextmanager
    def passage(self) -> Iterator[None]:
        """Wait until files may be opened. The block closes all that it opens."""
        with self._changed:
            self._changed.wait_for(lambda: not self._is_closed)
            self._threads_inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._threads_inside -= 1
                self._changed.notify_all()

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Let no thread in, and give those inside a moment to leave."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._threads_inside, _LONGEST_WAIT_FOR_THREADS)
        try:
            yield
        finally:
            with self._changed:
                self._is_closed = False
                self._changed.notify_all()


GATE = _Gate()
"""The limit is the whole process's, and so is its gate."""


class DescriptorLimit:
    """Our limit on open files, which is the usual one until that is too low."""

    def __init__(self) -> None:
        self._usual, self.hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._placeholders = _placeholders()
        self.is_raised = False

    def allow(self, needed: int) -> bool:
        """Raise the limit if so many open files need that, and tell whether they fit."""
        if needed > self._usual and not self.is_raised:
            resource.setrlimit(resource.RLIMIT_NOFILE, (self.hard, self.hard))
            self.is_raised = True
        return needed <= self.hard

    @contextmanager
    def usual(self) -> Iterator[None]:
        """Go back to the usual limit, for a job to inherit it.

        Setting it in the child would take a full fork, which is several times slower. We may
        have more files open than it allows, so a few low numbers are kept for this moment.
        """
        if not self.is_raised:
            yield
            return
        with GATE.closed():
            for descriptor in self._placeholders:
                os.close(descriptor)
            resource.setrlimit(resource.RLIMIT_NOFILE, (self._usual, self.hard))
            try:
                yield
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, (self.hard, self.hard))
                self._placeholders = _placeholders()


def _placeholders() -> list[int]:
    return [os.dup(0) for _ in range(_NEEDED_TO_SPAWN)]
