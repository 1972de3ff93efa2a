"""The duties to collect the jobs that have ended, and to start waiting Runs in their slots.

They are one step, since they share a commit: a burst would otherwise pay for two with each job.
"""

from ql3.daemon import events, log
from ql3.daemon.collector import TaskAttempt
from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.duties.turn import Turn
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.runs.run import Outcome
from ql3.store.database import Database

_POLL_EVERY = 0.2


class CollectAndDispatch:
    """Steps the dispatcher."""

    def __init__(self, db: Database, dispatcher: Dispatcher, *, clustered: bool) -> None:
        self._db = db
        self._dispatcher = dispatcher
        self._clustered = clustered

    def step(self, turn: Turn) -> None:
        """Record what has ended, and fill the free slots."""
        if self._dispatcher.step(is_caught_up=not (turn.hurried or turn.held_up)):
            turn.worked = True
            turn.filled_slots = self._dispatcher.is_full
        if turn.worked and self._clustered:
            # What was admitted or has ended here may be work for another node.
            self._db.wake_daemons()
        if self._dispatcher.has_more_to_backfill() or self._dispatcher.collector.has_news:
            turn.wake_within(0)
        if self._dispatcher.must_poll or self._dispatcher.held_up:
            turn.wake_within(_POLL_EVERY)


class ReportStuck:
    """Fails for as long as the dispatcher has to work around a Run, so that `status` shows it."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def step(self, turn: Turn) -> None:
        """Raise the error of a Run that could not be recorded or claimed."""
        if self._dispatcher.stuck:
            raise self._dispatcher.stuck


class RunLog:
    """The dispatcher's observer that logs the start and the end of each Attempt.

    The loop writes the lines out at the end of the turn.
    """

    def started(self, attempts: list[TaskAttempt]) -> None:
        """Log starts."""
        for attempt in attempts:
            log.add(events.RUN_STARTED, **_fields(attempt))

    def ended(self, outcomes: dict[TaskAttempt, Outcome]) -> None:
        """Log ends."""
        for attempt, outcome in outcomes.items():
            is_unstartable = outcome.state == "withdrawn" and outcome.error is not None
            log.add(
                events.RUN_WITHDRAWN if is_unstartable else events.RUN_ENDED,
                **_fields(attempt),
                state=outcome.state,
                exit_code=outcome.exit_code,
                error=outcome.error,
            )


def _fields(attempt: TaskAttempt) -> dict[str, str | int | None]:
    run_id, number = attempt.key
    project = None if attempt.project_id == DEFAULT_PROJECT else attempt.project_id
    return {"run": run_id, "project": project, "task": attempt.task_id, "attempt": number}
