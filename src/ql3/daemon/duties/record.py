"""The duty to put the daemon's account of itself in the database."""

from ql3.daemon.duties.turn import Turn
from ql3.daemon.journal import Journal
from ql3.deployment.folder import Deployment
from ql3.model.outages import Outage, Trouble
from ql3.model.units import MINUTE, SECOND
from ql3.store import outages
from ql3.store.database import Database

_NOTABLE_DELAY_MS = 5 * SECOND
_NOTABLE_DELAY_BY_RESTART_MS = MINUTE
_SHARED_CAUSES = ("locked", "unreachable")
"""These stop all nodes of a cluster. After any other, Runs may have waited for another reason."""


class RecordOutages:
    """Stores the Outages that are over, and in a cluster what is failing on this node."""

    def __init__(self, db: Database, deployment: Deployment, journal: Journal) -> None:
        self._db = db
        self._deployment = deployment
        self._journal = journal
        self._shared_troubles: list[Trouble] | None = None

    def step(self, turn: Turn) -> None:
        """Write what has changed."""
        journal = self._journal
        if self._deployment.clustered and journal.troubles != self._shared_troubles:
            with self._db.transaction():
                outages.replace_troubles(self._db, self._deployment.node_name, journal.troubles)
            self._shared_troubles = journal.troubles
        if journal.ended:
            with self._db.transaction():
                outages.save(self._db, journal.ended)
                for outage in journal.ended:
                    outages.report(self._db, self._projects_held_up(outage), outage)
            journal.mark_recorded(turn.began_ms)

    def _projects_held_up(self, outage: Outage) -> list[str]:
        """Return the Projects whose Runs an Outage kept waiting for long enough to matter."""
        if self._deployment.clustered and outage.cause not in _SHARED_CAUSES:
            return []
        is_restart = outage.cause == "not_running"
        delay_ms = _NOTABLE_DELAY_BY_RESTART_MS if is_restart else _NOTABLE_DELAY_MS
        due_by_ms = outage.ended_ms - delay_ms
        if due_by_ms < outage.began_ms:
            return []
        return outages.projects_held_up(self._db, due_by_ms=due_by_ms, until_ms=outage.ended_ms)
