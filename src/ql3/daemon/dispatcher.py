"""Moves Runs from the queue to the supervisor, and their outcomes back.

It remembers nothing that matters: each step starts from the Attempts that the database shows as
running on this node. So a start after a crash is a step like any other.
"""

from ql3.daemon.jobs import Jobs, Order
from ql3.daemon.supervisor_link import AttemptKey, SupervisorLink
from ql3.deployment.folder import Deployment
from ql3.model.errors import Ql3Error, Unavailable
from ql3.model.fields import PAGE
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.runner import receipts, recovery
from ql3.store import attempts, logs, nodes
from ql3.store.database import Database, Key
from ql3.store.nodes import Node

_PATIENCE_WITH_OTHERS_MS = 10_000
"""Several commands may stand in for the daemon at once, and each one's supervisor takes a moment to start."""


class Dispatcher:
    def __init__(
        self,
        db: Database,
        deployment: Deployment,
        schemas: Schemas,
        node: Node,
        only: int | None = None,
    ) -> None:
        """With `only`, it starts no Run but that one."""
        self._db, self._deployment, self._schemas, self._node, self._only = (
            db,
            deployment,
            schemas,
            node,
            only,
        )
        self._jobs = Jobs(db, deployment)
        self._stopping: set[AttemptKey] = set()
        self.supervisor = SupervisorLink(deployment)
        self.running = 0
        self.held_up = False
        """Whether the last step left a Run waiting, because another writer held its Task or the lease had run out."""

    @property
    def unattended(self) -> bool:
        """Whether an earlier daemon's supervisor has jobs, whose ends nothing will announce."""
        return self.running > len(self.supervisor.supervised)

    def step(self) -> bool:
        """Record what has ended and fill the free slots. Tells whether it changed anything."""
        db, deployment, began_ms = self._db, self._deployment, receipts.uptime_ms()
        outcomes, self.held_up = self._collect(), False
        wanted = [] if outcomes else self._startable()
        if not (outcomes or wanted):
            return False
        with db.transaction():
            now_ms = db.now_ms()
            if deployment.clustered and not nodes.hold(db, self._node, now_ms):
                self.held_up = True
                return False
            recorded = (
                attempts.finish(db, self._schemas, self._node.name, outcomes, now_ms)
                if outcomes
                else []
            )
            chosen = (
                self._startable(lock=deployment.clustered)
                if outcomes or deployment.clustered
                else wanted
            )
            claimed, orders = self._claim(chosen, now_ms) if chosen else (0, [])
        # Only now are the Attempts durable. If we die before this line, recovery withdraws them.
        # So it does after a stall that may have cost this node its lease, and the Attempts with it.
        if orders and not (
            deployment.clustered
            and receipts.uptime_ms() - began_ms > deployment.settings.lease // 2
        ):
            self.supervisor.send(orders)
        self.running += claimed
        self.held_up = bool(wanted or chosen) and not claimed
        # The receipt of an Attempt that had been given up meanwhile stays, as a late report.
        for attempt in recorded:
            recovery.forget(deployment, attempt)
        if 0 < claimed < max(len(wanted), len(chosen)) or claimed == PAGE:
            self.step()  # Slots are still free, and other Runs may wait behind those that had to be passed over.
        return bool(outcomes or claimed)

    def claim(self) -> list[Order]:
        """Fill the free slots in the caller's transaction. The orders may go out only once that has committed."""
        claimed, orders = self._claim(self._startable(), self._db.now_ms())
        self.running += claimed
        return orders

    def _collect(self) -> dict[AttemptKey, Outcome]:
        self.supervisor.receive()
        running = attempts.running(self._db, self._node.name)
        outcomes = {}
        patience_ms = _PATIENCE_WITH_OTHERS_MS if self._only else 0
        for run_id, number, stop_requested, _, _ in running:
            attempt = run_id, number
            ours = attempt in self.supervisor.supervised
            if not ours and (outcome := recovery.outcome(self._deployment, *attempt, patience_ms)):
                outcomes[attempt] = self.with_log(attempt, outcome)
            elif stop_requested and attempt not in self._stopping:
                self.stop(attempt)
        self._stopping -= outcomes.keys()
        self.running = len(running) - len(outcomes)
        return outcomes

    def with_log(self, attempt: AttemptKey, outcome: Outcome) -> Outcome:
        """In a cluster, the whole log is in the database before the Attempt is seen to end."""
        if self._deployment.clustered and outcome.log_bytes:
            logs.ship(self._db, self._deployment, attempt)
            return outcome._replace(log_bytes=logs.shipped_size(self._db, attempt))
        return outcome

    def stop(self, attempt: AttemptKey) -> None:
        receipts.add(receipts.path_of(self._deployment.receipts, *attempt), "stop")
        self._stopping.add(attempt)
        self.supervisor.nudge()

    def _startable(self, *, lock: bool = False) -> list[tuple[int, Key]]:
        db, node = self._db, self._node
        free = 0 if node.draining else min(PAGE, node.concurrency - self.running)
        return (
            attempts.startable(db, node.answers_to, db.now_ms(), free, self._only, lock=lock)
            if free > 0
            else []
        )

    def _claim(self, wanted: list[tuple[int, Key]], now_ms: int) -> tuple[int, list[Order]]:
        claims, orders = [], []
        for run, task in attempts.claimable(self._db, wanted):
            receipts.create(
                path := receipts.path_of(self._deployment.receipts, run.run_id, run.attempt + 1)
            )
            versions: dict[str, int] = {}
            try:
                order, versions = self._jobs.order(
                    run, self._schemas.commands.read(task.read().spec)
                )
                orders.append(order)
            except Ql3Error as error:
                if isinstance(error, Unavailable) and error.code != "KEY_UNAVAILABLE":
                    raise
                # The next step collects this like any other outcome.
                receipts.add(path, "ended", {"state": "failed", "error": str(error)})
            claims.append((run, versions))
        attempts.begin(self._db, self._node.name, claims, now_ms)
        return len(claims), orders
