"""Moves Runs from the queue to the runner, and their outcomes back.

It remembers nothing that matters: each step starts from the Attempts that the database shows as
running on this node. So a start after a crash is a step like any other.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ql3.daemon import faults
from ql3.daemon.claims import Claims
from ql3.daemon.collector import Collector, TaskAttempt
from ql3.daemon.job_specs import JobSpecs
from ql3.daemon.recorder import Observer, Outcomes, Recorder
from ql3.daemon.standby import Standby
from ql3.deployment.folder import Deployment
from ql3.model.errors import Ql3Error, Unavailable, Unsupported
from ql3.model.fields import PAGE
from ql3.model.messages import Message
from ql3.model.runs.run import Outcome
from ql3.model.runs.waiting import Capacity
from ql3.model.tasks.definitions import Schemas
from ql3.runner.interface import Runner
from ql3.runner.local.runner import LocalRunner
from ql3.runner.reports import AttemptKey
from ql3.store import attempts, nodes, queue, runs
from ql3.store.database import Database, Key
from ql3.store.dialects.sqlite import Sqlite
from ql3.store.nodes import Node

if TYPE_CHECKING:
    from ql3.daemon.backfiller import Backfiller


class _Commit(NamedTuple):
    """What a transaction has done."""

    recorded: Outcomes
    claims: Claims
    standing_by: Claims
    """The claims beyond the slots."""


class Dispatcher:
    """Records what has ended and fills the free slots, in one transaction so as to commit once."""

    def __init__(
        self,
        db: Database,
        deployment: Deployment,
        schemas: Schemas,
        node: Node,
        only: int | None = None,
        *,
        runner: Runner | None = None,
        observer: Observer | None = None,
        admit_followers: Callable[[], None] | None = None,
    ) -> None:
        """With `only`, it starts no Run but that one. Several of those may work side by side.

        `admit_followers` lets a chain go on in the transaction that records a Run's end.
        """
        self._db = db
        self._deployment = deployment
        self._schemas = schemas
        self._node = node
        self._only = only
        self._observer = observer
        self._admit_followers = admit_followers
        self._job_specs = JobSpecs(db, deployment)
        self.runner: Runner = runner or LocalRunner(deployment, shared=bool(only))
        self.collector = Collector(db, deployment, node.name, self.runner)
        self._recorder = Recorder(
            db, deployment, schemas, node, runner=self.runner, observer=observer
        )
        self._standby = None
        if isinstance(db, Sqlite):
            self._standby = Standby(db, self.runner, self.collector, node.concurrency)
        self.running = 0
        self.held_up = False
        """Whether the last step left a Run waiting, for a locked Task or a lapsed lease."""
        self.stuck: Ql3Error | None = None
        """Why the last step could not record or claim one Run, although it could the others."""
        self._backfiller: Backfiller | None = None

    def has_more_to_backfill(self) -> bool:
        """Tell whether the last step may have left a Backfill that can move on at once."""
        return self._backfiller is not None and self._backfiller.may_have_more()

    @property
    def must_poll(self) -> bool:
        """Whether some jobs' ends will not be announced, as when an earlier daemon started them."""
        return self.running > self.runner.watched

    @property
    def is_full(self) -> bool:
        """Whether every slot is taken."""
        return self.running >= self._node.concurrency

    def step(self, *, is_caught_up: bool = False) -> bool:
        """Record what has ended and fill the free slots. Tell whether that changed anything.

        `is_caught_up` says that no Trigger waits to be admitted. Only then does it admit
        followers, and go on filling the slots for a moment if there is a burst; see `standby`.
        """
        began_at = time.clock_gettime(time.CLOCK_BOOTTIME)  # This clock counts a suspend too.
        self.held_up = False
        self.stuck = None
        ended, running = self._collect()
        self.running = len(running)
        backfiller = self._backfiller = self._new_backfiller()
        if not (ended or self._has_startable() or (backfiller and backfiller.has_work())):
            return False
        try:
            commit = self._commit(ended, self._only, backfiller, is_caught_up=is_caught_up)
        except Exception as error:
            self.running = len(running)
            # A folder that takes no receipts is left to fail there, after the results are stored.
            if self._only or faults.is_of_database(error, self._deployment):
                raise
            return self._step_singly(ended)
        claims = commit.claims
        self._follow_commit(commit, began_at)
        if commit.standing_by.attempts:
            self._linger(commit.standing_by, running | {spec.attempt for spec in claims.specs})

        if claims.declined or len(claims.attempts) == PAGE:
            self.step()  # Slots may still be free, and more Runs may wait for them.
        elif self.held_up:
            return False
        elif self._db.ROW_LOCKS:
            # Another writer holds their Tasks.
            self.held_up = self._has_startable() or bool(backfiller and backfiller.held_up)
        is_backfilled = backfiller is not None and backfiller.moved
        return bool(ended or claims.attempts or claims.declined or is_backfilled)

    def _collect(self) -> tuple[Outcomes, set[AttemptKey]]:
        if self._standby:
            self._standby.take_back()  # The last step may have found the database locked.
        return self.collector.collect()

    def _linger(self, standing_by: Claims, running: set[AttemptKey]) -> None:
        """Start the Runs that stand by as slots come free, and take the others back."""
        assert self._standby
        started = self._standby.feed(standing_by, running)
        if started and self._observer:
            self._observer.started(started)
        self.running -= self._standby.take_back()

    def _new_backfiller(self) -> "Backfiller | None":
        """Return what moves Backfills on in this step, or None if none is unfinished."""
        if self._only or not runs.any_backfill_is_unfinished(self._db):
            return None
        from ql3.daemon.backfiller import Backfiller  # Other daemons save the memory.

        return Backfiller(self._db, self._deployment, self._schemas)

    def record_ended(self, task_keys: set[Key] | None = None) -> None:
        """Record the Attempts that are over, if one is of these Tasks, and start nothing.

        It raises only if the database is out. Any other failure comes again in `step`.
        """
        try:
            ended, _ = self._collect()
            ended_tasks = {(attempt.project_id, attempt.task_id) for attempt in ended}
            if task_keys is None or ended_tasks & task_keys:
                self._recorder.commit(ended)
        except Exception as error:
            if faults.is_of_database(error, self._deployment):
                raise

    def _commit(
        self,
        ended: Outcomes,
        only: int | None,
        backfiller: "Backfiller | None" = None,
        *,
        is_caught_up: bool = False,
    ) -> _Commit:
        """Record outcomes, admit the Runs that follow and claim, if this node holds its lease."""
        db = self._db
        with db.transaction():
            now_ms = db.now_ms()
            if self._deployment.clustered and not nodes.hold(db, self._node, now_ms):
                self.held_up = True
                return _Commit(recorded={}, claims=Claims(), standing_by=Claims())
            recorded = self._recorder.write(ended, now_ms)
            if backfiller:
                backfiller.advance(now_ms)
            if recorded and is_caught_up and self._admit_followers:
                self._admit_followers()
                now_ms = db.now_ms()  # Their Runs may be younger than the transaction.
            claims = self._claim(self._capacity(), now_ms, only)
            standing_by = self._claim_ahead(ended, now_ms) if is_caught_up else Claims()
            return _Commit(recorded=recorded, claims=claims, standing_by=standing_by)

    def _claim_ahead(self, ended: Outcomes, now_ms: int) -> Claims:
        """Claim Runs for the slots that are about to come free, if there is a burst."""
        room = self._standby.room(ended, now_ms) if self._standby and self.is_full else 0
        if not room:
            return Claims()
        # Each will get the one slot that is free at its moment, and the last slots are reserved.
        capacity = self._capacity()._replace(free_slots=room, reserved_slots=room)
        return self._claim(capacity, now_ms, only=None)

    def _step_singly(self, ended: Outcomes) -> bool:
        """Give each result and each Run a transaction of its own, so that none blocks the rest."""
        changed = self._recorder.commit(ended)
        self.stuck = self._recorder.stuck
        if self._backfiller:
            self.stuck = self._backfiller.advance_singly() or self.stuck
        for run_id in queue.oldest_ids(self._db, self._db.now_ms(), PAGE):
            running = self.running
            if running >= self._node.concurrency:
                break
            began_at = time.clock_gettime(time.CLOCK_BOOTTIME)
            try:
                commit = self._commit({}, only=run_id)
            except Exception as error:
                self.running = running
                faults.raise_if_general(error, self._deployment)
                self.stuck = Ql3Error(
                    "Run {run} cannot be started: {cause}", run=run_id, cause=faults.summary(error)
                )
                continue
            self._follow_commit(commit, began_at)
            changed = changed or bool(commit.claims.attempts)
        return changed

    def _follow_commit(self, commit: _Commit, began_at: float) -> None:
        """Hand over what a transaction claimed, and let go of what it recorded."""
        clustered = self._deployment.clustered
        # Only here are the Attempts durable. If we die before the hand-over, they are withdrawn.
        # So they are after a stall that may have cost this node its lease, and them with it.
        elapsed_ms = (time.clock_gettime(time.CLOCK_BOOTTIME) - began_at) * 1000
        stalled = clustered and elapsed_ms > self._deployment.settings.lease // 2
        if not stalled:
            self.hand_over(commit.claims)
        self._recorder.release(commit.recorded)
        if not stalled:
            self.announce(commit.claims)

    def claim(self, now_ms: int) -> Claims:
        """Fill the free slots in the caller's transaction, which must commit before `hand_over`."""
        return self._claim(self._capacity(), now_ms, self._only)

    def _claim(self, capacity: Capacity, now_ms: int, only: int | None) -> Claims:
        claims = Claims()
        begun = []
        for run, task in queue.lock_startable(self._db, capacity, now_ms, only):
            key = (run.run_id, run.attempt + 1)
            claim = attempts.Claim(run=run)
            try:
                command = self._schemas.commands.read(task.read().spec)
                spec, claim.variables = self._job_specs.build(run, command)
                claim.containment = self.runner.containment(spec)
                claims.specs.append(spec)
            except Ql3Error as error:
                if isinstance(error, Unsupported) and self._only is None:
                    queue.decline(self._db, self._node.name, run.run_id)
                    claims.declined = True
                    continue
                if isinstance(error, Unavailable) and error.code != "KEY_UNAVAILABLE":
                    raise
                claims.rejected[key] = Outcome(state="failed", error=error.message)
            except OSError:
                raise  # It may pass, and then the Run can still start.
            except Exception as error:
                problem = Message(
                    "ql3 could not prepare the job: {cause}", cause=faults.summary(error)
                )
                claims.rejected[key] = Outcome(state="failed", error=problem)
            self.runner.reserve(key)
            claims.runs[key] = run
            claims.attempts.append(
                TaskAttempt(key=key, project_id=run.project_id, task_id=run.task_id)
            )
            begun.append(claim)
        attempts.begin(self._db, self._node.name, begun, now_ms)
        self.running += len(begun)
        return claims

    def hand_over(self, claims: Claims, not_before_ms: int | None = None) -> None:
        """Give the runner the jobs of committed claims."""
        self.collector.reject(claims.rejected)
        self.runner.start(claims.specs, not_before_ms)

    def announce(self, claims: Claims) -> None:
        """Tell the observer of claims that have been handed over."""
        if claims.attempts and self._observer:
            self._observer.started(claims.attempts)

    def _has_startable(self) -> bool:
        return queue.has_startable(self._db, self._capacity(), self._db.now_ms(), self._only)

    def _capacity(self) -> Capacity:
        return self._node.capacity(self.running)
