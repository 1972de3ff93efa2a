"""What a cluster's node adds: it holds a lease, gives up dead nodes' Runs, and shares its logs.

PostgreSQL does all the coordination. There is no leader: every node does all of this.

A node that is cut off cannot be told to stop its jobs. So with each lease it stores a fence: the
time by which its supervisors will have stopped those that must not overlap. The others wait for it.
"""

import os
import time
from contextlib import suppress
from typing import NoReturn

from ql3.daemon import events, log
from ql3.daemon.dispatcher import Dispatcher
from ql3.deployment import private
from ql3.deployment.folder import Deployment
from ql3.model.errors import Conflict, Ql3Error, Unavailable
from ql3.model.messages import Message
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import DAY, format_duration
from ql3.runner.interface import JobEvent
from ql3.runner.reports import AttemptKey
from ql3.store import attempts, logs, lost_attempts, nodes, schema, silent_nodes
from ql3.store.database import Database
from ql3.store.nodes import Node

_RENEWALS_PER_LEASE = 6
_SHIP_EVERY = 0.5
_FORGET_AFTER_MS = 7 * DAY
_CLOCK_TOLERANCE = 0.001
"""How much slower than the database's clock this machine's may run."""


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
        self._logged_lapses: dict[str, int] = {}
        self._renewed_until_ms: int | None = None
        """The end of the last lease whose fence reached the runner."""
        node.spool = _spool_id(deployment)
        node.overrun_ms = self._lease_ms + deployment.settings.kill_grace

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
        if holder and holder.spool != self._node.spool:
            self._refuse_while_awaited(holder, now_ms)
        elif holder and self._running_on(holder.name):
            # Jobs keep the settings that they were started with.
            self._node.overrun_ms = max(self._node.overrun_ms, holder.overrun_ms)
        self._node.lease_until_ms = now_ms + self._lease_ms

    def _refuse_while_awaited(self, holder: Node, now_ms: int) -> None:
        """Refuse a name under which jobs may still run elsewhere.

        This node has no receipts for them, so it would give them up at once.
        """
        awaited = silent_nodes.awaited_runs(self._db, self._schemas, holder)
        if not all(run.is_overdue(now_ms) for run in awaited):
            raise Conflict(
                "another node called {node} may still be running jobs; choose another "
                "--node-name, or if they are gone run `ql3 cluster forget {node}`",
                node=holder.name,
            )

    def lose_touch(self) -> None:
        """Note that the database could not be reached."""
        self._in_touch_since_ms = None

    def step(self, now_ms: int) -> list[str]:
        """Renew the lease and ship logs when due. Return the nodes whose Runs it gave up."""
        stored = nodes.find(self._db, self._node.name)
        if not stored or stored.spool != self._node.spool:
            self._lose_name()
        self._node.draining = stored.draining
        lease_left_ms = stored.lease_until_ms - now_ms
        in_touch_ms = self._time_in_touch_ms(now_ms=now_ms, lease_left_ms=lease_left_ms)

        given_up = []
        lease_is_fresh = self._lease_ms - self._renew_every_ms < lease_left_ms <= self._lease_ms
        # A renewal may have been stored although its answer never came.
        if not lease_is_fresh or stored.lease_until_ms != self._renewed_until_ms:
            self._renew(now_ms)
            self._check_schema()
            self._report_late()
            # After an outage every lease has run out, so the others get a lease's time to return.
            if in_touch_ms >= self._lease_ms:
                given_up = self._give_up_lapsed(now_ms)
        self._ship_logs()
        return given_up

    def leave(self) -> None:
        """End the lease, unless jobs run: a restart in time keeps those."""
        if self._dispatcher.running:
            fence_after = format_duration(self._deployment.settings.fence_after)
            log.write(events.NODE_LEFT_JOBS, duration=fence_after)
            return
        with suppress(Unavailable):
            self._node.lease_until_ms = self._db.now_ms()
            nodes.renew(self._db, self._node, fence_until_ms=self._node.fence_until_ms)

    def _renew(self, now_ms: int) -> None:
        """Store a new lease and fence, and only then let the jobs live until that fence."""
        fence_ms = self._deployment.settings.fence_after + self._node.overrun_ms
        # This clock is read before the database's, so the jobs are gone before the stored time.
        began_at = time.clock_gettime(time.CLOCK_BOOTTIME)
        fence_until_ms = self._db.now_ms() + fence_ms
        self._node.lease_until_ms = now_ms + self._lease_ms
        if not nodes.renew(self._db, self._node, fence_until_ms=fence_until_ms):
            self._lose_name()
        fence_at = began_at + fence_ms / 1000 * (1 - _CLOCK_TOLERANCE)
        seconds_left = fence_at - time.clock_gettime(time.CLOCK_BOOTTIME)
        self._dispatcher.runner.extend_fence(max(0, seconds_left))
        self._node.fence_until_ms = fence_until_ms
        self._renewed_until_ms = self._node.lease_until_ms

    def _lose_name(self) -> NoReturn:
        """Stop the jobs that must not go on, and then this node."""
        self._report_late()
        raise Conflict(
            "the name {node} was given up while this node was silent; start it again",
            node=self._node.name,
        )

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
        """End a silent node's overdue Runs as lost, and return its name. Forget long-dead nodes."""
        with self._db.transaction():
            for lapsed in nodes.lapsed(self._db, now_ms):
                awaited = silent_nodes.awaited_runs(self._db, self._schemas, lapsed)
                overdue = [waited.run for waited in awaited if waited.is_overdue(now_ms)]
                if overdue:
                    lost_attempts.give_up(
                        self._db,
                        self._schemas,
                        overdue,
                        recorder=self._node.name,
                        error=Message("its node {node} stopped answering", node=lapsed.name),
                        now_ms=now_ms,
                    )
                    # One node a transaction keeps the Task heads in their lock order.
                    return [lapsed.name]
                if awaited:
                    self._log_wait(lapsed, runs=len(awaited))
                elif lapsed.lease_until_ms < now_ms - _FORGET_AFTER_MS:
                    nodes.forget(self._db, lapsed.name)
        return []

    def _log_wait(self, lapsed: Node, *, runs: int) -> None:
        """Log, once for each silence, that a node's Runs are waited for."""
        if self._logged_lapses.get(lapsed.name) != lapsed.lease_until_ms:
            self._logged_lapses[lapsed.name] = lapsed.lease_until_ms
            log.write(events.NODE_AWAITED, node=lapsed.name, count=runs)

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
