"""Learns from the runner how this node's Attempts ended, and passes on requests to stop them."""

from collections.abc import Container
from typing import NamedTuple

from ql3.daemon import events, faults, log
from ql3.daemon.outcomes import explain, outcome_of
from ql3.deployment.folder import Deployment
from ql3.model.findings import Finding
from ql3.model.runs.run import Outcome
from ql3.runner.interface import JobEvent, Runner
from ql3.runner.reports import AttemptKey
from ql3.store import attempts, definitions, logs, notices
from ql3.store.audiences import quiet_tasks
from ql3.store.database import Database


class TaskAttempt(NamedTuple):
    """An Attempt, and the Task that it runs."""

    key: AttemptKey
    project_id: str
    task_id: str


class Collector:
    """Compares the Attempts that the database shows as running with what the runner knows."""

    def __init__(self, db: Database, deployment: Deployment, node: str, runner: Runner) -> None:
        self._db = db
        self._deployment = deployment
        self._node = node
        self._runner = runner
        self._stopping: set[AttemptKey] = set()
        self._known: dict[AttemptKey, Outcome] = {}
        """The outcomes for which `collect` need not ask the runner."""
        self.has_news = False
        """Whether any of those came after the last `collect`. Nothing else will announce them."""

    def collect(self) -> tuple[dict[TaskAttempt, Outcome], set[AttemptKey]]:
        """Return the outcomes that wait to be recorded, and the other Attempts, which still run."""
        self.has_news = False
        running = {attempt.key: attempt for attempt in attempts.running(self._db, self._node)}
        self._stopping &= running.keys()
        self._known = {key: self._known[key] for key in self._known if key in running}

        outcomes = dict(self._known)
        for event in self._runner.collect(key for key in running if key not in self._known):
            outcomes[event.attempt] = self.outcome(event)

        ended = {}
        for key, attempt in running.items():
            if key in outcomes:
                task_attempt = TaskAttempt(
                    key=key, project_id=attempt.project_id, task_id=attempt.task_id
                )
                ended[task_attempt] = outcomes[key]
            elif attempt.stop_requested and key not in self._stopping:
                self._runner.stop(key)
                self._stopping.add(key)
        self._record_obstacles(running, ended=outcomes)
        return ended, running.keys() - outcomes.keys()

    def find_ended(self, running: set[AttemptKey]) -> set[AttemptKey]:
        """Return those of the Attempts that are over, and keep their outcomes for `collect`."""
        outcomes = {event.attempt: self.outcome(event) for event in self._runner.collect(running)}
        self._keep(outcomes)
        return set(outcomes)

    def _record_obstacles(
        self, running: dict[AttemptKey, attempts.Running], *, ended: Container[AttemptKey]
    ) -> None:
        """Store, log and report which jobs have a process that cannot be killed."""
        problems = self._runner.obstacles(key for key in running if key not in ended)
        for key, problem in problems.items():
            attempt = running[key]
            obstacle = explain(problem) if problem else None
            if obstacle == attempt.obstacle:
                continue
            with self._db.transaction():
                definitions.lock_tasks(self._db, [(attempt.project_id, attempt.task_id)])
                attempts.record_obstacle(self._db, key, obstacle)
                if obstacle:
                    self._report_unstoppable(attempt, obstacle)
            if obstacle:
                log.write(
                    events.RUN_UNSTOPPABLE, run=attempt.run_id, task=attempt.task_id, cause=obstacle
                )

    def _report_unstoppable(self, attempt: attempts.Running, obstacle: str) -> None:
        if quiet_tasks(self._db, [(attempt.project_id, attempt.task_id)]):
            return
        finding = Finding.of(
            "unstoppable", task=attempt.task_id, run=attempt.run_id, error=obstacle
        )
        alert = notices.Alert(attempt.project_id, "unstoppable", finding, node=self._node)
        notices.report(self._db, [alert], self._db.now_ms())

    def reject(self, outcomes: dict[AttemptKey, Outcome]) -> None:
        """Have `collect` return these for claimed Attempts that the runner will never be given.

        If we die first, the Attempts are withdrawn, and their Runs are claimed afresh.
        """
        self._keep(outcomes)

    def _keep(self, outcomes: dict[AttemptKey, Outcome]) -> None:
        self._known |= outcomes
        self.has_news |= bool(outcomes)

    def outcome(self, event: JobEvent) -> Outcome:
        """Return an event's Outcome. In a cluster, first copy the whole log to the database."""
        outcome = _storable(outcome_of(event))
        if self._deployment.clustered and outcome.log_bytes:
            self._ship(event.attempt)
            # A log that was deleted by hand must not read as a job that printed nothing.
            log_bytes = logs.shipped_size(self._db, event.attempt) or outcome.log_bytes
            return outcome._replace(log_bytes=log_bytes)
        return outcome

    def _ship(self, attempt: AttemptKey) -> None:
        """Copy a log to the database. A file that cannot be read does not hold up the results."""
        try:
            logs.ship(self._db, self._deployment, attempt)
        except OSError as error:
            run_id, _ = attempt
            log.write(events.LOG_NOT_SHIPPED, run=run_id, cause=str(error))


def _storable(outcome: Outcome) -> Outcome:
    """Return an Outcome without the characters, in what its job wrote, that a database refuses."""
    if not (outcome.error or outcome.messages):
        return outcome
    return outcome._replace(
        error=faults.storable(outcome.error) if outcome.error else None,
        messages=[[faults.storable(text) for text in message] for message in outcome.messages],
    )
