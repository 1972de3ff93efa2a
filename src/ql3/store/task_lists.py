"""Listing Tasks in id order, and reading the labels that their heads hold."""

from collections.abc import Sequence

from ql3.model.tasks.heads import CurrentTask, TaskFilter
from ql3.store import task_search
from ql3.store.database import Database
from ql3.store.definitions import tasks_in_order
from ql3.store.search_texts import label_line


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


def labels_column(labels: dict[str, str]) -> str:
    """Return labels as a head holds them: `key=value` lines between newlines."""
    lines = "".join(f"{key}={value}\n" for key, value in labels.items())
    return f"\n{lines}"


def labels_in(column: str) -> dict[str, str]:
    """Return the labels that a head holds."""
    pairs = (line.partition("=") for line in column.split("\n") if line)
    return {key: value for key, _, value in pairs}


def has_label(column: str, label: str) -> bool:
    """Return whether a head's labels hold a key, or a `key=value`."""
    return label_line(label) in column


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
