"""The pipe that a job prints to."""

import os

from ql3.runner import logs
from ql3.runner.masking import Masker
from ql3.runner.supervisor.protocol import PIPE_CAPACITY


class Output:
    """Moves a job's output to its log, with the secrets masked."""

    def __init__(self, descriptor: int, log: logs.Writer, secrets: list[bytes]) -> None:
        self.descriptor = descriptor
        self._log = log
        self._masker = Masker(secrets)
        os.set_blocking(descriptor, False)

    def drain(self) -> bool:
        """Move a pipe's worth of output, and tell whether anyone can still write more."""
        try:
            data = os.read(self.descriptor, PIPE_CAPACITY)
        except BlockingIOError:
            return True
        self._log.write(self._masker.feed(data, last=not data))
        return bool(data)

    def close(self) -> None:
        """Close the pipe and the log."""
        os.close(self.descriptor)
        self._log.mark_dropped()
        self._log.close()
