"""The seam between the daemon and whatever runs its jobs: specs go in, and events come back.

Neither names a path of the host that its Task does not, so a runner may work on another machine.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from ql3.model.runs.run import Containment
from ql3.runner.job_spec import JobSpec
from ql3.runner.reports import AttemptKey, Ending, Problem

BURST = 32
"""So many jobs at once are worth more preparation than one."""


class JobEnded(Struct, kw_only=True):
    """The job ran to its end, was stopped, or could not start."""

    attempt: AttemptKey
    ending: Ending


class JobLost(Struct, kw_only=True):
    """The job may have started, and how it ended cannot be known."""

    attempt: AttemptKey
    problem: Problem
    log_bytes: int


class JobWithdrawn(Struct, kw_only=True):
    """The job never started, and never will."""

    attempt: AttemptKey
    problem: Problem | None = None
    """What kept it from starting, unless it was merely never handed over."""


JobEvent = JobEnded | JobLost | JobWithdrawn


class Runner(Protocol):
    """Runs jobs, each at most once, and can tell what became of them even after a restart.

    An Attempt goes through `reserve`, the commit of its claim, `start`, `collect`, the commit of
    its outcome, and `forget`. The caller may die between any two of these.
    """

    def containment(self, spec: JobSpec) -> Containment | None:
        """Return what will contain a job that asks for the sandbox, if it can start at all."""

    def reserve(self, attempt: AttemptKey) -> None:
        """Note an Attempt before its claim commits, so that it can be proved not to have run."""

    def start(self, specs: Sequence[JobSpec], not_before_ms: int | None = None) -> None:
        """Start reserved jobs, at once or at an instant that is a few milliseconds away."""

    def stop(self, attempt: AttemptKey) -> None:
        """Ask for a job to be ended, whoever started it."""

    def extend_fence(self, seconds: float) -> None:
        """Let the fenced jobs, whoever started them, live for this long from now and no longer.

        They are stopped even if the caller has died, and end as lost. No job is fenced that
        starts before the first call.
        """

    def collect(self, attempts: Iterable[AttemptKey]) -> list[JobEvent]:
        """Return an event for each of the Attempts that is over. It repeats until `forget`."""

    def obstacles(self, attempts: Iterable[AttemptKey]) -> dict[AttemptKey, Problem | None]:
        """Tell for some of the Attempts which process cannot be killed, or that there is none.

        An Attempt is not over while its stopped job has a process.
        """

    def forget(self, attempt: AttemptKey) -> None:
        """Drop what is held of an Attempt whose outcome has been recorded."""

    def attempts(self) -> set[AttemptKey]:
        """Return every Attempt that has been reserved and not forgotten."""

    @property
    def watched(self) -> int:
        """The number of jobs whose ends will make one of `readers` ready. Others need polling."""

    @property
    def readers(self) -> list[int]:
        """The descriptors that call for `collect` when they can be read."""

    @property
    def writers(self) -> list[int]:
        """The descriptors that call for `collect` when they can be written."""

    def warm_up(self, jobs: int = 1) -> None:
        """Get ready for jobs that are about to be due. They need be counted only up to `BURST`."""

    def rest(self) -> None:
        """Save memory until the next job, where that is possible."""

    def close(self) -> None:
        """Give up what is held for starting jobs, until the next one. Running jobs go on."""
