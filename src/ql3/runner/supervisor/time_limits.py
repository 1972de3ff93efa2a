"""Keeps the time limits that the `task` command asks for, each on a part of a job.

Such a limit is known only once Bash has read `config.sh`, and the hooks after the script must still
run. So it cannot be the job's timeout. Instead, a shell of the job writes `PID DURATION` as a line
to an inherited pipe, and the limit covers all that this shell starts. A job may have many such
shells at once, so each gets its answers as signals.
"""

import os
import signal
import time

from ql3.runner import marks, processes
from ql3.runner.census import Census, Listing
from ql3.runner.job_processes import JobProcesses
from ql3.runner.processes import Process
from ql3.runner.reports import Problem
from ql3.runner.termination import Termination

_ACCEPTED = signal.SIGUSR1
_NOT_A_DURATION = signal.SIGUSR2
_EXPIRED = signal.SIGALRM

_BYTES_PER_TURN = 512
"""Each request takes a look into /proc, so a job that floods its pipe is served in turns."""
_CHECK_SHELL_EVERY = 1.0
"""It is not our child, so nothing announces its exit."""


class Part:
    """The processes that a shell starts after it has asked for a limit, without the shell."""

    group = None

    def __init__(self, shell: Process, job: JobProcesses, mark: int | None) -> None:
        """`mark` is the one that the shell was given for this, unless that was not allowed."""
        self.shell = shell
        self.marks = set() if mark is None else {mark}
        """Its own mark, and those of the parts within it."""
        self._job = job
        self._found: list[Process] = []

    def find(self, listing: Listing) -> list[Process]:
        """Return the processes, zombies too, with the oldest first."""
        roots = listing.still_there([self.shell, *self._found])
        roots += listing.marked(self.marks) if self.marks else self._younger_orphans(listing)
        found = listing.with_descendants(roots)
        self._found = [process for process in found if process.pid != self.shell.pid]
        return self._found

    def _younger_orphans(self, listing: Listing) -> list[Process]:
        """Return the job's orphans that the shell may have started."""
        return [
            process
            for process in listing.marked(self._job.marks)
            if process.parent == os.getpid() and process.identity > self.shell.identity
        ]


class TimeLimit:
    """A time limit on a part of a job."""

    def __init__(self, part: Part, *, limit_ms: int, kill_grace_ms: int) -> None:
        now = time.monotonic()
        self.shell = part.shell
        self.deadline = now
        """When `advance` is next due."""
        self.obstacle: Problem | None = None
        self._part = part
        self._expires_at = now + limit_ms / 1000
        self._kill_grace_ms = kill_grace_ms
        self._termination: Termination | None = None

    def advance(self, now: float, census: Census) -> bool:
        """Do what is due, and tell whether the limit still needs watching."""
        if self._termination is None:
            if not self.shell.is_alive():
                return False
            if now < self._expires_at:
                self.deadline = min(self._expires_at, now + _CHECK_SHELL_EVERY)
                return True
            # The shell is held, so that the hooks run only once all of the script is gone.
            self.shell.send(signal.SIGSTOP)
            self._termination = Termination(self._part, self._kill_grace_ms)

        self._termination.advance(now, census)
        self.obstacle = self._termination.obstacle
        if self._termination.is_over:
            self.shell.send(_EXPIRED)
            self.shell.send(signal.SIGCONT)
            return False
        self.deadline = self._termination.deadline
        return True


def open_pipe() -> tuple[int, int]:
    """Return the two ends of a pipe for one job's requests."""
    reader, writer = os.pipe()
    # A script may close what it inherited. A `task` that it starts then opens the pipe through an
    # ancestor's folder in /proc, perhaps under another account than ours.
    os.fchmod(writer, 0o666)
    return reader, writer


class LimitPipe:
    """Our end of the pipe on which one job asks for time limits."""

    def __init__(self, descriptor: int, job: JobProcesses, kill_grace_ms: int) -> None:
        self.descriptor = descriptor
        self.at_end = False
        self._job = job
        self._unfinished = b""
        self._spare_marks = iter(job.marks[1:])
        self._marked_parts: list[Part] = []
        self._kill_grace_ms = kill_grace_ms
        os.set_blocking(descriptor, False)

    def read(self) -> list[TimeLimit]:
        """Answer the requests that have arrived, and return the limits that they set."""
        try:
            data = os.read(self.descriptor, _BYTES_PER_TURN)
        except BlockingIOError:
            return []
        self.at_end = not data
        *lines, unfinished = (self._unfinished + data).split(b"\n")
        self._unfinished = unfinished[:_BYTES_PER_TURN]
        limits = []
        for line in set(lines):
            pid, _, duration = line.decode(errors="replace").partition(" ")
            shell = self._find_in_job(pid)
            if shell is None:
                continue
            limit_ms = _parse_duration(duration)
            if limit_ms:  # As for timeout(1), zero means no limit.
                part = self._begin_part(shell)
                limits.append(TimeLimit(part, limit_ms=limit_ms, kill_grace_ms=self._kill_grace_ms))
            shell.send(_NOT_A_DURATION if limit_ms is None else _ACCEPTED)
        return limits

    def _begin_part(self, shell: Process) -> Part:
        """Give a shell a mark of its own, by which its orphans are told from the job's others."""
        outer_mark = marks.read(shell.pid)
        mark = next(self._spare_marks, None)
        if mark is None or not marks.give(shell.pid, mark):
            return Part(shell, self._job, mark=None)
        for outer in self._marked_parts:
            if outer_mark in outer.marks:
                outer.marks.add(mark)
        part = Part(shell, self._job, mark)
        self._marked_parts.append(part)
        return part

    def _find_in_job(self, pid: str) -> Process | None:
        """Return the process that a request names. A job must not have us signal any other's."""
        try:
            process = processes.find(int(pid))
        except ValueError:
            return None
        return process if process and self._job.includes(process.pid) else None


def _parse_duration(text: str) -> int | None:
    # Few jobs ask for a limit, and the others should not wait for these imports.
    from ql3.model.errors import Invalid
    from ql3.model.units import parse_duration

    try:
        return parse_duration(text)
    except Invalid:
        return None
