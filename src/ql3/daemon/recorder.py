"""Stores the outcomes of Attempts, so that one which cannot be stored blocks no other."""

from typing import Protocol

from ql3.daemon import events, faults, log
from ql3.daemon.collector import TaskAttempt
from ql3.deployment.folder import Deployment
from ql3.model.errors import Ql3Error
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.runner.interface import Runner
from ql3.store import endings, nodes
from ql3.store.database import Database
from ql3.store.nodes import Node

Outcomes = dict[TaskAttempt, Outcome]


class Observer(Protocol):
    """Hears of starts and ends, but only after the runner has its jobs, so that none waits."""

    def started(self, attempts: list[TaskAttempt]) -> None:
        """Note Attempts that have been claimed and handed over."""

    def ended(self, outcomes: Outcomes) -> None:
        """Note outcomes that have been recorded."""


class Recorder:
    """Writes outcomes in the dispatcher's transaction, or in transactions of its own."""

    def __init__(
        self,
        db: Database,
        deployment: Deployment,
        schemas: Schemas,
        node: Node,
        *,
        runner: Runner,
        observer: Observer | None,
    ) -> None:
        self._db = db
        self._deployment = deployment
        self._schemas = schemas
        self._node = node
        self._runner = runner
        self._observer = observer
        self.stuck: Ql3Error | None = None
        """Why the last `commit` could not store one outcome, although it could the others."""

    def write(self, ended: Outcomes, now_ms: int) -> Outcomes:
        """Store outcomes, and return those whose Attempts had not been given up meanwhile.

        It works in the caller's transaction, which must commit before `release`.
        """
        if not ended:
            return {}
        outcomes = {attempt.key: outcome for attempt, outcome in ended.items()}
        recorded = endings.finish(self._db, self._schemas, self._node.name, outcomes, now_ms)
        return {attempt: recorded[attempt.key] for attempt in ended if attempt.key in recorded}

    def release(self, recorded: Outcomes) -> None:
        """Tell the observer of committed outcomes, and have the runner forget their Attempts.

        An Attempt that had been given up meanwhile stays with the runner, for a late report.
        """
        if recorded and self._observer:
            self._observer.ended(recorded)
        for attempt in recorded:
            self._runner.forget(attempt.key)

    def commit(self, ended: Outcomes) -> bool:
        """Record outcomes together, or failing that one by one. Tell whether any was recorded."""
        self.stuck = None
        try:
            return bool(ended) and self._commit_together(ended)
        except Exception as error:
            faults.raise_if_general(error, self._deployment)
        recorded = [self._commit_one(attempt, outcome) for attempt, outcome in ended.items()]
        return any(recorded)

    def _commit_one(self, attempt: TaskAttempt, outcome: Outcome) -> bool:
        """Record an outcome, if need be without the texts that came from its job."""
        run_id, _ = attempt.key
        try:
            return self._commit_together({attempt: outcome})
        except Exception as error:
            faults.raise_if_general(error, self._deployment)
            cause = faults.details(error)
        plain_error = ascii(outcome.error) if outcome.error else None
        reduced = outcome._replace(error=plain_error, messages=(), origin=None)
        try:
            recorded = self._commit_together({attempt: reduced})
        except Exception as error:
            faults.raise_if_general(error, self._deployment)
            self.stuck = Ql3Error(
                "the result of Run {run} cannot be stored: {cause}",
                run=run_id,
                cause=faults.summary(error),
            )
            return False
        log.write(events.RESULT_REDUCED, run=run_id, cause=cause)
        return recorded

    def _commit_together(self, ended: Outcomes) -> bool:
        """Record outcomes in one transaction. That needs the node's name, but not its lease."""
        db = self._db
        with db.transaction():
            if self._deployment.clustered:
                holder = nodes.find(db, self._node.name, lock=True)
                if holder is None or holder.spool != self._node.spool:
                    return False
            recorded = self.write(ended, db.now_ms())
        self.release(recorded)
        if recorded and self._deployment.clustered:
            db.wake_daemons()
        return bool(recorded)
