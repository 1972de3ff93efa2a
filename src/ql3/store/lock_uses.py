"""An index from locks to the Tasks that name them. It follows from the current revisions."""

from collections.abc import Iterable

from ql3.model.tasks.commands import QL3
from ql3.model.tasks.definitions import Task
from ql3.store.database import Database


def add(db: Database, tasks: Iterable[Task]) -> None:
    """Index Tasks that are not in the index."""
    rows = [
        (task.project_id, task.task_id, name)
        for task in tasks
        if task.spec.schema == QL3
        for name in task.spec.config.get("locks", ())
    ]
    if rows:
        db.insert_values("lock_uses", ("project_id", "task_id", "name"), rows)


def remove(db: Database, project_id: str, task_ids: list[str]) -> None:
    """Take Tasks out of the index."""
    if task_ids:
        db.execute(
            "DELETE FROM lock_uses WHERE project_id = $project_id AND task_id {in_list:task_ids}",
            project_id=project_id,
            task_ids=task_ids,
        )


def counts(db: Database, project_id: str, *, after: str, limit: int) -> dict[str, int]:
    """Return a page of the locks that Tasks name, each with the number of those Tasks."""
    rows = db.rows(
        """
        SELECT name, count(*) AS tasks FROM lock_uses {index:lock_uses_by_name}
        WHERE project_id = $project_id AND name > $after
        GROUP BY name
        ORDER BY name LIMIT $limit
        """,
        project_id=project_id,
        after=after,
        limit=limit,
    )
    return {row["name"]: row["tasks"] for row in rows}


def task_ids(db: Database, project_id: str, name: str, limit: int) -> list[str]:
    """Return the first Tasks that name a lock."""
    return db.values(
        """
        SELECT task_id FROM lock_uses {index:lock_uses_by_name}
        WHERE project_id = $project_id AND name = $name
        ORDER BY task_id LIMIT $limit
        """,
        project_id=project_id,
        name=name,
        limit=limit,
    )
