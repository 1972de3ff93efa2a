"""What a runner tells of a job. The supervisor shares these, so they need no library."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

AttemptKey = tuple[int, int]
"""A Run's id, and the number of one of its Attempts."""

EndState = Literal["succeeded", "failed", "timed_out", "cancelled", "lost"]

ProblemCode = Literal[
    "account_missing",
    "account_needs_root",
    "folder_unusable",
    "granted_path_is_link",
    "program_unusable",
    "sandbox_failed",
    "sandbox_missing",
    "sandbox_folders_unusable",
    "scripts_unusable",
    "spawn_failed",
    "value_too_large",
    "supervisor_died",
    "machine_restarted",
    "fenced",
    "memory_limit",
    "cpu_limit",
    "kill_denied",
    "kill_pending",
    "receipt_damaged",
    "receipt_unreadable",
    "supervision_failed",
    "supervisor_failed",
    "supervisor_full",
    "supervisor_stalled",
    "supervisor_vanished",
]


class Problem(NamedTuple):
    """Why a job did not start, was killed or lost, or cannot be killed.

    The daemon puts it into words.
    """

    code: ProblemCode
    parameters: dict[str, str | int]


def cause_of(error: Exception) -> str:
    """Return an error as the `cause` of a Problem."""
    if not isinstance(error, OSError):
        return f"{type(error).__name__}: {error}"
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    return error.strerror or str(error)


class CannotLaunch(Exception):
    """The runner cannot even try to start a job."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class Ending(NamedTuple):
    """How a job ended. Offsets count from its claim. The fields' names are a receipt's keys."""

    state: EndState
    exit_code: int | None = None
    error: Problem | str | None = None
    """Release 0.1.0 wrote a sentence here."""
    start_offset_ms: int | None = None
    end_offset_ms: int | None = None
    cpu_ms: int | None = None
    peak_memory_bytes: int | None = None
    log_bytes: int = 0
    messages: Sequence[Sequence[str]] = ()
    """The title and text of each notification that the job asked for."""
    origin: str | None = None
    """The commit that its script came from, if a subscription pulled it."""
    dropped_bytes: int = 0
    """How much of its output the disk had no room for, or refused."""
