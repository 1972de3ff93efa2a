"""Gives the supervisor all the open files that it may have, and its jobs the usual number."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager

_NEEDED_TO_SPAWN = 2
"""`subprocess` makes a pipe, through which it learns whether `exec` worked."""


class DescriptorLimit:
    """Our limit on open files, which this raises to the hard limit."""

    def __init__(self) -> None:
        self._usual, self.hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._placeholders = _placeholders()
        resource.setrlimit(resource.RLIMIT_NOFILE, (self.hard, self.hard))

    @contextmanager
    def usual(self) -> Iterator[None]:
        """Go back to the usual limit, for a job to inherit it.

        Setting it in the child would take a full fork, which is several times slower. We may
        have more files open than it allows, so a few low numbers are kept for this moment.
        """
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
