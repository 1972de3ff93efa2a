"""What a cluster's node adds: it holds a lease, gives up dead nodes' Runs, and shares its logs.

PostgreSQL does all the coordination. There is no leader: every node does all of this.
"""

import os
import time
from contextlib import suppress

from ql3.daemon.dispatcher import Dispatcher
from ql3.deployment import private
from ql3.deployment.folder import Deployment
from ql3.model.errors import Conflict, Ql3Error, Unavailable
from ql3.model.messages import Message
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import DAY
from ql3.runner.interface import JobEvent
from ql3.runner.reports import AttemptKey
from ql3.store import attempts, endings, logs, nodes, schema
from ql3.store.database import Database
from ql3.store.nodes import Node

_RENEWALS_PER_LEASE = 6
_SHIP_EVERY = 0.5
_FORGET_AFTER_MS = 7 * DAY


class ClusterMembership:
    """This node's place in a cluster."""

    def __init__(
        self,
        db: Database,
        deployment: Deployment,
        schemas: Schemas,
        node: Node,
        dispatcher: Dispatcher,
    ) -> None:
        self._db = db
        self._deployment = deployment
        self._schemas = schemas
        self._node = node
        self._dispatcher = dispatcher
        self._lease_ms = deployment.settings.lease
        self._renew_every_ms = self._lease_ms // _RENEWALS_PER_LEASE
        self._in_touch_since_ms: int | None = None
        self._ship_at = 0.0
        node.spool = _spool_id(deployment)

    @property
    def longest_sleep(self) -> float:
        """The seconds that the daemon may sleep before the next step."""
        renew_every = self._renew_every_ms / 1000
        return min(renew_every, _SHIP_EVERY) if self._dispatcher.running else renew_every

    def claim_name(self) -> None:
        """Take the node's name unless another holds it, inside the transaction that joins."""
        self._db.lock(f"node {self._node.name}")
        holder = nodes.find(self._db, self._node.name, lock=True)
        now_ms = self._db.now_ms()
        if holder and holder.spool != self._node.spool and holder.lease_until_ms > now_ms:
            raise Conflict(
                "another node is called {node}; choose another --node-name, "
                "or if it is dead wait {seconds} s",
                node=holder.name,
                seconds=(holder.lease_until_ms - now_ms) // 1000 + 1,
            )
        self._node.lease_until_ms = now_ms + self._lease_ms

    def lose_touch(self) -> None:
        """Note that the database could not be reached."""
        self._in_touch_since_ms = None

    def step(self, now_ms: int) -> list[str]:
        """Renew the lease and ship logs when due. Return the nodes whose Runs it gave up."""
        stored = nodes.find(self._db, self._node.name)
        if not stored or stored.spool != self._node.spool:
            raise Conflict(
                "the name {node} was given up while this node was silent; start it again",
                node=self._node.name,
            )
        self._node.draining = stored.draining
        lease_left_ms = stored.lease_until_ms - now_ms
        in_touch_ms = self._time_in_touch_ms(now_ms=now_ms, lease_left_ms=lease_left_ms)

        given_up = []
        lease_is_fresh = self._lease_ms - self._renew_every_ms < lease_left_ms <= self._lease_ms
        if not lease_is_fresh:
            self._node.lease_until_ms = now_ms + self._lease_ms
            nodes.renew(self._db, self._node)
            self._check_schema()
            self._report_late()
            # After an outage every lease has run out, so the others get a lease's time to return.
            if in_touch_ms >= self._lease_ms:
                given_up = self._give_up_lapsed(now_ms)
        self._ship_logs()
        return given_up

    def leave(self) -> None:
        """End the lease, unless jobs run: a restart in time keeps those."""
        if not self._dispatcher.running:
            with suppress(Unavailable):
                self._node.lease_until_ms = self._db.now_ms()
                nodes.renew(self._db, self._node)

    def _time_in_touch_ms(self, *, now_ms: int, lease_left_ms: int) -> int:
        """Return for how long this node has reached the database without a break."""
        # A stall of the database that ended another node's lease may have just spared ours.
        stalled = lease_left_ms <= self._lease_ms // 2
        if stalled or self._in_touch_since_ms is None or self._in_touch_since_ms > now_ms:
            self._in_touch_since_ms = now_ms
        return now_ms - self._in_touch_since_ms

    def _check_schema(self) -> None:
        """Stop this node if another has migrated the database to what it would misread."""
        try:
            schema.check(self._db)
        except Unavailable as error:
            if error.code != "SCHEMA_MISMATCH":
                raise
            # The loop rides out what is unavailable, but this will not pass.
            raise Ql3Error(error.message, code=error.code) from None

    def _ship_logs(self) -> None:
        """Copy a piece of each running job's log to the database, for other nodes to show."""
        if self._dispatcher.running and time.monotonic() >= self._ship_at:
            for attempt in self._running_on(self._node.name):
                logs.ship(self._db, self._deployment, attempt, chunks=1)
            self._ship_at = time.monotonic() + _SHIP_EVERY

    def _give_up_lapsed(self, now_ms: int) -> list[str]:
        """End a silent node's Attempts as lost, and return its name. Forget long-dead nodes."""
        with self._db.transaction():
            for lapsed in nodes.lapsed(self._db, now_ms):
                running = self._running_on(lapsed.name)
                if running:
                    self._record_lost(lapsed.name, running, now_ms)
                    # One node a transaction keeps the Task heads in their lock order.
                    return [lapsed.name]
                if lapsed.lease_until_ms < now_ms - _FORGET_AFTER_MS:
                    nodes.forget(self._db, lapsed.name)
        return []

    def _record_lost(self, node: str, running: list[AttemptKey], now_ms: int) -> None:
        error = Message("its node {node} stopped answering", node=node)
        outcomes = {}
        for attempt in running:
            log_bytes = logs.shipped_size(self._db, attempt)
            outcomes[attempt] = Outcome(state="lost", error=error, log_bytes=log_bytes)
        endings.finish(self._db, self._schemas, self._node.name, outcomes, now_ms)
        self._db.wake_daemons()

    def _report_late(self) -> None:
        """See to the jobs that were given up while this node was silent.

        They are those that the runner knows, and the database does not show as running.
        """
        runner = self._dispatcher.runner
        given_up = runner.attempts() - set(self._running_on(self._node.name))
        for event in runner.collect(given_up):
            self._record_late(event)
            runner.forget(event.attempt)
            given_up.remove(event.attempt)
        for run_id, number in given_up:
            if attempts.must_yield(self._db, run_id):
                runner.stop((run_id, number))

    def _record_late(self, event: JobEvent) -> None:
        if attempts.awaits_late_report(self._db, self._node.name, event.attempt):
            outcome = self._dispatcher.collector.outcome(event)
            with self._db.transaction():
                attempts.report_late(self._db, self._node.name, event.attempt, outcome)

    def _running_on(self, node: str) -> list[AttemptKey]:
        return [attempt.key for attempt in attempts.running(self._db, node)]


def _spool_id(deployment: Deployment) -> str:
    """Return the id of this node's folder, which tells two machines of one name apart."""
    path = f"{deployment.spool}/id"
    if not os.path.exists(path):
        private.write(path, os.urandom(8).hex().encode())
    with open(path) as file:
        return file.read()
