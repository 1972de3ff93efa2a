"""The supervisor's loop: it waits for requests, output, exits and deadlines."""

import os
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ql3.runner import marks
from ql3.runner.census import Census
from ql3.runner.reports import AttemptKey, CannotLaunch, Problem, cause_of
from ql3.runner.sandbox.confinement import Confinement
from ql3.runner.sandbox.mediation import mediators
from ql3.runner.supervisor import priorities, spawning
from ql3.runner.supervisor.chores import Chores, Steps
from ql3.runner.supervisor.descriptors import DescriptorLimit
from ql3.runner.supervisor.held_receipt import HeldReceipt
from ql3.runner.supervisor.job import Job
from ql3.runner.supervisor.protocol import PING, PIPE_CAPACITY, Launch, LineReader, decode_request
from ql3.runner.supervisor.replies import Replies
from ql3.runner.supervisor.time_limits import TimeLimit

_PEEK = os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT
_REQUESTS_PER_TURN = 8
"""Half of the usual slots, so that in a burst the runner refills one half as we start the other."""
_CHECK_FILES_EVERY = 0.5
_DESCRIPTORS_PER_JOB = 5
"""Its receipt, its side files, and the secrets that its agent shares."""
_DESCRIPTORS_PER_PIPE = 2
"""A pipe or socket that we wait on, and the log that it may feed."""
_DESCRIPTORS_PER_LISTENER = 2
"""A sandboxed job's listener, and the file that it asks about."""
_DESCRIPTORS_PER_START = 3 * _DESCRIPTORS_PER_PIPE + _DESCRIPTORS_PER_LISTENER
"""What a start may add to those: the job's output, port, pipe for time limits and listener."""
_SPARE_DESCRIPTORS = 20
"""Our own, and those that one more job takes while it starts."""


