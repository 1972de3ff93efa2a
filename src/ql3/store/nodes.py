"""The machines that schedule and run jobs."""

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

    Nobody drains it or gives it up until the commit.
    """
    stored = find(db, node.name, lock=True)
    node.draining = stored is not None and stored.draining
    return stored is not None and stored.spool == node.spool and stored.lease_until_ms > now_ms


def renew(db: Database, node: Node) -> None:
    """Store a node's lease, unless another machine has taken its name."""
    db.execute(
        "UPDATE nodes SET lease_until_ms = $until_ms WHERE name = $name AND spool = $spool",
        until_ms=node.lease_until_ms,
        name=node.name,
        spool=node.spool,
    )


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
    db.upsert("nodes", "name", [node])
    if earlier is None or earlier.boot != node.boot:
        trigger_events.fire_boot(db, node.answers_to, node.started_at_ms)
    queue.forget_declines(db, node.name)
