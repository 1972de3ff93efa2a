"""Keeps the time limits that the `task` command asks for, each on a part of a job.

Such a limit is known only once Bash has read `config.sh`, and the hooks after the script must still
run. So it cannot be the job's timeout. Instead, a shell of the job writes `PID DURATION` as a line
to an inherited pipe, and the limit covers that shell's descendants. A job may have many such shells
at once, so each gets its answers as signals.
"""

import os
import signal
import time

from ql3.runner import processes
from ql3.runner.processes import Process
from ql3.runner.receipts import Leader
from ql3.runner.supervisor.protocol import PIPE_CAPACITY
from ql3.runner.supervisor.termination import Termination

_ACCEPTED = signal.SIGUSR1
_NOT_A_DURATION = signal.SIGUSR2
_EXPIRED = signal.SIGALRM

# The processes are not our children, so nothing announces their exits.
_CHECK_SHELL_EVERY = 1.0
_CHECK_TERMINATION_EVERY = 0.05


class TimeLimit:
    """A time limit on the descendants of one shell."""

    def __init__(self, shell: Process, *, limit_ms: int, kill_grace_ms: int) -> None:
        now = time.monotonic()
        self.shell = shell
        self.deadline = now
        """When `advance` is next due."""
        self._expires_at = now + limit_ms / 1000
        self._kill_grace_ms = kill_grace_ms
        self._targets: list[Process] = []
        self._termination: Termination | None = None

    def advance(self, now: float) -> bool:
        """Do what is due, and tell whether the limit still needs watching."""
        if self._termination is None:
            if not self.shell.is_alive():
                return False
            if now < self._expires_at:
                self.deadline = min(self._expires_at, now + _CHECK_SHELL_EVERY)
                return True
            # The shell is held, so that the hooks run only once all of the script is gone.
            self.shell.send(signal.SIGSTOP)
            self._targets = processes.descendants(self.shell.pid)
            self._termination = Termination(self._signal_targets, self._kill_grace_ms)

        self._termination.advance(now)
        if self._termination.is_over():
            self.shell.send(_EXPIRED)
            self.shell.send(signal.SIGCONT)
            return False
        self.deadline = now + _CHECK_TERMINATION_EVERY
        return True

    def _signal_targets(self, signal_number: int) -> bool:
        self._targets = [target for target in self._targets if target.send(signal_number)]
        return bool(self._targets)


def open_pipe() -> tuple[int, int]:
    """Return the two ends of a pipe for one job's requests."""
    reader, writer = os.pipe()
    # A script may close what it inherited. A `task` that it starts then opens the pipe through an
    # ancestor's folder in /proc, perhaps under another account than ours.
    os.fchmod(writer, 0o666)
    return reader, writer


class LimitPipe:
    """Our end of the pipe on which one job asks for time limits."""

    def __init__(self, descriptor: int, leader: Leader, kill_grace_ms: int) -> None:
        self.descriptor = descriptor
        self.at_end = False
        self._leader = leader
        self._kill_grace_ms = kill_grace_ms
        os.set_blocking(descriptor, False)

    def read(self) -> list[TimeLimit]:
        """Answer the requests that have arrived, and return the limits that they set."""
        try:
            # A request is one short write, and this empties the pipe, so no line is cut.
            data = os.read(self.descriptor, PIPE_CAPACITY)
        except BlockingIOError:
            return []
        self.at_end = not data
        limits = []
        for line in set(data.decode(errors="replace").splitlines()):
            pid, _, duration = line.partition(" ")
            shell = self._find_in_job(pid)
            if shell is None:
                continue
            limit_ms = _parse_duration(duration)
            shell.send(_NOT_A_DURATION if limit_ms is None else _ACCEPTED)
            if limit_ms:  # As for timeout(1), zero means no limit.
                limits.append(
                    TimeLimit(shell, limit_ms=limit_ms, kill_grace_ms=self._kill_grace_ms)
                )
        return limits

    def _find_in_job(self, pid: str) -> Process | None:
        """Return the process that a request names. A job must not have us signal any other's."""
        try:
            process = processes.find(int(pid))
        except ValueError:
            return None
        if processes.start_ticks(self._leader.pid) not in (None, self._leader.start_ticks):
            return None  # The job's session has ended, and its number is another's.
        if process and processes.comes_from_session(process, self._leader.pid):
            return process
        return None


def _parse_duration(text: str) -> int | None:
    # Few jobs ask for a limit, and the others should not wait for these imports.
    from ql3.model.errors import Invalid
    from ql3.model.units import parse_duration

    try:
        return parse_duration(text)
    except Invalid:
        return None