class Supervisor:
    """Watches any number of jobs from one thread. An error about one job ends only that job."""

    def __init__(self, *, requests: int, replies: int) -> None:
        self._requests = LineReader(requests)
        self._backlog: deque[bytes] = deque()
        """The requests that have been read, and wait for their turn."""
        self._replies = Replies(replies)
        self._descriptor_limit = DescriptorLimit()
        self._jobs: dict[AttemptKey, Job] = {}
        self._unstarted: list[Job] = []
        """Those of them that were taken in this turn."""
        self._background: set[Job] = set()
        """The jobs that have ended, and left a process that still holds their output."""
        self._time_limits: dict[int, tuple[TimeLimit, Job]] = {}
        """Each with its job, under the pid of the shell that asked for it."""
        self._chores = Chores(self._guard)
        self._census = Census()
        self._mediators = mediators()
        self._check_files_at = 0.0
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}

    def run(self) -> None:
        """Serve until the runner has closed its pipe and nothing is left to watch."""
        self._wake_on_signals()
        self._watch(self._requests.descriptor, self._read_requests)
        self._watch(self._mediators.descriptor, self._mediators.attend)
        while not self._requests.at_end or self._has_work():
            for descriptor, _ in self._poll.poll(self._pause_ms()):
                if descriptor in self._handlers:  # An earlier handler may have closed it.
                    self._handlers[descriptor]()
            self._take_requests()
            self._start_jobs()
            self._chores.work()
            self._reap()
            self._census.begin_turn()
            self._tend_time_limits()
            self._tend_jobs()
            self._reply()

    def _has_work(self) -> bool:
        watched = (self._jobs, self._background, self._time_limits, self._mediators)
        return bool(self._backlog) or any(watched)

    def _wake_on_signals(self) -> None:
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._watch(reader, partial(os.read, reader, PIPE_CAPACITY))
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        # At a shutdown everyone gets TERM. Staying until the jobs have ended records how they did.
        # HUP comes if the daemon ends while we are stopped.
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def _watch(
        self, descriptor: int, handler: Callable[[], object], events: int = select.POLLIN
    ) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, events)

    def _unwatch(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def _pause_ms(self) -> float | None:
        """Return how long to wait for a descriptor, or None to wait for good."""
        if self._backlog or self._chores:
            return 0
        if not self._jobs and not self._time_limits:
            return None
        deadlines = [self._check_files_at]
        deadlines += filter(None, (job.deadline for job in self._jobs.values()))
        deadlines += [limit.deadline for limit, _ in self._time_limits.values()]
        return max(0, min(deadlines) - time.monotonic()) * 1000

    def _guard(self, step: Callable[[Job], object], job: Job) -> None:
        """Take a step for one job. If that fails, give up the job rather than all of them."""
        try:
            step(job)
        except Exception as error:
            _print_error(error)
            self._chores.drop(job)
            if self._jobs.pop(job.attempt, None):
                self._replies.note_release(job.attempt)
                job.abandon(error, self._census)
            self._close_port(job)
            self._close_output(job)
            self._close_limit_pipe(job)
            job.clean_up()

    def _read_requests(self) -> None:
        self._backlog += self._requests.read()
        if self._requests.at_end:
            self._unwatch(self._requests.descriptor)

    def _take_requests(self) -> None:
        try:
            for _ in range(min(len(self._backlog), _REQUESTS_PER_TURN)):
                self._take_request(self._backlog.popleft())
        except Exception as error:
            # The runner may be of another release. Hanging up has it report what we printed.
            _print_error(error)
            self._backlog.clear()
            self._requests.at_end = True
            self._unwatch(self._requests.descriptor)
            self._replies.hang_up()

    def _take_request(self, line: bytes) -> None:
        if line == PING:
            self._replies.note_ping()
            return
        request = decode_request(line)
        if isinstance(request, Launch):
            self._take_job(request)
        elif isinstance(request, Confinement):
            spawning.warm_up(request)
        elif request in self._jobs:
            self._guard(Job.cancel, self._jobs[request])

    def _take_job(self, launch: Launch) -> None:
        if not self._has_descriptors():
            problem = Problem("supervisor_full", {"limit": self._descriptor_limit.hard})
            self._replies.note_refusal(launch.attempt, problem)
            return
        try:
            receipt = HeldReceipt.take(launch.attempt, launch.receipt_path)
        except OSError as error:
            problem = Problem("supervisor_failed", {"cause": cause_of(error)})
            self._replies.note_refusal(launch.attempt, problem)
            return
        if receipt is None:
            self._replies.note_release(launch.attempt)
            return
        job = Job(launch, receipt)
        self._jobs[job.attempt] = job
        self._unstarted.append(job)

    def _has_descriptors(self) -> bool:
        """Tell whether one more job would leave the others all the files that they may need."""
        needed = (
            _DESCRIPTORS_PER_JOB * len(self._jobs)
            + _DESCRIPTORS_PER_PIPE * len(self._handlers)
            + _DESCRIPTORS_PER_LISTENER * len(self._mediators)
            + _DESCRIPTORS_PER_START * len(self._unstarted)
            + _SPARE_DESCRIPTORS
        )
        return self._descriptor_limit.allow(needed)

    def _start_jobs(self) -> None:
        """Start this turn's jobs, with as little as possible between one spawn and the next.

        Each spawn leaves the CPU's caches cold, so other work is cheaper if it is done together.
        """
        if not self._unstarted:
            return
        jobs, self._unstarted = self._unstarted, []
        with priorities.raised_oom_score():
            for job in jobs:
                if job.attempt in self._jobs:
                    self._guard(self._start, job)
        for job in jobs:
            self._watch_job(job)

    def _start(self, job: Job) -> None:
        try:
            job.start(self._descriptor_limit)
        except CannotLaunch as refusal:
            del self._jobs[job.attempt]
            self._replies.note_refusal(job.attempt, refusal.problem)

    def _watch_job(self, job: Job) -> None:
        self._watch_port(job)
        self._watch_output(job)
        if job.limit_pipe:
            self._watch(job.limit_pipe.descriptor, partial(self._guard, self._take_limits, job))

    def _watch_output(self, job: Job) -> None:
        if job.output:
            self._watch(job.output.descriptor, partial(self._guard, self._take_output, job))

    def _take_output(self, job: Job) -> None:
        """Read no more until this has been logged. So a job that prints much waits for that."""
        assert job.output
        self._unwatch(job.output.descriptor)
        self._chores.add(job, self._drain_and_watch(job))

    def _drain_and_watch(self, job: Job) -> Steps[None]:
        yield from self._drain(job)
        self._watch_output(job)

    def _drain(self, job: Job) -> Steps[None]:
        """Move some of a job's output to its log, and close that once nobody can write more."""
        if job.output and not (yield from job.output.drain()):
            self._close_output(job)

    def _close_output(self, job: Job) -> None:
        if job.output:
            self._unwatch(job.output.descriptor)
            job.output.close()
            job.output = None
            if job in self._background:
                self._background.remove(job)
                job.clean_up()

    def _take_limits(self, job: Job) -> None:
        assert job.limit_pipe
        for limit in job.limit_pipe.read():
            self._time_limits[limit.shell.pid] = (limit, job)
        if job.limit_pipe.at_end:
            self._close_limit_pipe(job)

    def _close_limit_pipe(self, job: Job) -> None:
        if job.limit_pipe:
            self._unwatch(job.limit_pipe.descriptor)
            os.close(job.limit_pipe.descriptor)
            job.limit_pipe = None

    def _watch_port(self, job: Job) -> None:
        if job.port:
            self._watch(job.port.descriptor, partial(self._guard, self._start_agent, job))

    def _start_agent(self, job: Job) -> None:
        assert job.port
        self._unwatch(job.port.descriptor)
        try:
            job.port.start_agent()
        except OSError:
            self._close_port(job)

    def _agent_exited(self, job: Job, status: int) -> None:
        assert job.port
        if job.port.agent_exited(status):
            self._watch_port(job)
        else:
            self._close_port(job)

    def _close_port(self, job: Job) -> None:
        if job.port:
            self._unwatch(job.port.descriptor)
            job.port.close()
            job.port = None

    def _reap(self) -> None:
        """Pass on the exits of jobs, of their orphans and of agents."""
        by_pid = {job.pid: job for job in self._jobs.values() if not job.has_exited}
        by_agent_pid = {job.port.agent_pid: job for job in self._jobs.values() if job.port}
        with suppress(ChildProcessError):
            while child := os.waitid(os.P_ALL, 0, _PEEK):
                # A mark can be read only until its process is reaped.
                mark = 0 if child.si_pid in by_pid else marks.read(child.si_pid)
                pid, status, usage = os.wait4(child.si_pid, os.WNOHANG | os.WUNTRACED)
                if not pid:
                    continue  # It had been suspended, and has gone on since.
                if os.WIFSTOPPED(status):
                    if pid in by_agent_pid:  # It would never answer its job's call.
                        os.kill(pid, signal.SIGKILL)
                elif pid in by_pid:
                    self._guard(partial(Job.exited, status=status, usage=usage), by_pid[pid])
                elif pid in by_agent_pid:
                    self._guard(partial(self._agent_exited, status=status), by_agent_pid[pid])
                elif job := self._job_with(mark):
                    job.orphan_exited(usage)

    def _job_with(self, mark: int) -> Job | None:
        return next((job for job in self._jobs.values() if mark in job.processes.marks), None)

    def _tend_time_limits(self) -> None:
        now = time.monotonic()
        for pid, (limit, job) in list(self._time_limits.items()):
            try:
                obstacle = limit.obstacle
                is_watched = now < limit.deadline or limit.advance(now, self._census)
                if limit.obstacle != obstacle and job.attempt in self._jobs:
                    job.report_obstacle(limit.obstacle)
                if not is_watched:
                    del self._time_limits[pid]
            except Exception as error:
                _print_error(error)
                limit.shell.send(signal.SIGCONT)  # It may have been held.
                del self._time_limits[pid]

    def _tend_jobs(self) -> None:
        """Stop the jobs that must stop, and release those that are over."""
        now = time.monotonic()
        if now >= self._check_files_at:
            self._check_files_at = now + _CHECK_FILES_EVERY
            for job in list(self._jobs.values()):
                self._guard(Job.check_files, job)
        tend = partial(self._tend, now)
        for job in list(self._jobs.values()):
            self._guard(tend, job)

    def _tend(self, now: float, job: Job) -> None:
        job.advance(now, self._census)
        if not job.is_over():
            return
        if not job.is_measured:
            job.measure()
            self._close_port(job)
            self._chores.add(job, self._take_last_words(job))
        if job not in self._chores and (ending := job.record_end()):
            del self._jobs[job.attempt]
            self._replies.note_end(job.attempt, ending)
            if job.output:
                self._background.add(job)
            else:
                job.clean_up()

    def _take_last_words(self, job: Job) -> Steps[None]:
        yield from self._drain(job)  # What is left in the pipe,
        yield from self._drain(job)  # and then its end.
        yield from job.read_side_files()

    def _is_draining(self) -> bool:
        """Tell whether a process that outlived its job needs us.

        Each change wakes the runner, so listeners count only once all jobs have ended.
        """
        if self._background:
            return True
        if self._jobs or not self._mediators:
            return False
        self._mediators.attend()  # This forgets the listener of a job that has just ended.
        return bool(self._mediators)

    def _reply(self) -> None:
        """Tell the runner, if it is still there, what has changed."""
        self._replies.send(draining=self._is_draining())
        if self._replies.is_behind:
            self._watch(self._replies.descriptor, self._reply, select.POLLOUT)
        else:
            self._unwatch(self._replies.descriptor)


def _print_error(error: Exception) -> None:
    """Write a traceback to the supervisor's log, unless the disk is full."""
    with suppress(OSError):
        sys.excepthook(type(error), error, error.__traceback__)
