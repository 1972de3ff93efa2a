"""What a cluster's node does beyond a lone daemon: hold a lease, give up dead nodes' Runs, and share its logs.

PostgreSQL does all the coordination. There is no leader: every node does all of this.
"""

import os
import time
from contextlib import suppress

from ql3.daemon.dispatcher import Dispatcher
from ql3.deployment import private
from ql3.deployment.folder import Deployment
from ql3.model.errors import Conflict, Ql3Error, Unavailable
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import DAY
from ql3.runner import recovery
from ql3.store import attempts, logs, nodes, schema
from ql3.store.database import Database
from ql3.store.nodes import Node

_RENEWALS_PER_LEASE = 6
_SHIP_EVERY = 0.5
_FORGET_AFTER_MS = 7 * DAY


class ClusterMembership:
    def __init__(
        self,
        db: Database,
        deployment: Deployment,
        schemas: Schemas,
        node: Node,
        dispatcher: Dispatcher,
    ) -> None:
        self._db, self._deployment, self._schemas = db, deployment, schemas
        self._node, self._dispatcher = node, dispatcher
        self._lease_ms = deployment.settings.lease
        self._in_touch_since_ms: int | None = None
        self._ship_at = 0.0
        if not os.path.exists(path := f"{deployment.spool}/id"):
            private.write(path, os.urandom(8).hex().encode())
        with open(path) as file:
            node.spool = file.read()

    @property
    def pause(self) -> float:
        """The longest that the daemon may sleep."""
        return min(
            _SHIP_EVERY if self._dispatcher.running else 5,
            self._lease_ms / _RENEWALS_PER_LEASE / 1000,
        )

    def claim_name(self) -> None:
        """Inside the transaction that joins."""
        self._db.lock(f"node {self._node.name}")
        holder, now_ms = nodes.find(self._db, self._node.name, lock=True), self._db.now_ms()
        if holder and holder.spool != self._node.spool and holder.lease_until_ms > now_ms:
            wait = (holder.lease_until_ms - now_ms) // 1000 + 1
            raise Conflict(
                f"another node is called {holder.name}; choose another --node-name, or if it is dead wait {wait} s"
            )
        self._node.lease_until_ms = now_ms + self._lease_ms

    def lose_touch(self) -> None:
        self._in_touch_since_ms = None

    def step(self, now_ms: int) -> list[str]:
        """Returns the nodes whose Runs it gave up."""
        node, stored, given_up = self._node, nodes.find(self._db, self._node.name), []
        if not stored or stored.spool != node.spool:
            raise Conflict(
                f"the name {node.name} was given up while this node was silent; start it again"
            )
        node.draining, left_ms = stored.draining, stored.lease_until_ms - now_ms
        # A stall of the database that ended another node's lease may have just spared ours.
        if (
            left_ms <= self._lease_ms // 2
            or self._in_touch_since_ms is None
            or self._in_touch_since_ms > now_ms
        ):
            self._in_touch_since_ms = now_ms
        if not self._lease_ms - self._lease_ms // _RENEWALS_PER_LEASE < left_ms <= self._lease_ms:
            node.lease_until_ms = now_ms + self._lease_ms
            nodes.renew(self._db, node)
            self._check_schema()
            self._report_late()
            # After an outage every lease has run out. The others get as long to come back as we have been back.
            if now_ms - self._in_touch_since_ms >= self._lease_ms:
                given_up = self._give_up_lapsed(now_ms)
        if self._dispatcher.running and time.monotonic() >= self._ship_at:
            for running in attempts.running(self._db, node.name):
                logs.ship(self._db, self._deployment, running.key, chunks=1)
            self._ship_at = time.monotonic() + _SHIP_EVERY
        return given_up

    def _check_schema(self) -> None:
        """A newer node has migrated the database, so this one stops rather than misread it."""
        if schema.fact(self._db, "schema") > len(schema.migrations()):
            raise Ql3Error("another node has migrated the database; upgrade ql3 here too")

    def _give_up_lapsed(self, now_ms: int) -> list[str]:
        db = self._db
        with db.transaction():
            for dead in nodes.lapsed(db, now_ms):
                if running := [each.key for each in attempts.running(db, dead.name)]:
                    error = f"its node {dead.name} stopped answering"
                    lost = {
                        each: Outcome("lost", error=error, log_bytes=logs.shipped_size(db, each))
                        for each in running
                    }
                    attempts.finish(db, self._schemas, self._node.name, lost, now_ms)
                    db.wake_daemons()
                    return [
                        dead.name
                    ]  # One a transaction keeps the Task heads in their lock order.
                if dead.lease_until_ms < now_ms - _FORGET_AFTER_MS:
                    nodes.forget(db, dead.name)
        return []

    def _report_late(self) -> None:
        """A receipt without a running Attempt is that of a job which was given up while this node was silent."""
        db, deployment, name = self._db, self._deployment, self._node.name
        found = {
            (int(run_id), int(number))
            for run_id, number in (each.split(".") for each in os.listdir(deployment.receipts))
        }
        for attempt in found - {each.key for each in attempts.running(db, name)}:
            if not (outcome := recovery.outcome(deployment, *attempt, 0)):
                if attempts.must_yield(db, attempt[0]):
                    self._dispatcher.stop(attempt)
                continue
            if attempts.awaits_late_report(db, name, attempt):
                outcome = self._dispatcher.with_log(attempt, outcome)
                with db.transaction():
                    attempts.report_late(db, name, attempt, outcome)
            recovery.forget(deployment, attempt)

    def leave(self) -> None:
        """With no job running there is nothing to keep the lease for. With some, a restart in time keeps them."""
        if not self._dispatcher.running:
            with suppress(Unavailable):
                self._node.lease_until_ms = self._db.now_ms()
                nodes.renew(self._db, self._node)
