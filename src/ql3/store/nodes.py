"""The machines that schedule and run jobs."""

from msgspec.structs import replace

from ql3.deployment import wake
from ql3.deployment.folder import Deployment
from ql3.model.fields import Record
from ql3.model.runs.waiting import Capacity, reserved_slots
from ql3.store import queue, trigger_events
from ql3.store.database import Database, from_row


class Node(Record):
    """One daemon, as it last described itself."""

    name: str
    boot: str
    """Changes with each boot of its machine or container."""
    labels: str
    """Separated by commas."""
    concurrency: int
    started_at_ms: int
    url: str | None = None
    """Where its panel is."""
    spool: str = ""
    """Names the folder that holds its receipts, which tells two machines of one name apart."""
    lease_until_ms: int = 0
    draining: bool = False
    fence_until_ms: int = 0
    """When its jobs that must not overlap are gone, unless it renews its lease."""
    overrun_ms: int = 0
    """How long a job may outlive its claim plus its timeout: a late start, and the kill grace."""

    @property
    def label_list(self) -> list[str]:
        """Return its labels."""
        labels = (label.strip() for label in self.labels.split(","))
        return [label for label in labels if label]

    @property
    def answers_to(self) -> list[str]:
        """Return all that a Task's `node` may say to get it: its name, then its labels."""
        return [self.name, *self.label_list]

    def capacity(self, running: int) -> Capacity:
        """Return what it can take while it runs so many jobs."""
        return Capacity(
            node=self.name,
            labels=self.answers_to,
            draining=self.draining,
            free_slots=self.concurrency - running,
            reserved_slots=reserved_slots(self.concurrency),
        )


def every(db: Database) -> list[Node]:
    """Return all known nodes, by name."""
    return [from_row(Node, row) for row in db.rows("SELECT * FROM nodes ORDER BY name")]


def serving(db: Database, deployment: Deployment) -> list[Node]:
    """Return the nodes whose daemons are alive."""
    if deployment.clustered:
        now_ms = db.now_ms()
        return [node for node in every(db) if node.lease_until_ms > now_ms]
    return every(db) if wake.is_served(deployment.wake) else []


def find(db: Database, name: str, *, lock: bool = False) -> Node | None:
    """Return a node, or None. With `lock`, nobody else changes it until the commit."""
    if lock:
        rows = db.rows("SELECT * FROM nodes t WHERE name = $name {for_update}", name=name)
    else:
        rows = db.rows("SELECT * FROM nodes WHERE name = $name", name=name)
    return from_row(Node, rows[0]) if rows else None


def hold(db: Database, node: Node, now_ms: int) -> bool:
    """Tell whether the name and the lease are still this node's, and learn whether it drains.

    Nobody drains it or gives it up until the commit. A lease counts only once the runner has
    been given its fence, which `node.fence_until_ms` shows.
    """
    stored = find(db, node.name, lock=True)
    node.draining = stored is not None and stored.draining
    if stored is None or stored.spool != node.spool:
        return False
    return stored.lease_until_ms > now_ms and node.fence_until_ms > now_ms


def renew(db: Database, node: Node, *, fence_until_ms: int) -> bool:
    """Store a node's lease and its fence, and tell whether the name is still its own.

    The fence never moves back, since a supervisor may not yet have heard of an earlier one.
    """
    changed = db.execute(
        """
        UPDATE nodes
        SET lease_until_ms = $lease_until_ms, fence_until_ms = CASE
            WHEN fence_until_ms > $fence_until_ms THEN fence_until_ms ELSE $fence_until_ms END
        WHERE name = $name AND spool = $spool
        """,
        lease_until_ms=node.lease_until_ms,
        fence_until_ms=fence_until_ms,
        name=node.name,
        spool=node.spool,
    )
    return changed > 0


def drain(db: Database, name: str, draining: bool) -> None:
    """Have a node start no more jobs, or start them again."""
    db.execute(
        "UPDATE nodes SET draining = $draining WHERE name = $name", draining=draining, name=name
    )


def lapsed(db: Database, now_ms: int) -> list[Node]:
    """Lock and return the nodes whose leases have run out.

    The lock keeps each from renewing its lease while its Attempts are being given up.
    """
    rows = db.rows(
        """
        SELECT * FROM nodes t WHERE lease_until_ms <= $now_ms
        ORDER BY name {for_update} {skip_locked}
        """,
        now_ms=now_ms,
    )
    return [from_row(Node, row) for row in rows]


def forget(db: Database, name: str) -> None:
    """Take a node off the list."""
    db.execute("DELETE FROM nodes WHERE name = $name", name=name)


def join(db: Database, node: Node) -> None:
    """Record a daemon's start. The first of a boot makes the boot Triggers due, in one commit."""
    earlier = find(db, node.name, lock=True)
    node.draining = earlier is not None and earlier.draining
    # An earlier daemon's jobs may still be running, under the fence that it set.
    fence_until_ms = earlier.fence_until_ms if earlier else 0
    db.upsert("nodes", "name", [replace(node, fence_until_ms=fence_until_ms)])
    if earlier is None or earlier.boot != node.boot:
        trigger_events.fire_boot(db, node.answers_to, node.started_at_ms)
    queue.forget_declines(db, node.name)
