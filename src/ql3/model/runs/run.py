"""Runs, their Attempts, and the Skips that stand where no Run does."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ql3.model.fields import Record

RunState = Literal[
    "queued", "running", "retry_wait", "succeeded", "failed", "timed_out", "cancelled", "lost"
]
AttemptState = Literal[
    "running", "succeeded", "failed", "timed_out", "cancelled", "lost", "withdrawn"
]
"""`withdrawn` is an Attempt that provably never started, so its Run returns to the queue."""
StopReason = Literal["user", "replaced", "superseded", "restored"]
SkipReason = Literal["missed", "overlap", "backlog", "superseded", "restored", "damaged"]

FAILURES = ("failed", "timed_out", "lost")


class NewRun(Record, kw_only=True):
    project_id: str
    task_id: str
    task_revision: int
    task_content_digest: str
    trigger_id: str | None = None
    trigger_revision: int | None = None
    trigger_content_digest: str | None = None
    scheduled_for_ms: int | None = None
    started_by: str | None = None
    """The user who asked, if no Trigger did."""
    retry_of: int | None = None
    created_at_ms: int
    not_before_ms: int
    exclusive: bool
    """Whether it must wait for the Task's running Runs."""
    node_label: str | None


class Run(NewRun, kw_only=True):
    run_id: int
    state: RunState
    attempt: int
    """The number of its newest Attempt; 0 before the first."""
    failures: int
    started_at_ms: int | None
    finished_at_ms: int | None
    exit_code: int | None
    stop_reason: StopReason | None
    error: str | None


class ActiveRun(NamedTuple):
    run_id: int | None
    trigger_id: str | None
    state: RunState


class Outcome(NamedTuple):
    """How an Attempt ended. Offsets count from its claim, so no node's wall clock is involved."""

    state: AttemptState
    exit_code: int | None = None
    error: str | None = None
    start_offset_ms: int | None = None
    end_offset_ms: int | None = None
    cpu_ms: int | None = None
    peak_memory_bytes: int | None = None
    log_bytes: int = 0
    messages: Sequence[Sequence[str]] = ()
    """The title and text of each notification that the job asked for."""
    origin: str | None = None


class Attempt(Record):
    run_id: int
    number: int
    node: str
    state: AttemptState
    started_at_ms: int
    finished_at_ms: int | None
    exit_code: int | None
    error: str | None
    cpu_ms: int | None
    peak_memory_bytes: int | None
    log_bytes: int
    log_expired: bool
    late_state: AttemptState | None
    late_exit_code: int | None
    """What its node reported after the Attempt had been given up as lost. It changes nothing."""
    origin: str | None
    """The commit that its script came from, if a subscription pulled it."""
    variables: dict[str, int]
    """The version of each Variable that it received."""


class Skip(Record):
    project_id: str
    trigger_id: str
    task_id: str
    first_ms: int
    last_ms: int
    reason: SkipReason
    behind_run_id: int | None = None
    daemon_down: bool = False


def state_after(run: Run, ended: AttemptState, retries: int, task_unchanged: bool) -> RunState:
    """Where a Run goes when its Attempt ends."""
    may_go_on = task_unchanged and run.stop_reason is None
    if ended == "withdrawn":
        return "queued" if may_go_on else "cancelled"
    if ended in FAILURES and may_go_on and run.failures < retries:
        return "retry_wait"
    return ended
