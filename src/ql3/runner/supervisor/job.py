"""One job, from taking its receipt to writing its end there."""

import os
import time
from contextlib import ExitStack, suppress
from functools import partial
from resource import struct_rusage

from ql3.runner import logs, marks, receipts
from ql3.runner.census import Census
from ql3.runner.job_processes import JobProcesses
from ql3.runner.reports import CannotLaunch, Ending, EndState, Problem, cause_of
from ql3.runner.supervisor import peak_memory, priorities, spawning, time_limits
from ql3.runner.supervisor.agent_port import AgentPort
from ql3.runner.supervisor.chores import Steps
from ql3.runner.supervisor.descriptors import DescriptorLimit
from ql3.runner.supervisor.fence_watch import FenceWatch
from ql3.runner.supervisor.held_receipt import HeldReceipt
from ql3.runner.supervisor.job_secrets import JobSecrets
from ql3.runner.supervisor.output import Output, open_pipe
from ql3.runner.supervisor.protocol import Agent, Launch
from ql3.runner.supervisor.side_files import SideFiles
from ql3.runner.supervisor.time_limits import LimitPipe
from ql3.runner.supervisor.usage_limits import UsageLimits
from ql3.runner.termination import Termination

_KILLED_BY_SIGNAL = 128
"""A shell adds the signal's number to this, for the exit code of a process that was killed."""


