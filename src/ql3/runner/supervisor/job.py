"""One job, from taking its receipt to writing its end there."""

import os
import subprocess
import time
from contextlib import ExitStack, suppress
from functools import partial
from resource import struct_rusage
from typing import Self

from ql3.runner import logs, processes, receipts
from ql3.runner.receipts import Leader
from ql3.runner.reports import Ending, EndState, Problem
from ql3.runner.supervisor import spawning, time_limits
from ql3.runner.supervisor.agent_port import AgentPort
from ql3.runner.supervisor.fence_watch import FenceWatch
from ql3.runner.supervisor.output import Output
from ql3.runner.supervisor.protocol import Launch
from ql3.runner.supervisor.side_files import SideFiles
from ql3.runner.supervisor.termination import Termination
from ql3.runner.supervisor.time_limits import LimitPipe

_KILLED_BY_SIGNAL = 128
"""A shell adds the signal's number to this, for the exit code of a process that was killed."""


class Job:
    """The processes of one Attempt, whose receipt we hold locked."""

    def __init__(self, launch: Launch, *, receipt: int, claimed_ms: int) -> None:
        self._launch = launch
        self._receipt = receipt
        self._receipt_size = 0
        self._claimed_ms = claimed_ms
        self._log = logs.Writer(launch.log_path, launch.log_limit)
        self._secrets = [secret.encode() for secret in launch.secrets]
        self._process: subprocess.Popen[bytes] | None = None
        self._side_files: SideFiles | None = None
        self._times_out_at: float | None = None
        self._fence = FenceWatch(launch.fence) if launch.fence else None
        self._stopped_as: EndState | None = None
        self._termination: Termination | None = None
        self._ending: Ending | None = None
        self.attempt = launch.attempt
        self.pid = 0
        self.output: Output | None = None
        self.port: AgentPort | None = None
        self.limit_pipe: LimitPipe | None = None

        start_ms = receipts.uptime_ms()
        if launch.not_before_ms:
            # The database dates its claim at that instant, though it was made a moment earlier.
            wait_ms = round(spawning.seconds_until(launch.not_before_ms) * 1000)
            self._claimed_ms = start_ms + wait_ms
        self._start_offset_ms = max(0, start_ms - self._claimed_ms)

    @classmethod
    def take(cls, launch: Launch) -> Self | None:
        """Lock an Attempt's receipt and start its job.

        Return None if it is not ours to start: it was withdrawn, or its start cannot be recorded.
        """
        file = receipts.open_existing(launch.receipt_path)
        if file is None:
            return None
        receipts.lock(file)
        receipt = receipts.read(file)
        untouched = receipt.words <= {"claimed", "stop"}
        if not (receipt.claim and untouched and _record_starting(file)):
            os.close(file)
            return None
        job = cls(launch, receipt=file, claimed_ms=receipt.claim.uptime_ms)
        if "stop" in receipt.words:
            job._ending = Ending(state="cancelled")
        else:
            job._start()
        return job

    def _start(self) -> None:
        try:
            leader = self._spawn()
        except OSError as error:
            self._ending = spawning.failure(self._launch, error)
            return
        if self._launch.process.timeout_ms:
            self._times_out_at = time.monotonic() + self._launch.process.timeout_ms / 1000
        with suppress(OSError):
            receipts.append(self._receipt, "started", leader)

    def _spawn(self) -> Leader:
        """Start the first process, with its pipes and whatever else it inherits."""
        launch = self._launch
        environment = {name.encode(): value.encode() for name, value in launch.environment.items()}
        inherited: dict[bytes, int] = {}
        with ExitStack() as writers, ExitStack() as readers_on_failure:
            output, output_writer = os.pipe()
            writers.callback(os.close, output_writer)
            readers_on_failure.callback(os.close, output)
            if launch.agent:
                self.port = AgentPort(launch.agent)
                self._side_files = SideFiles()
                self._side_files.take_large_values(environment)
                limits, limits_writer = time_limits.open_pipe()
                writers.callback(os.close, limits_writer)
                readers_on_failure.callback(os.close, limits)
                inherited = self._side_files.descriptors | {b"QL3_LIMITS_FD": limits_writer}
                environment |= {name: b"%d" % number for name, number in inherited.items()}
            self._process = spawning.spawn(
                launch, environment, output=output_writer, inherited=list(inherited.values())
            )
            readers_on_failure.pop_all()

        self.pid = self._process.pid
        leader = Leader(pid=self.pid, start_ticks=processes.start_ticks(self.pid))
        self.output = Output(output, self._log, self._secrets)
        if launch.agent:
            self.limit_pipe = LimitPipe(limits, leader, launch.kill_grace_ms)
        return leader

    @property
    def deadline(self) -> float | None:
        """When `advance` next has something to do."""
        if self._termination:
            return self._termination.deadline
        if self._fence and not self._ending:
            fenced_at = time.monotonic() + self._fence.seconds_until_term()
            return min(fenced_at, self._times_out_at or fenced_at)
        return self._times_out_at

    def advance(self, now: float) -> None:
        """Stop the job if it has timed out or reached its fence, or go on with stopping it."""
        if not self._stopped_as and self._times_out_at and now >= self._times_out_at:
            self._stop("timed_out")
        if self._fence:
            self._keep_fence(self._fence, now)
        if self._termination:
            self._termination.advance(now)

    def _keep_fence(self, fence: FenceWatch, now: float) -> None:
        """See that the job is gone by the fence, even if it is being stopped for another reason."""
        if fence.seconds_until_term() > 0:
            return
        fence.refresh()
        if fence.seconds_until_term() > 0:
            return
        if not self._stopped_as and not self._ending:
            self._stop("lost")
        if self._termination:
            self._termination.kill_by(now + fence.seconds_until_kill())

    def look_for_stop(self) -> None:
        """Stop the job if its receipt has gained the intent to kill. Follow its fence too."""
        if self._fence:
            self._fence.refresh()
        if self._stopped_as or self._ending:
            return
        size = os.fstat(self._receipt).st_size
        if size != self._receipt_size:
            self._receipt_size = size
            if "stop" in receipts.read(self._receipt).words:
                self._stop("cancelled")

    def _stop(self, state: EndState) -> None:
        self._stopped_as = state
        send = partial(processes.signal_group, self.pid)
        self._termination = Termination(send, self._launch.kill_grace_ms)

    def exited(self, status: int, usage: struct_rusage) -> None:
        """Note how the first process ended."""
        assert self._process
        code = os.waitstatus_to_exitcode(status)
        self._process.returncode = code  # Otherwise Popen would wait for the pid again.
        self._times_out_at = None
        state: EndState = "failed" if code else "succeeded"
        self._ending = Ending(
            state=self._stopped_as or state,
            exit_code=code if code >= 0 else _KILLED_BY_SIGNAL + abs(code),
            error=Problem("fenced", {}) if self._stopped_as == "lost" else None,
            cpu_ms=round((usage.ru_utime + usage.ru_stime) * 1000),
            peak_memory_bytes=usage.ru_maxrss * 1024,
        )

    def is_over(self) -> bool:
        """Tell whether its command has exited and, if it was stopped, its process group too."""
        if self._ending is None:
            return False
        return self._termination is None or self._termination.is_over()

    def record_end(self) -> bool:
        """Write the Ending and unlock the receipt. Return False while a full disk refuses that."""
        assert self._ending
        if self._ending.end_offset_ms is None:
            self._ending = self._completed(self._ending)
            self._termination = None
        try:
            receipts.append(self._receipt, "ended", self._ending._replace(log_bytes=self._log.size))
        except OSError:
            return False
        os.close(self._receipt)
        return True

    def _completed(self, ending: Ending) -> Ending:
        """Add the job's times, and what it left in its side files, which this closes."""
        ending = ending._replace(
            start_offset_ms=self._start_offset_ms,
            end_offset_ms=max(0, receipts.uptime_ms() - self._claimed_ms),
        )
        if self._side_files:
            ending = ending._replace(
                origin=self._side_files.origin(),
                messages=self._side_files.messages(self._secrets),
            )
            self._side_files.close()
        return ending


def _record_starting(receipt: int) -> bool:
    try:
        receipts.append(receipt, "starting")
    except OSError:
        return False
    return True
