"""The pipe that a job prints to."""

import os
from contextlib import suppress

from ql3.runner import logs
from ql3.runner.supervisor.chores import Steps
from ql3.runner.supervisor.job_secrets import JobSecrets
from ql3.runner.supervisor.protocol import PIPE_CAPACITY, Identity


def open_pipe(identity: Identity | None) -> tuple[int, int]:
    """Return the two ends of a pipe for the output of a job that runs under these ids.

    Opening /dev/stdout opens the pipe anew, which only its owner may do.
    """
    reader, writer = os.pipe()
    if identity:
        with suppress(PermissionError):  # A container may withhold CAP_CHOWN.
            os.fchown(writer, identity.uid, identity.gid)
    return reader, writer


class Output:
    """Moves a job's output to its log, with the secrets masked."""

    def __init__(self, descriptor: int, log: logs.Writer, secrets: JobSecrets) -> None:
        self.descriptor = descriptor
        self._log = log
        self._secrets = secrets
        os.set_blocking(descriptor, False)

    def drain(self) -> Steps[bool]:
        """Move a pipe's worth of output, and tell whether anyone can still write more."""
        try:
            data = os.read(self.descriptor, PIPE_CAPACITY)
        except BlockingIOError:
            return True
        masked = yield from self._secrets.mask_output(data, last=not data)
        self._log.write(masked)
        return bool(data)

    def close(self) -> None:
        """Close the pipe and the log."""
        os.close(self.descriptor)
        self._log.mark_dropped()
        self._log.close()