class Job:
    """The processes of one Attempt, whose receipt we hold locked."""

    def __init__(self, launch: Launch, receipt: HeldReceipt) -> None:
        self._launch = launch
        self._receipt = receipt
        self._claimed_ms = receipt.claim.uptime_ms
        self._start_offset_ms = 0
        self._log = logs.Writer(launch.log_path, launch.log_limit)
        self._secrets = JobSecrets(launch.secrets)
        self._side_files: SideFiles | None = None
        self._times_out_at: float | None = None
        self._fence = FenceWatch(launch.fence) if launch.fence else None
        self._usage_limits: UsageLimits | None = None
        self._session_needs_nice = False
        self._reaped_cpu_ms = 0.0
        self._peak_memory_bytes = 0
        self._needs_clean_up = False
        self._stopped_as: EndState | None = None
        self._stopped_for: Problem | None = None
        self._termination: Termination | None = None
        self._ending: Ending | None = None
        self.attempt = launch.attempt
        self.pid = 0
        self.processes = JobProcesses(receipt.mark, leader=None)
        self.output: Output | None = None
        self.port: AgentPort | None = None
        self.limit_pipe: LimitPipe | None = None

    def start(self, limit: DescriptorLimit) -> None:
        """Start the job, unless it has been cancelled or its fence has passed.

        Raise `CannotLaunch` if its receipt cannot say so, and release that.
        """
        try:
            self._receipt.record_starting()
        except OSError as error:
            self._receipt.release()
            raise CannotLaunch(Problem("supervisor_failed", {"cause": cause_of(error)})) from None
        self._note_start_time()
        if self._receipt.stop_requested or self._stopped_as:
            self._ending = Ending(state="cancelled")
            return
        if self._fence and self._fence.is_reached():
            self._ending = Ending(state="lost", error=Problem("fenced", {}))
            return
        variables = self._launch.environment.items()
        try:
            environment = {name.encode(): value.encode() for name, value in variables}
            if self._launch.agent:
                self._spawn_with_agent(self._launch.agent, environment, limit)
            else:
                self._spawn(environment, limit, inherited=[])
        except (OSError, ValueError) as error:
            self._ending = spawning.failure(self._launch, error)
            return
        settings = self._launch.process
        if settings.timeout_ms:
            self._times_out_at = time.monotonic() + settings.timeout_ms / 1000
        if settings.memory_bytes or settings.cpu_time_ms:
            self._usage_limits = UsageLimits(self.processes, settings)
        if settings.nice:
            self._renice_session()

    def _note_start_time(self) -> None:
        start_ms = receipts.uptime_ms()
        if self._launch.not_before_ms:
            # The database dates its claim at that instant, though it was made a moment earlier.
            wait_ms = round(spawning.seconds_until(self._launch.not_before_ms) * 1000)
            self._claimed_ms = start_ms + wait_ms
        self._start_offset_ms = max(0, start_ms - self._claimed_ms)

    def _spawn(
        self, environment: dict[bytes, bytes], limit: DescriptorLimit, *, inherited: list[int]
    ) -> None:
        """Start the first process, and note it in the receipt."""
        launch = self._launch
        reader, writer = open_pipe(launch.identity)
        self.output = Output(reader, self._log, self._secrets)
        spawn = partial(
            spawning.spawn, launch, environment, output=writer, inherited=inherited, limit=limit
        )
        try:
            with marks.passed_on(self._receipt.mark):
                leader = priorities.call_with_nice(launch.process.nice, spawn)
        finally:
            os.close(writer)
        self.pid = leader.pid
        self.processes = JobProcesses(self._receipt.mark, leader)
        self._needs_clean_up = True
        self._receipt.record_start(leader)

    def _spawn_with_agent(
        self, agent: Agent, environment: dict[bytes, bytes], limit: DescriptorLimit
    ) -> None:
        """Start a QingLong job, which also gets a port, side files and a pipe for time limits."""
        self.port = AgentPort(agent, self._secrets)
        environment[b"QL3_PORT"] = b"%d" % self.port.number
        self._side_files = SideFiles()
        self._side_files.take_large_values(environment)
        with ExitStack() as afterwards, ExitStack() as on_failure:
            reader, writer = time_limits.open_pipe()
            afterwards.callback(os.close, writer)
            on_failure.callback(os.close, reader)
            inherited = self._side_files.descriptors | {b"QL3_LIMITS_FD": writer}
            environment |= {name: b"%d" % number for name, number in inherited.items()}
            self._spawn(environment, limit, inherited=list(inherited.values()))
            on_failure.pop_all()
        self.limit_pipe = LimitPipe(reader, self.processes, self._launch.kill_grace_ms)

    def _renice_session(self) -> None:
        is_done = priorities.renice_session(self.pid, self._launch.process.nice)
        self._session_needs_nice = not is_done

    @property
    def has_exited(self) -> bool:
        """Whether the first process is gone, so that its pid may be another's."""
        return self._ending is not None

    @property
    def deadline(self) -> float | None:
        """When `advance` next has something to do."""
        due_at = self._times_out_at
        if self._termination:
            due_at = None if self._termination.is_over else self._termination.deadline
        elif self._fence and not self._ending:
            fenced_at = time.monotonic() + self._fence.seconds_until_term()
            due_at = min(fenced_at, due_at or fenced_at)
        if self._usage_limits and not self.is_over():
            measured_at = self._usage_limits.deadline
            due_at = min(measured_at, due_at or measured_at)
        return due_at

    def advance(self, now: float, census: Census) -> None:
        """Stop the job if it has reached a limit or its fence, or go on with stopping it."""
        if self._ending and self.is_over():
            return
        if not self._stopped_as and self._times_out_at and now >= self._times_out_at:
            self._stop("timed_out")
        if self._usage_limits and now >= self._usage_limits.deadline:
            self._keep_usage_limits(self._usage_limits, census)
        if self._fence:
            self._keep_fence(self._fence, now)
        if self._termination:
            self._termination.advance(now, census)
            self.report_obstacle(self._termination.obstacle)

    def _keep_usage_limits(self, limits: UsageLimits, census: Census) -> None:
        """Kill a job that is over a limit. It gets no grace, in which it would take more."""
        problem = limits.check(census, reaped_cpu_ms=round(self._reaped_cpu_ms))
        if problem is None:
            return
        if not self._stopped_as:
            self._stop("failed", problem)
        assert self._termination
        self._termination.kill_by(time.monotonic())

    def report_obstacle(self, obstacle: Problem | None) -> None:
        """Let the runner know which process has outlasted KILL, or that none is left."""
        self._receipt.record_obstacle(obstacle)

    def _keep_fence(self, fence: FenceWatch, now: float) -> None:
        """See that the job is gone by the fence, even if it is being stopped for another reason."""
        if not fence.is_reached():
            return
        if not self._stopped_as and not self._ending:
            self._stop("lost", Problem("fenced", {}))
        if self._termination:
            self._termination.kill_by(now + fence.seconds_until_kill())

    def check_files(self) -> None:
        """Follow the fence, keep the receipt whole, and heed an intent to kill in it."""
        if self._fence:
            self._fence.refresh()
        self._receipt.check()
        if self._receipt.stop_requested:
            self.cancel()
        if self._session_needs_nice and not self._ending:
            self._renice_session()

    def cancel(self) -> None:
        """Stop the job, unless it has ended or is being stopped."""
        if not self._stopped_as and not self._ending:
            self._stop("cancelled")

    def _stop(self, state: EndState, problem: Problem | None = None) -> None:
        self._stopped_as = state
        self._stopped_for = problem
        self._termination = Termination(self.processes, self._launch.kill_grace_ms)

    def exited(self, status: int, usage: struct_rusage) -> None:
        """Note how the first process ended."""
        code = os.waitstatus_to_exitcode(status)
        self._times_out_at = None
        self._add_usage(usage)
        state: EndState = "failed" if code else "succeeded"
        self._ending = Ending(
            state=self._stopped_as or state,
            exit_code=code if code >= 0 else _KILLED_BY_SIGNAL + abs(code),
            error=self._stopped_for,
        )
        if self._termination:
            self._termination.look_again()

    def orphan_exited(self, usage: struct_rusage) -> None:
        """Count a process that outlived its parent."""
        self._add_usage(usage)

    def _add_usage(self, usage: struct_rusage) -> None:
        self._reaped_cpu_ms += (usage.ru_utime + usage.ru_stime) * 1000
        self._peak_memory_bytes = max(self._peak_memory_bytes, peak_memory.of_job(usage) or 0)

    def is_over(self) -> bool:
        """Tell whether its command has exited and, if it was stopped, all its processes too."""
        if self._ending is None:
            return False
        return self._termination is None or self._termination.is_over

    @property
    def is_measured(self) -> bool:
        """Whether its Ending has its times and usage."""
        return self._ending is not None and self._ending.end_offset_ms is not None

    def measure(self) -> None:
        """Add its times and usage to the Ending of a job that is over."""
        assert self._ending
        self._termination = None
        self._ending = self._ending._replace(
            start_offset_ms=self._start_offset_ms,
            end_offset_ms=max(0, receipts.uptime_ms() - self._claimed_ms),
        )
        if self.pid:
            self._ending = self._with_usage(self._ending)

    def read_side_files(self) -> Steps[None]:
        """Add to the Ending what the job left in its side files, and close those."""
        assert self._ending
        if self._side_files:
            origin = yield from self._side_files.origin(self._secrets)
            messages = yield from self._side_files.messages(self._secrets)
            self._ending = self._ending._replace(origin=origin, messages=messages)
            self._side_files.close()
            self._side_files = None

    def record_end(self) -> Ending | None:
        """Write and return the Ending, and unlock the receipt, unless a full disk refuses that."""
        assert self._ending
        self._ending = self._with_log_sizes(self._ending)
        if not self._receipt.record_end(self._ending):
            return None
        self._receipt.release()
        return self._ending

    def clean_up(self) -> None:
        """Remove the job's temporary folder, once."""
        if self._needs_clean_up:
            self._needs_clean_up = False
            spawning.clean_up(self._launch)

    def abandon(self, error: Exception, census: Census) -> None:
        """Kill a job that we have failed to watch, record what can be, and unlock its receipt.

        The runner sees to it that all its processes are gone.
        """
        ending = self._ending
        if ending is None or not self.is_over():
            problem = Problem("supervision_failed", {"cause": cause_of(error)})
            ending = Ending(state="lost", error=problem)
            with suppress(Exception):
                census.begin_turn()  # The job may be younger than this turn's Listing.
                Termination(self.processes, grace_ms=0).advance(time.monotonic(), census)
        with suppress(Exception):
            self._receipt.record_end(self._with_log_sizes(ending))
        self._receipt.release()
        if self._side_files:
            self._side_files.close()

    def _with_log_sizes(self, ending: Ending) -> Ending:
        if self.output:  # Otherwise closing it has left the mark.
            self._log.mark_dropped()
        return ending._replace(log_bytes=self._log.size, dropped_bytes=self._log.dropped_bytes)

    def _with_usage(self, ending: Ending) -> Ending:
        cpu_ms = round(self._reaped_cpu_ms)
        memory_bytes = self._peak_memory_bytes
        if self._usage_limits:
            cpu_ms = max(cpu_ms, self._usage_limits.cpu_ms)
            memory_bytes = max(memory_bytes, self._usage_limits.excess_memory_bytes)
        return ending._replace(cpu_ms=cpu_ms, peak_memory_bytes=memory_bytes or None)
