"""Listing Tasks in id order."""

from collections.abc import Sequence

from ql3.model.tasks.heads import CurrentTask, TaskFilter
from ql3.store import task_search
from ql3.store.database import Database
from ql3.store.definitions import tasks_in_order


def task_page(
    db: Database,
    project_id: str,
    after: str,
    limit: int,
    only: TaskFilter = "all",
    text: str = "",
    labels: Sequence[str] = (),
) -> list[CurrentTask]:
    """Return a page of Tasks in id order.

    `text` is sought in ids and names. A Task must have all `labels`, each a key or `key=value`.
    """
    search = task_search.Search(project_id=project_id, only=only, text=text, labels=labels)
    places = task_search.find(db, search, after, limit)
    return tasks_in_order(db, project_id, [place.task_id for place in places])


def ids_from(db: Database, project_id: str, source: str) -> list[str]:
    """Return the ids of the Tasks that a file declares in order, archived ones included."""
    task_ids = db.values(
        """
        SELECT task_id
        FROM tasks {index:tasks_by_source}
        WHERE project_id = $project_id AND source = $source
        """,
        project_id=project_id,
        source=source,
    )
    return sorted(task_ids)
