"""The duty to be known as a node: to join, and in a cluster to keep the lease."""

from typing import TYPE_CHECKING

from ql3.daemon import events, log
from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.duties.turn import Turn
from ql3.deployment.settings import Settings
from ql3.store import nodes
from ql3.store.database import Database
from ql3.store.nodes import Node

if TYPE_CHECKING:
    from ql3.daemon.membership import ClusterMembership


class Attend:
    """Joins in the first turn that reaches the database, and says that the daemon is ready."""

    def __init__(
        self,
        db: Database,
        settings: Settings,
        node: Node,
        membership: "ClusterMembership | None",
        dispatcher: Dispatcher,
    ) -> None:
        self._dispatcher = dispatcher
        self._db = db
        self._settings = settings
        self._node = node
        self._membership = membership
        self.joined = False

    def step(self, turn: Turn) -> None:
        """Join if that is still to do, and do a cluster member's part."""
        if not self.joined:
            self._join()
        if self._membership:
            for name in self._membership.step(turn.began_ms):
                log.write(events.NODE_LOST, node=name)

    def _join(self) -> None:
        if self._membership:
            # Joining makes the boot Triggers due, and another node may be the one to admit them.
            self._dispatcher.record_ended()
        with self._db.transaction():
            if self._membership:
                self._membership.claim_name()
            nodes.join(self._db, self._node)
        self.joined = True
        log.write(
            events.READY_WITH_PANEL if self._node.url else events.READY,
            served=self._node.name if self._membership else self._settings.root,
            url=self._node.url,
            profile=self._settings.profile,
            slots=self._settings.concurrency,
        )
