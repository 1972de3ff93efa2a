"""Gives the supervisor all the open files that it may have, and its jobs the usual number."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager

_NEEDED_TO_SPAWN = 2
"""`subprocess` makes a pipe, through which it learns whether `exec` worked."""


class DescriptorLimit:
    """Our limit on open files, which is the usual one until that is too low."""

    def __init__(self) -> None:
        self._usual, self.hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._placeholders = _placeholders()
        self._raised = False

    def allow(self, needed: int) -> bool:
        """Raise the limit if so many open files need that, and tell whether they fit."""
        if needed > self._usual and not self._raised:
            resource.setrlimit(resource.RLIMIT_NOFILE, (self.hard, self.hard))
            self._raised = True
        return needed <= self.hard

    @contextmanager
    def usual(self) -> Iterator[None]:
        """Go back to the usual limit, for a job to inherit it.

        Setting it in the child would take a full fork, which is several times slower. We may
        have more files open than it allows, so a few low numbers are kept for this moment.
        """
        if not self._raised:
            yield
            return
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
