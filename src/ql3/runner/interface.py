"""The seam between the daemon and whatever runs its jobs: specs go in, and events come back.

Nothing here names a uid or a path of the host, other than what a Task itself states. So a runner
may just as well work on another machine.
"""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Protocol

from msgspec import Struct

from ql3.runner.process_settings import ProcessSettings
from ql3.runner.reports import AttemptKey, Ending, Problem


class Folder(Enum):
    """A working directory whose path only the runner knows."""

    HOME = "home"
    """The home of the job's account."""
    SCRIPTS = "scripts"
    """The scripts of the job's Project."""


class JobSpec(Struct, kw_only=True):
    """What to run for one Attempt."""

    attempt: AttemptKey
    project_id: str
    argv: list[str]
    environment: dict[str, str]
    """It goes on top of what the runner gives every job, such as PATH and HOME."""
    secrets: list[str]
    """The texts to mask in all that the job prints or sends."""
    account: str | None
    """The name of the account to run as, or None for the runner's default."""
    folder: str | Folder
    process: ProcessSettings
    qinglong: bool
    """Whether the job gets the `task` command and the rest of what a QingLong script expects."""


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


JobEvent = JobEnded | JobLost | JobWithdrawn


class Runner(Protocol):
    """Runs jobs, each at most once, and can tell what became of them even after a restart.

    An Attempt goes through `reserve`, the commit of its claim, `start`, `collect`, the commit of
    its outcome, and `forget`. The caller may die between any two of these.
    """

    def reserve(self, attempt: AttemptKey) -> None:
        """Note an Attempt before its claim commits, so that it can be proved not to have run."""

    def start(self, specs: Sequence[JobSpec], not_before_ms: int | None = None) -> None:
        """Start reserved jobs, at once or at an instant that is a few milliseconds away."""

    def stop(self, attempt: AttemptKey) -> None:
        """Ask for a job to be ended, whoever started it."""

    def collect(self, attempts: Iterable[AttemptKey]) -> list[JobEvent]:
        """Return an event for each of the Attempts that is over. It repeats until `forget`."""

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

    def warm_up(self) -> None:
        """Get ready for a job that is about to be due."""

    def close(self) -> None:
        """Give up what is held for starting jobs, until the next one. Running jobs go on."""
