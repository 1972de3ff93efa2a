"""The rule for whether a Task takes another Run, whatever the Run's cause."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from ql3.model.runs.run import Cause, Followed, RunState, UnfinishedRun
from ql3.model.tasks.commands import Command
from ql3.model.tasks.definitions import Task

MAX_WAITING = 16
"""How many Runs of one Task may wait before it refuses requests for more."""


class Firing(msgspec.Struct, kw_only=True):
    """The Trigger revision that asks for a Run, and the time at which it fired."""

    trigger_id: str
    revision: int
    content_digest: str
    at_ms: int
    is_last: bool = False
    """Whether the Trigger has no later due time, as with a one-off."""


class Takeover(msgspec.Struct, kw_only=True):
    """What a Run inherits, besides its due time and parameters, from the one that it takes over."""

    trigger_id: str | None
    not_before_ms: int
    failures: int
    failed_run_id: int | None


class RunRequest(msgspec.Struct, kw_only=True):
    """A Run that a Trigger, a person or a change to its Task asks for."""

    task: Task
    """The Task's current revision, read while its head is locked."""
    task_content_digest: str
    command: Command
    cause: Cause
    due_at_ms: int
    firing: Firing | None = None
    takeover: Takeover | None = None
    started_by: str | None = None
    unattended: bool = False
    in_blackout: bool = False
    """For a start or a retry, whether a Blackout covers the Task at this moment."""
    parent_run_id: int | None = None
    followed: Followed | None = None
    parameters: Mapping[str, str] | None = None
    backfill_id: int | None = None
    shares_task: bool = False
    """Whether it may run beside other Runs of its Backfill, whatever the Task's `overlap`."""

    @property
    def most_waiting(self) -> int:
        """Return how many Runs may wait. Those that a Blackout holds must leave a person room."""
        return 2 * MAX_WAITING if self.in_blackout and not self.unattended else MAX_WAITING


def following(request: RunRequest, parent: Followed) -> RunRequest:
    """Return a request whose Run follows a parent. Values that the request gives win."""
    return msgspec.structs.replace(
        request,
        followed=parent,
        parent_run_id=parent.run_id,
        parameters={**parent.parameters, **(request.parameters or {})},
    )


class Refusal(NamedTuple):
    """Why a request made no Run."""

    reason: Literal["disabled", "overlap", "backlog"]
    run_id: int | None = None
    """The unfinished Run that is in the way."""


def refusal(request: RunRequest, unfinished: Sequence[UnfinishedRun]) -> Refusal | None:
    """Return why a Task with these unfinished Runs does not take this one, or None if it does.

    A Trigger's request gives way at once, since the Trigger will fire again. Any other waits in
    the queue, which is bounded. A takeover has the place of the Run before it. A Backfill bounds
    its own Runs, and they are in the way of no other.
    """
    if not request.task.enabled:
        return Refusal("disabled")
    if request.takeover or request.cause == "backfill":
        return None
    if request.cause == "after":
        ahead = run_ahead(request, unfinished)
        return Refusal("backlog", ahead.run_id) if ahead else None
    if request.backfill_id is None:
        unfinished = [run for run in unfinished if run.backfill_id is None]
    if request.firing is None:
        waiting = [run for run in unfinished if run.state != "running"]
        is_full = len(waiting) >= request.most_waiting
        return Refusal("backlog", waiting[0].run_id) if is_full else None

    if request.firing.is_last:
        return None  # Nothing would make up for it, so it waits its turn.
    overlap = request.command.overlap
    # `replace` ends a Run that waits to retry. A queued one keeps its place, or it could starve.
    blocking_states = ("queued",) if overlap == "replace" else ("queued", "retry_wait")
    for run in unfinished:
        if run.trigger_id == request.firing.trigger_id and run.state in blocking_states:
            return Refusal("backlog", run.run_id)
    if unfinished and overlap == "skip":
        return Refusal("overlap", unfinished[0].run_id)
    return None


def run_ahead(request: RunRequest, unfinished: Sequence[UnfinishedRun]) -> UnfinishedRun | None:
    """Return the Run of its own Trigger that a follower's event must wait for, if there is one.

    An upstream's end does not come again, so `skip` waits its turn just as `queue` does. The turn
    comes when the Run before has finished, retries and all, so that the events keep their order.
    """
    assert request.firing is not None
    overlap = request.command.overlap
    is_of_backfill = request.backfill_id is not None
    blocking_states: tuple[RunState, ...] = ("queued", "retry_wait", "running")
    if overlap == "allow":
        blocking_states = ("queued", "retry_wait")
    elif overlap == "replace" and not is_of_backfill:
        blocking_states = ("queued",)
    for run in unfinished:
        counts = is_of_backfill or run.backfill_id is None
        if counts and run.trigger_id == request.firing.trigger_id and run.state in blocking_states:
            return run
    return None
