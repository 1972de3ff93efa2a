"""The supervisor's loop: it waits for requests, output, exits and deadlines."""

import json
import os
import resource
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ql3.runner.reports import AttemptKey
from ql3.runner.supervisor.job import Job
from ql3.runner.supervisor.protocol import (
    NUDGE,
    PIPE_CAPACITY,
    Launch,
    LineReader,
    decode_launch,
)
from ql3.runner.supervisor.time_limits import LimitPipe, TimeLimit

_LOOK_FOR_STOPS_EVERY = 0.5
_DESCRIPTORS_PER_JOB = 9
_DESCRIPTORS_PER_OUTPUT = 3
_SPARE_DESCRIPTORS = 64


class Supervisor:
    """Watches any number of jobs from one thread."""

    def __init__(self, *, requests: int, replies: int) -> None:
        self._requests = LineReader(requests)
        self._replies = replies
        self._jobs: list[Job] = []
        self._open_outputs = 0
        """A process that a job left in the background may hold its output after the job's end."""
        self._time_limits: dict[int, TimeLimit] = {}
        """Each under the pid of the shell that asked for it."""
        self._look_for_stops_at = 0.0
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}

    def run(self) -> None:
        """Serve until the runner has closed its pipe and nothing is left to watch."""
        self._wake_on_signals()
        self._watch(self._requests.descriptor, self._take_requests)
        while not self._requests.at_end or self._jobs or self._open_outputs or self._time_limits:
            for descriptor, _ in self._poll.poll(self._pause_ms()):
                self._handlers[descriptor]()
            self._reap()
            self._tend_time_limits()
            self._tend_jobs()

    def _wake_on_signals(self) -> None:
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._watch(reader, partial(os.read, reader, PIPE_CAPACITY))
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        # At a shutdown everyone gets TERM. Staying until the jobs have ended records how they did.
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def _watch(self, descriptor: int, handler: Callable[[], object]) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, select.POLLIN)

    def _unwatch(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def _pause_ms(self) -> float | None:
        """Return how long to wait for a descriptor, or None to wait for good."""
        if not self._jobs and not self._time_limits:
            return None
        deadlines = [self._look_for_stops_at]
        deadlines += [job.deadline for job in self._jobs if job.deadline]
        deadlines += [limit.deadline for limit in self._time_limits.values()]
        return max(0, min(deadlines) - time.monotonic()) * 1000

    def _take_requests(self) -> None:
        for line in self._requests.read():
            if line == NUDGE:
                self._look_for_stops_at = 0
            else:
                self._start(decode_launch(line))
        if self._requests.at_end:
            self._unwatch(self._requests.descriptor)

    def _start(self, launch: Launch) -> None:
        self._allow_descriptors()
        job = Job.take(launch)
        if job is None:
            self._release([launch.attempt])
            return
        self._jobs.append(job)
        self._watch_port(job)
        if job.output:
            self._open_outputs += 1
            self._watch(job.output.descriptor, partial(self._drain, job))
        if job.limit_pipe:
            self._watch(job.limit_pipe.descriptor, partial(self._take_limits, job.limit_pipe))

    def _allow_descriptors(self) -> None:
        """Raise the limit on open files, but only when needed, since jobs inherit it."""
        needed = (
            _DESCRIPTORS_PER_JOB * len(self._jobs)
            + _DESCRIPTORS_PER_OUTPUT * self._open_outputs
            + _SPARE_DESCRIPTORS
        )
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if needed > soft:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 2 * needed), hard))

    def _drain(self, job: Job) -> None:
        """Move some of a job's output to its log, and close that once nobody can write more."""
        if job.output and not job.output.drain():
            self._unwatch(job.output.descriptor)
            job.output.close()
            job.output = None
            self._open_outputs -= 1

    def _take_limits(self, pipe: LimitPipe) -> None:
        for limit in pipe.read():
            self._time_limits[limit.shell.pid] = limit
        if pipe.at_end:
            self._unwatch(pipe.descriptor)
            os.close(pipe.descriptor)

    def _watch_port(self, job: Job) -> None:
        if job.port:
            self._watch(job.port.descriptor, partial(self._start_agent, job))

    def _start_agent(self, job: Job) -> None:
        assert job.port
        self._unwatch(job.port.descriptor)
        try:
            job.port.start_agent()
        except OSError:
            self._close_port(job)

    def _agent_exited(self, job: Job, status: int) -> None:
        assert job.port
        job.port.agent_pid = None
        if status:  # Starting it again and again would hold the job's call for ever.
            self._close_port(job)
        else:
            self._watch_port(job)

    def _close_port(self, job: Job) -> None:
        if job.port:
            self._unwatch(job.port.descriptor)
            job.port.close()
            job.port = None

    def _reap(self) -> None:
        """Pass on the exits of jobs and agents. Other children are orphans of jobs."""
        by_pid = {job.pid: job for job in self._jobs}
        by_agent_pid = {job.port.agent_pid: job for job in self._jobs if job.port}
        with suppress(ChildProcessError):
            while True:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
                if not pid:
                    break
                if pid in by_pid:
                    by_pid[pid].exited(status, usage)
                elif pid in by_agent_pid:
                    self._agent_exited(by_agent_pid[pid], status)

    def _tend_time_limits(self) -> None:
        now = time.monotonic()
        for pid, limit in list(self._time_limits.items()):
            if limit.deadline <= now and not limit.advance(now):
                del self._time_limits[pid]

    def _tend_jobs(self) -> None:
        """Stop the jobs that must stop, and release those that are over."""
        now = time.monotonic()
        if now >= self._look_for_stops_at:
            self._look_for_stops_at = now + _LOOK_FOR_STOPS_EVERY
            for job in self._jobs:
                job.look_for_stop()
        released = []
        for job in list(self._jobs):
            job.advance(now)
            if job.is_over() and self._finish(job):
                self._jobs.remove(job)
                released.append(job.attempt)
        if released:
            self._release(released)

    def _finish(self, job: Job) -> bool:
        """Record a job's end, and tell whether that worked."""
        self._close_port(job)
        self._drain(job)  # What is left in the pipe,
        self._drain(job)  # and then its end.
        return job.record_end()

    def _release(self, attempts: list[AttemptKey]) -> None:
        """Tell the runner, if it is still there, that we no longer hold these receipts."""
        lines = "".join(f"{json.dumps(attempt)}\n" for attempt in attempts)
        with suppress(BrokenPipeError):
            os.write(self._replies, lines.encode())
