"""Creates Runs. Every Run comes from here, whatever its cause."""

import os
from collections.abc import Iterable

import msgspec

from ql3.model.runs.admission import Refusal, RunRequest, Takeover, refusal
from ql3.model.runs.run import Cause, RunState, UnfinishedRun
from ql3.model.tasks.parameters import in_force
from ql3.store import cancellations, definitions, runs, trigger_events
from ql3.store.database import Database, Key, encode


class _NewRun(msgspec.Struct, kw_only=True):
    """The columns of `runs` that admission fills."""

    project_id: str
    task_id: str
    task_revision: int
    task_content_digest: str
    cause: Cause
    due_at_ms: int
    parent_run_id: int | None
    parameters: str | None = None
    given_parameters: str | None = None
    followed: str | None
    started_by: str | None
    unattended: bool
    created_at_ms: int
    not_before_ms: int
    exclusive: bool
    node_label: str | None
    locks: str | None
    backfill_id: int | None
    trigger_id: str | None = None
    trigger_revision: int | None = None
    trigger_content_digest: str | None = None
    scheduled_for_ms: int | None = None


class _NewTakeover(_NewRun, kw_only=True):
    """The further columns that a takeover fills. Other Runs are spared them."""

    state: RunState
    failures: int
    failed_run_id: int | None
    inherited_trigger_id: str | None


class Admission:
    """The Runs that one transaction admits, gathered so that they are written together.

    The caller holds the heads of the Tasks until it commits. That is the fence: no change to a
    Task can come between reading its current revision and creating a Run of it.
    """

    def __init__(self, db: Database, locked_tasks: Iterable[Key], now_ms: int) -> None:
        self._db = db
        self._now_ms = now_ms
        self._unfinished = runs.unfinished(db, locked_tasks)
        self._new_runs: list[_NewRun] = []
        self._new_takeovers: list[_NewTakeover] = []
        self._replaced_run_ids: list[int] = []

    def admit(self, request: RunRequest) -> Refusal | None:
        """Queue the Run that is asked for, or return why its Task does not take it."""
        unfinished = self._unfinished[request.task.project_id, request.task.task_id]
        # The unique key stops a second Run, but not a Skip or a replacement for that time.
        if unfinished and self._was_admitted(request):
            return None
        if refused := refusal(request, unfinished):
            return refused
        if request.takeover:
            takeover = _as_takeover(self._new_run(request), request.takeover)
            self._new_takeovers.append(takeover)
            unfinished.append(_unwritten(takeover, takeover.inherited_trigger_id, takeover.state))
            return None
        if request.command.overlap == "replace" and request.backfill_id is None:
            replaced = [run for run in unfinished if run.backfill_id is None]
            if request.in_blackout and request.unattended:
                # It will be held, so a job that it stopped would give way to nothing.
                replaced = [run for run in replaced if run.state != "running"]
            retrying = [run for run in replaced if run.state == "retry_wait"]
            if retrying and request.firing and not self._lock_followers(request):
                return Refusal("backlog", retrying[0].run_id)
            self._replaced_run_ids += [run.run_id for run in replaced if run.run_id]
        run = self._new_run(request)
        self._new_runs.append(run)
        unfinished.append(_unwritten(run, run.trigger_id, "queued"))
        return None

    def write(self) -> None:
        """Store the admitted Runs, and cancel those that they replace."""
        cancellations.cancel(self._db, self._replaced_run_ids, "replaced", self._now_ms)
        once_only = "ON CONFLICT (project_id, trigger_id, scheduled_for_ms) DO NOTHING"
        self._db.insert("runs", self._new_runs, once_only)
        self._db.insert("runs", self._new_takeovers)

    def _lock_followers(self, request: RunRequest) -> bool:
        """Lock the Tasks that a replaced Run's failure would fire, and tell whether all were free.

        The daemon holds other heads already, so waiting for these would break the lock order.
        """
        task_key = request.task.project_id, request.task.task_id
        followers = trigger_events.followers_of(self._db, [task_key])
        return definitions.lock_free_tasks(self._db, followers) == followers

    def _was_admitted(self, request: RunRequest) -> bool:
        """Tell whether this firing has its Run, as it may after the clock was set back."""
        firing = request.firing
        if firing is None:
            return False
        trigger_key = request.task.project_id, firing.trigger_id
        return runs.exists_for_firing(self._db, trigger_key, firing.at_ms)

    def _new_run(self, request: RunRequest) -> _NewRun:
        task = request.task
        command = request.command
        run = _NewRun(
            project_id=task.project_id,
            task_id=task.task_id,
            task_revision=task.revision,
            task_content_digest=request.task_content_digest,
            cause=request.cause,
            due_at_ms=request.due_at_ms,
            parent_run_id=request.parent_run_id,
            followed=encode(request.followed) if request.followed else None,
            started_by=request.started_by,
            unattended=request.unattended,
            created_at_ms=self._now_ms,
            not_before_ms=self._now_ms,
            locks=",".join(command.locks) or None,
            exclusive=command.overlap != "allow" and not request.shares_task,
            backfill_id=request.backfill_id,
            node_label=_node_label(request),
        )
        if command.parameters:
            offered = request.parameters or {}
            given = {name: offered[name] for name in command.parameters if name in offered}
            run.parameters = encode(in_force(command.parameters, given))
            run.given_parameters = encode(given) if given else None
        if firing := request.firing:
            run.trigger_id = firing.trigger_id
            run.trigger_revision = firing.revision
            run.trigger_content_digest = firing.content_digest
            run.scheduled_for_ms = firing.at_ms
            # Only a Trigger's Run is delayed. Without a delay, the oldest firing starts first.
            delay_ms = _random_up_to(command.delay_ms)
            run.not_before_ms = self._now_ms + delay_ms if delay_ms else firing.at_ms
        return run


def _node_label(request: RunRequest) -> str | None:
    """Return where a Run must start. With `same_node`, its parent's node goes before `node`."""
    if request.command.same_node and request.followed and request.followed.node:
        return request.followed.node
    return request.command.node


def _unwritten(run: _NewRun, trigger_id: str | None, state: RunState) -> UnfinishedRun:
    """Return a new Run as the further requests of its transaction must see it."""
    return UnfinishedRun(None, trigger_id=trigger_id, state=state, backfill_id=run.backfill_id)


def _as_takeover(run: _NewRun, takeover: Takeover) -> _NewTakeover:
    """Return a new Run that waits just as the one did that it takes over from."""
    run.not_before_ms = takeover.not_before_ms
    return _NewTakeover(
        **msgspec.structs.asdict(run),
        state="retry_wait" if takeover.failures else "queued",
        failures=takeover.failures,
        failed_run_id=takeover.failed_run_id,
        inherited_trigger_id=takeover.trigger_id,
    )


def _random_up_to(highest: int) -> int:
    """Draw from 0 to `highest`, without bringing the module `random` into the daemon."""
    return int.from_bytes(os.urandom(8)) % (highest + 1) if highest else 0
