"""The file in memory through which a job's supervisor and its agent share the values to mask."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress

VARIABLE = "QL3_SECRETS_FD"
"""Tells the agent the file's descriptor."""


class SecretsFile:
    """One process's view of the file, in which each line is a JSON array of values."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.size = 0
        """How much of the file we have read or written."""

    def append(self, values: Iterable[str]) -> None:
        """Add values. The caller is the only writer, and has read all that is there."""
        # The first line break ends whatever a writer that was killed has left unfinished.
        line = f"\n{json.dumps(list(values))}\n".encode()
        with open(self.descriptor, "ab", closefd=False) as file:
            file.write(line)
        self.size = os.fstat(self.descriptor).st_size

    def read_new(self) -> list[str]:
        """Return the values that another process has added since the last call."""
        unread = os.fstat(self.descriptor).st_size - self.size
        if not unread:
            return []
        *lines, unfinished = os.pread(self.descriptor, unread, self.size).split(b"\n")
        self.size += unread - len(unfinished)
        values = []
        for line in lines:
            with suppress(ValueError):
                values += json.loads(line)
        return values
