"""Reads the facts for the rule in `model.routing`, and applies it."""

from collections.abc import Iterable

from ql3.model import routing
from ql3.model.fields import UNLIMITED
from ql3.model.routing import Subject, TaskRouting
from ql3.store import channels, definitions
from ql3.store.channels import Channel
from ql3.store.database import Database, Key
from ql3.store.head_labels import labels_in


class Audiences:
    """Says who hears of what. It takes one statement, and one more for each call of `load`."""

    def __init__(self, db: Database, project_id: str | None = None) -> None:
        self._db = db
        self._channels: dict[str, list[Channel]] = {}
        for channel in channels.of_project(db, project_id):
            self._channels.setdefault(channel.project_id, []).append(channel)
        self._tasks: dict[Key, TaskRouting] = {}
        self._archived: set[Key] = set()

    def channels(self, project_id: str) -> list[Channel]:
        """Return a Project's channels."""
        return self._channels.get(project_id, [])

    def all_channels(self) -> list[Channel]:
        """Return the channels of all Projects."""
        return [channel for listed in self._channels.values() for channel in listed]

    def names(self, project_id: str) -> set[str]:
        """Return the names of a Project's channels."""
        return {channel.name for channel in self.channels(project_id)}

    def load(self, task_keys: Iterable[Key]) -> None:
        """Read the labels and the named channels of Tasks, as they are at present."""
        keys = {key for key in task_keys if key[0] in self._channels} - self._tasks.keys()
        if not keys:
            return
        rows = self._db.rows(
            """
            SELECT t.project_id, t.task_id, t.labels, t.archived, u.name
            FROM {keys:tasks}
            {lookup: tasks t ON t.project_id = k.project_id AND t.task_id = k.id}
            LEFT JOIN channel_uses u ON u.project_id = t.project_id AND u.task_id = t.task_id
            """,
            tasks=sorted(keys),
        )
        named: dict[Key, list[str]] = {}
        for row in rows:
            key = row["project_id"], row["task_id"]
            names = named.setdefault(key, [])
            if row["name"]:
                names.append(row["name"])
            self._tasks[key] = TaskRouting(labels=labels_in(row["labels"]), channels=names)
            if row["archived"]:
                self._archived.add(key)

    def of(self, project_id: str, subject: Subject) -> set[str]:
        """Return the channels that hear of a subject."""
        return routing.audience(self.channels(project_id), subject)

    def of_task(self, key: Key) -> set[str]:
        """Return the channels that hear of a Task that was loaded, or is about to be created."""
        project_id, _ = key
        return self.of(project_id, self._tasks.get(key) or TaskRouting(labels={}, channels=()))

    def is_archived(self, key: Key) -> bool:
        """Tell whether a Task that was loaded is archived."""
        return key in self._archived


def tasks_to_hear(db: Database, project_id: str, limit: int = UNLIMITED) -> list[Key]:
    """Return the Tasks that have a problem or may get one. Those that are failing come first."""
    task_ids = db.values(
        """
        SELECT t.task_id
        FROM failing f
        {lookup: tasks t ON t.project_id = f.project_id AND t.task_id = f.task_id}
        WHERE f.project_id = $project_id AND NOT t.archived AND t.purpose <> 'trial'
        ORDER BY f.task_id LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )
    task_ids += db.values(
        """
        SELECT task_id FROM tasks
        WHERE project_id = $project_id AND enabled AND NOT archived AND purpose <> 'trial'
        ORDER BY task_id LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )
    return [(project_id, task_id) for task_id in dict.fromkeys(task_ids)][:limit]


def quiet_tasks(db: Database, task_keys: Iterable[Key]) -> set[Key]:
    """Return those of these Tasks whose option `notify` is `never`."""
    quiet = set()
    for key, current in definitions.tasks(db, task_keys).items():
        task = current.stored.intact()
        if task and task.spec.config.get("notify") == "never":
            quiet.add(key)
    return quiet
