"""The duty to tell of Runs that wait too long, in the log and on the channels."""

from ql3.daemon import events, log
from ql3.daemon.duties.turn import Turn
from ql3.deployment.folder import Deployment
from ql3.model.fields import PAGE
from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.model.runs.waiting import is_overdue
from ql3.store import definitions, notices, queue
from ql3.store.database import Database

_LOOK_EVERY = 10.0
_EXPLAINED_PER_LOOK = 32


class WatchQueue:
    """Reports each cause of a long wait once for a Project, by the Run that has waited longest.

    A thousand Runs behind the same full slots are one problem.
    """

    def __init__(self, db: Database, deployment: Deployment) -> None:
        self._db = db
        self._deployment = deployment
        self._look_at = 0.0
        self._reported: set[tuple[str, str]] = set()
        """The Projects and causes that the last look found."""

    def step(self, turn: Turn) -> None:
        """Look at the front of the queue, if it is time to."""
        if turn.started_at < self._look_at:
            return
        with self._db.transaction(write=False):
            found = self._overdue(turn.began_ms)
        news = [found[cause] for cause in found.keys() - self._reported]
        if news:
            self._report(news, turn.began_ms)
        self._reported = set(found)
        self._look_at = turn.started_at + _LOOK_EVERY

    def _overdue(self, now_ms: int) -> dict[tuple[str, str], tuple[Run, Finding]]:
        """Return the oldest overdue Run for each Project and cause."""
        oldest_of_task: dict[tuple[str, str], Run] = {}
        for run in queue.front(self._db, now_ms, project_id=None, limit=PAGE):
            if is_overdue(run, now_ms):
                oldest_of_task.setdefault(run.task_key, run)
        if not oldest_of_task:
            return {}
        # A daemon with no trouble saves the memory.
        from ql3.store.hindrances import EXPECTED, Hindrances

        hindrances = Hindrances(self._db, self._deployment, now_ms)
        found: dict[tuple[str, str], tuple[Run, Finding]] = {}
        for run in list(oldest_of_task.values())[:_EXPLAINED_PER_LOOK]:
            finding = hindrances.explain(run)
            is_about_to_start = finding.code == "not_started"
            if not is_about_to_start and finding.code not in EXPECTED:
                found.setdefault((run.project_id, finding.code), (run, finding))
        return found

    def _report(self, news: list[tuple[Run, Finding]], now_ms: int) -> None:
        with self._db.transaction():
            heads = definitions.lock_tasks(self._db, [run.task_key for run, _ in news])
            tasks = definitions.tasks(self._db, heads)
            alerts = []
            for run, finding in news:
                task = tasks[run.task_key].stored.intact()
                if task is None or task.spec.config.get("notify") != "never":
                    alerts.append(notices.Alert(run.project_id, "waiting", finding))
            notices.report(self._db, alerts, now_ms)
        for run, finding in news:
            log.write(
                events.RUN_OVERDUE,
                run=run.run_id,
                project=run.project_id,
                task=run.task_id,
                cause=finding.code,
                error=run.error,
            )
