"""The machines that schedule and run jobs."""

from ql3.deployment import wake
from ql3.deployment.folder import Deployment
from ql3.model.fields import Record
from ql3.model.schedules.schedule_kinds import BOOT_EVENT
from ql3.store import cursors, definitions
from ql3.store.database import Database


class Node(Record):
    name: str
    boot: str
    labels: str
    concurrency: int
    started_at_ms: int
    url: str | None = None
    """Where its panel is."""
    spool: str = ""
    """Names the folder that holds its receipts, which tells two machines of one name apart."""
    lease_until_ms: int = 0
    draining: bool = False

    @property
    def answers_to(self) -> list[str]:
        return [self.name, *filter(None, map(str.strip, self.labels.split(",")))]


def every(db: Database) -> list[Node]:
    return db.select(Node, "FROM nodes t ORDER BY name")


def serving(db: Database, deployment: Deployment) -> list[Node]:
    if deployment.clustered:
        return db.select(Node, "FROM nodes t WHERE lease_until_ms > ? ORDER BY name", db.now_ms())
    return every(db) if wake.is_served(deployment.wake) else []


def find(db: Database, name: str, *, lock: bool = False) -> Node | None:
    return db.first(Node, "FROM nodes t WHERE name = ? " + "{for_update}" * lock, name)


def hold(db: Database, node: Node, now_ms: int) -> bool:
    """Whether the name and the lease are still this node's. Nobody drains it or gives it up until the commit."""
    stored = find(db, node.name, lock=True)
    node.draining = bool(stored and stored.draining)
    return stored is not None and stored.spool == node.spool and stored.lease_until_ms > now_ms


def renew(db: Database, node: Node) -> None:
    db.execute(
        "UPDATE nodes SET lease_until_ms = ? WHERE name = ? AND spool = ?",
        node.lease_until_ms,
        node.name,
        node.spool,
    )


def drain(db: Database, name: str, draining: bool) -> None:
    db.execute("UPDATE nodes SET draining = ? WHERE name = ?", draining, name)


def lapsed(db: Database, now_ms: int) -> list[Node]:
    """Locked, so that none renews its lease while its Attempts are being given up."""
    return db.select(
        Node,
        "FROM nodes t WHERE lease_until_ms <= ? ORDER BY name {for_update} {skip_locked}",
        now_ms,
    )


def forget(db: Database, name: str) -> None:
    db.execute("DELETE FROM nodes WHERE name = ?", name)


def join(db: Database, node: Node) -> None:
    """Record a daemon's start. The first one of a boot makes the boot Triggers due, in the same commit."""
    earlier = find(db, node.name, lock=True)
    node.draining = bool(earlier and earlier.draining)
    db.upsert("nodes", "name", [node])
    if not earlier or earlier.boot != node.boot:
        events = [
            (project_id, BOOT_EVENT)
            for (project_id,) in db.query("SELECT project_id FROM projects")
        ]
        keys = definitions.lock_tasks(
            db, ((each.project_id, each.task_id) for each in cursors.awaiting(db, events))
        )
        # A Task that is bound to other nodes waits for their boots.
        stored = {
            key: current.stored.intact() for key, current in definitions.tasks(db, keys).items()
        }
        ours = {
            key
            for key, task in stored.items()
            if not task or task.spec.config.get("node") in (None, *node.answers_to)
        }
        heads = [
            head for head in cursors.awaiting(db, events) if (head.project_id, head.task_id) in ours
        ]
        cursors.arm(db, heads, node.started_at_ms)
