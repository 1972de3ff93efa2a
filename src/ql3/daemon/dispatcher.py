"""Moves Runs from the queue to the runner, and their outcomes back.

It remembers nothing that matters: each step starts from the Attempts that the database shows as
running on this node. So a start after a crash is a step like any other.
"""

import time
from typing import Protocol

from ql3.daemon.collector import Collector, TaskAttempt
from ql3.daemon.job_specs import JobSpecs
from ql3.deployment.folder import Deployment
from ql3.model.errors import Ql3Error, Unavailable, Unsupported
from ql3.model.fields import PAGE
from ql3.model.runs.run import Outcome
from ql3.model.runs.waiting import Capacity
from ql3.model.tasks.definitions import Schemas
from ql3.runner.interface import Runner
from ql3.runner.job_spec import JobSpec
from ql3.runner.local.runner import LocalRunner
from ql3.runner.reports import AttemptKey
from ql3.store import attempts, endings, nodes, queue
from ql3.store.database import Database
from ql3.store.nodes import Node


class Observer(Protocol):
    """Hears of starts and ends, but only after the runner has its jobs, so that none waits."""

    def started(self, attempts: list[TaskAttempt]) -> None:
        """Note Attempts that have been claimed and handed over."""

    def ended(self, outcomes: dict[TaskAttempt, Outcome]) -> None:
        """Note outcomes that have been recorded."""


class Claims:
    """The Attempts that one transaction began."""

    def __init__(self) -> None:
        self.attempts: list[TaskAttempt] = []
        self.specs: list[JobSpec] = []
        self.rejected: dict[AttemptKey, Outcome] = {}
        """The failures of those for which no spec could be built."""
        self.declined = False
        """Whether a Run was left for a node that understands its Task."""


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
    ) -> None:
        """With `only`, it starts no Run but that one. Several of those may work side by side."""
        self._db = db
        self._deployment = deployment
        self._schemas = schemas
        self._node = node
        self._only = only
        self._observer = observer
        self._job_specs = JobSpecs(db, deployment)
        self.runner: Runner = runner or LocalRunner(deployment, shared=bool(only))
        self.collector = Collector(db, deployment, node.name, self.runner)
        self.running = 0
        self.held_up = False
        """Whether the last step left a Run waiting, for a locked Task or a lapsed lease."""

    @property
    def must_poll(self) -> bool:
        """Whether some jobs' ends will not be announced, as when an earlier daemon started them."""
        return self.running > self.runner.watched

    def step(self) -> bool:
        """Record what has ended and fill the free slots. Tell whether that changed anything."""
        db = self._db
        clustered = self._deployment.clustered
        began_at = time.clock_gettime(time.CLOCK_BOOTTIME)  # This clock counts a suspend too.
        self.held_up = False
        ended, self.running = self.collector.collect()
        if not ended and not self._has_startable():
            return False

        with db.transaction():
            now_ms = db.now_ms()
            if clustered and not nodes.hold(db, self._node, now_ms):
                self.held_up = True
                return False
            recorded = self._record(ended, now_ms)
            claims = self.claim(now_ms)

        # Only here are the Attempts durable. If we die before the hand-over, they are withdrawn.
        # So they are after a stall that may have cost this node its lease, and them with it.
        elapsed_ms = (time.clock_gettime(time.CLOCK_BOOTTIME) - began_at) * 1000
        stalled = clustered and elapsed_ms > self._deployment.settings.lease // 2
        if not stalled:
            self.hand_over(claims)
        if recorded and self._observer:
            self._observer.ended(recorded)
        if not stalled:
            self.announce(claims)
        # An Attempt that had been given up meanwhile stays with the runner, for a late report.
        for attempt in recorded:
            self.runner.forget(attempt.key)

        if claims.declined or len(claims.attempts) == PAGE:
            self.step()  # Slots may still be free, and more Runs may wait for them.
        elif db.ROW_LOCKS:
            self.held_up = self._has_startable()  # Another writer holds their Tasks.
        return bool(ended or claims.attempts or claims.declined)

    def claim(self, now_ms: int) -> Claims:
        """Fill the free slots in the caller's transaction, which must commit before `hand_over`."""
        claims = Claims()
        begun = []
        for run, task in queue.lock_startable(self._db, self._capacity(), now_ms, self._only):
            key = (run.run_id, run.attempt + 1)
            versions: dict[str, int] = {}
            try:
                command = self._schemas.commands.read(task.read().spec)
                spec, versions = self._job_specs.build(run, command)
                claims.specs.append(spec)
            except Ql3Error as error:
                if isinstance(error, Unsupported) and self._only is None:
                    queue.decline(self._db, self._node.name, run.run_id)
                    claims.declined = True
                    continue
                if isinstance(error, Unavailable) and error.code != "KEY_UNAVAILABLE":
                    raise
                claims.rejected[key] = Outcome(state="failed", error=error.message)
            self.runner.reserve(key)
            claims.attempts.append(
                TaskAttempt(key=key, project_id=run.project_id, task_id=run.task_id)
            )
            begun.append((run, versions))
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

    def _record(self, ended: dict[TaskAttempt, Outcome], now_ms: int) -> dict[TaskAttempt, Outcome]:
        """Store outcomes, and return those whose Attempts had not been given up meanwhile."""
        if not ended:
            return {}
        outcomes = {attempt.key: outcome for attempt, outcome in ended.items()}
        recorded = set(endings.finish(self._db, self._schemas, self._node.name, outcomes, now_ms))
        return {attempt: outcome for attempt, outcome in ended.items() if attempt.key in recorded}

    def _has_startable(self) -> bool:
        return queue.has_startable(self._db, self._capacity(), self._db.now_ms(), self._only)

    def _capacity(self) -> Capacity:
        return self._node.capacity(self.running)
