"""The supervisor's loop. Orders arrive as lines on standard input; it leaves when that has closed and no job is left."""

import ctypes
import json
import os
import resource
import select
import signal
import time
from contextlib import suppress

from ql3.runner import receipts
from ql3.runner.supervisor.job import Job

_PR_SET_CHILD_SUBREAPER = 36
_LOOK_EVERY = 0.5


class Supervisor:
    def __init__(self) -> None:
        self._orders: int | None = os.dup(0)
        self._unread = b""
        self._jobs: list[Job] = []
        self._outputs: dict[int, Job] = {}
        """A process that a job left in the background may hold its output open after the job's end."""
        self._unattended: dict[int, Job] = {}
        """The jobs on whose sockets no agent is listening."""
        self._look_at = 0.0
        self._signals, ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._poll = select.poll()
        self._poll.register(self._orders, select.POLLIN)
        self._poll.register(self._signals, select.POLLIN)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Jobs inherit this as their input.
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        # At a shutdown everyone gets TERM. Staying until the jobs have ended records how they did.
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def run(self) -> None:
        while self._orders is not None or self._jobs or self._outputs:
            for descriptor, _ in self._poll.poll(self._pause_ms()):
                if descriptor == self._signals:
                    os.read(descriptor, 4096)
                elif descriptor in self._outputs:
                    self._drain(self._outputs[descriptor])
                elif descriptor in self._unattended:
                    self._answer(self._unattended[descriptor])
                elif descriptor == self._orders:
                    self._take_orders(descriptor)
            self._reap()
            self._tend()

    def _pause_ms(self) -> float | None:
        if not self._jobs:
            return None
        return (
            max(
                0,
                min(self._look_at, *(job.deadline or self._look_at for job in self._jobs))
                - time.monotonic(),
            )
            * 1000
        )

    def _take_orders(self, orders: int) -> None:
        data = os.read(orders, 65_536)
        if not data:
            self._poll.unregister(orders)
            self._orders = None
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            if line:
                self._start(json.loads(line))
            else:
                self._look_at = 0

    def _start(self, order: dict[str, object]) -> None:
        _allow_descriptors(8 * len(self._jobs) + 2 * len(self._outputs) + 64)
        receipt = receipts.open_existing(str(order["receipt"]))
        if receipt is not None and (job := Job(order, receipt)).start():
            self._jobs.append(job)
            self._watch_port(job)
            if job.output is not None:
                self._outputs[job.output] = job
                self._poll.register(job.output, select.POLLIN)
            return
        if receipt is not None:
            os.close(receipt)
        _let_go([order["attempt"]])

    def _watch_port(self, job: Job) -> None:
        if job.port:
            self._unattended[job.port.descriptor] = job
            self._poll.register(job.port.descriptor, select.POLLIN)

    def _answer(self, job: Job) -> None:
        assert job.port
        self._poll.unregister(job.port.descriptor)
        del self._unattended[job.port.descriptor]
        try:
            job.port.answer()
        except OSError:
            self._close_port(job)

    def _agent_left(self, job: Job, status: int) -> None:
        assert job.port
        job.port.agent = None
        if status:  # Starting it again and again would hold the job's call for ever.
            self._close_port(job)
        else:
            self._watch_port(job)

    def _close_port(self, job: Job) -> None:
        if job.port:
            if self._unattended.pop(job.port.descriptor, None):
                self._poll.unregister(job.port.descriptor)
            job.port.close()
            job.port = None

    def _drain(self, job: Job) -> None:
        if job.output is not None and not job.drain():
            self._poll.unregister(job.output)
            del self._outputs[job.output]
            job.close_output()

    def _reap(self) -> None:
        by_pid = {job.pid: job for job in self._jobs}
        by_agent = {job.port.agent: job for job in self._jobs if job.port}
        with suppress(ChildProcessError):
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                if job := by_pid.get(ended[0]):
                    job.exited(*ended[1:])
                elif job := by_agent.get(ended[0]):
                    self._agent_left(job, ended[1])

    def _tend(self) -> None:
        now, ended = time.monotonic(), []
        if look := now >= self._look_at:
            self._look_at = now + _LOOK_EVERY
        for job in list(self._jobs):
            if look:
                job.look_for_stop()
            if job.deadline and job.deadline <= now:
                job.pass_deadline()
            if job.over:
                self._close_port(job)
                self._drain(job)  # What is left in the pipe,
                self._drain(job)  # and then its end.
                if job.record_end():
                    self._jobs.remove(job)
                    ended.append(job.attempt)
        _let_go(ended)


def _let_go(attempts: list[object]) -> None:
    if attempts:
        with suppress(BrokenPipeError):
            os.write(1, "".join(f"{json.dumps(attempt)}\n" for attempt in attempts).encode())


def _allow_descriptors(needed: int) -> None:
    """Only when needed, since jobs inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if needed > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 2 * needed), hard))


# A job's orphans become our children, so we see its process group end, and leave no zombie.
ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
Supervisor().run()
