"""The machines that schedule and run jobs."""

from ql3.deployment import wake
from ql3.deployment.folder import Deployment
from ql3.model.fields import Record
from ql3.model.schedules import BOOT_EVENT
from ql3.store import cursors, definitions
from ql3.store.database import Database

LOCAL = "local"
"""The one node of a SQLite deployment. Its name outlasts a change of host name."""


class Node(Record):
    name: str
    boot: str
    labels: str
    concurrency: int
    started_at_ms: int
    url: str | None = None
    """Where its panel is."""

    @property
    def answers_to(self) -> list[str]:
        return [self.name, *filter(None, map(str.strip, self.labels.split(",")))]


def every(db: Database) -> list[Node]:
    return db.select(Node, "FROM nodes t ORDER BY name")


def serving(db: Database, deployment: Deployment) -> list[Node]:
    return every(db) if wake.is_served(deployment.wake) else []


def join(db: Database, node: Node) -> None:
    """Record a daemon's start. The first one of a boot makes the boot Triggers due, in the same commit."""
    if db.value("SELECT boot FROM nodes WHERE name = ?", node.name) != node.boot:
        events = [(project_id, BOOT_EVENT) for (project_id,) in db.query("SELECT project_id FROM projects")]
        locked = definitions.lock_tasks(db, ((each.project_id, each.task_id) for each in cursors.awaiting(db, events)))
        heads = [head for head in cursors.awaiting(db, events) if (head.project_id, head.task_id) in locked]
        cursors.arm(db, heads, node.started_at_ms)
    db.upsert("nodes", "name", [node])
