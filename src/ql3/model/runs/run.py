"""Runs, their Attempts, and the Skips that stand where no Run does."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ql3.model.fields import Record

Cause = Literal["schedule", "manual", "retry", "backfill", "after", "takeover"]
"""Why a Run exists. A Trigger admits those of `schedule` and `after`."""

RunState = Literal[
    "queued", "running", "retry_wait", "succeeded", "failed", "timed_out", "cancelled", "lost"
]
AttemptState = Literal[
    "running", "succeeded", "failed", "timed_out", "cancelled", "lost", "withdrawn"
]
"""`withdrawn` is an Attempt that provably never started, so its Run returns to the queue."""

Containment = Literal["sandbox", "account", "none"]
"""What contained the job of a sandboxed Task: the sandbox, only `job_user`, or nothing."""

StopReason = Literal["user", "replaced", "superseded", "restored", "idle"]
"""Why a Run ends as cancelled. With `idle`, its own job said that it had nothing to do."""

SkipReason = Literal[
    "missed",
    "overlap",
    "backlog",
    "superseded",
    "restored",
    "damaged",
    "unsupported",
    "blackout",
    "overflow",
]

FAILURES = ("failed", "timed_out", "lost")
"""The states, of a Run or an Attempt, that count as a failure."""


def shown_state(state: RunState, stop_reason: StopReason | None) -> str:
    """Return the word for a Run's state that people see. Nobody cancelled an idle Run."""
    return "idle" if state == "cancelled" and stop_reason == "idle" else state


class Followed(Record, kw_only=True):
    """The upstream Run that a follower's work comes after, as it was when it ended."""

    run_id: int
    task_id: str
    state: RunState
    node: str | None = None
    """Where its last Attempt ran, in a cluster."""
    parameters: dict[str, str] = {}
    """All that it handed down, also those that the follower does not declare and never sees."""


class Run(Record, kw_only=True):
    """One execution of a Task for a due time."""

    run_id: int
    project_id: str
    task_id: str
    task_revision: int
    task_content_digest: str
    cause: Cause
    due_at_ms: int
    """The time that its work is for. A retry, a takeover or a follower has that of its parent."""
    parent_run_id: int | None
    """The Run that it repeats, follows or takes over from. History may no longer hold that one."""
    parameters: dict[str, str]
    """The values in force: one for each name that its Task declares, defaults included."""
    given_parameters: dict[str, str] = {}
    """Those of them that it was given or inherited. A takeover keeps these, and no default."""
    trigger_id: str | None
    trigger_revision: int | None
    trigger_content_digest: str | None
    scheduled_for_ms: int | None
    """When its Trigger fired. No other Run of that Trigger has the same time."""
    started_by: str | None
    """The user who asked for it."""
    retry_of: int | None
    """Its parent, if its cause is `retry`."""
    created_at_ms: int
    not_before_ms: int
    exclusive: bool
    """Whether it must wait for the Task's running Runs."""
    node_label: str | None
    state: RunState
    attempt: int
    """The number of its newest Attempt; 0 before the first."""
    failures: int
    """How many Attempts have failed, with those of the Runs that it took over from."""
    started_at_ms: int | None
    finished_at_ms: int | None
    exit_code: int | None
    stop_reason: StopReason | None
    error: str | None
    taken_over_by: int | None = None
    """The Run of a newer Task revision that carries on its work."""
    inherited_trigger_id: str | None = None
    """For a takeover, the Trigger that asked for the work."""
    failed_run_id: int | None = None
    """For a takeover, the Run that has the last failed Attempt before it."""
    concluded_at_ms: int | None = None
    """When its result was recorded as final. Its followers fell due then."""
    backfill_id: int | None = None
    """The Backfill that asked for its work, or for that of the Run which it follows."""
    held_until_ms: int | None = None
    """The end of the Blackout's window for which it was last put off."""
    locks: list[str] = []
    """Those of its Task revision. It holds them while an Attempt of it is unfinished."""
    unattended: bool = False
    """Whether a webhook or a job started it, so that nobody saw a warning."""

    @property
    def is_put_off(self) -> bool:
        """Whether its `not_before_ms` was set by a Blackout."""
        return self.not_before_ms == self.held_until_ms

    followed: Followed | None = None
    """Set for a follower's Run, and kept by its retries and takeovers."""

    @property
    def shown_state(self) -> str:
        """Return the word for its state that people see."""
        return shown_state(self.state, self.stop_reason)

    @property
    def handed_down(self) -> dict[str, str]:
        """Return the parameters for its followers: its own, and those that only pass through."""
        return self.followed.parameters | self.parameters if self.followed else self.parameters

    @property
    def must_not_overlap(self) -> bool:
        """Tell whether other Runs wait for its end, so that a lost job must really be gone."""
        return self.exclusive or bool(self.locks)

    @property
    def triggered_for_ms(self) -> int | None:
        """Return its due time, if a Trigger admitted it. A follower's fired later than that."""
        return None if self.scheduled_for_ms is None else self.due_at_ms

    @property
    def asking_trigger_id(self) -> str | None:
        """Return the Trigger that asked for its work, of this Run or of one that it took over."""
        return self.trigger_id or self.inherited_trigger_id

    @property
    def task_key(self) -> tuple[str, str]:
        """Return the Project and the id of its Task."""
        return self.project_id, self.task_id

    @staticmethod
    def with_missing_fields(fields: dict[str, object]) -> dict[str, object]:
        """Return the JSON fields of a Run, with those that release 0.1.0 did not write.

        That release does not tell a follower from a scheduled Run, so both count as scheduled.
        """
        if "cause" in fields:
            return fields
        if fields.get("retryOf") is not None:
            cause = "retry"
        else:
            cause = "schedule" if fields.get("triggerId") else "manual"
        return fields | {
            "cause": cause,
            "dueAtMs": fields.get("scheduledForMs") or fields.get("createdAtMs"),
            "parentRunId": fields.get("retryOf"),
            "parameters": {},
        }


class UnfinishedRun(NamedTuple):
    """What admission needs to know of a Run that waits or runs."""

    run_id: int | None
    """None for one that this transaction is about to write."""
    trigger_id: str | None
    """The Trigger that asked for its work, even if it is a takeover."""
    state: RunState
    backfill_id: int | None = None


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
    log_dropped_bytes: int = 0
    """How much of the job's output could not be written."""


class Attempt(Record):
    """One try of a Run."""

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
    containment: Containment | None = None
    """Null if its Task did not ask for the sandbox, or the job could not start in one."""


class Skip(Record):
    """Neighbouring due times of one Trigger that made no Run, for one reason."""

    project_id: str
    trigger_id: str
    task_id: str
    first_ms: int
    last_ms: int
    reason: SkipReason
    behind_run_id: int | None = None
    """The unfinished Run that was in the way."""
    daemon_down: bool = False
    """Whether it began before the daemon that recorded it had started."""
