"""Tasks as QingLong 2.x's API sees them: numbered, and newest first.

A Task's serial is the place in the audit log of the row that created it, which is permanent.
The order of a list is that of the index tasks_as_listed, and must be spelled as it is there.
"""

from collections.abc import Iterable, Sequence

from ql3.store.database import Database, Key, encode
from ql3.store.definitions import LAST_CHARACTER, containing
from ql3.store.health import task_counts


def of_tasks(db: Database, keys: Iterable[Key]) -> dict[str, int]:
    """Return the serials of these Tasks, by their ids."""
    rows = db.rows(
        """
        SELECT r.task_id, a.sequence
        FROM {keys:tasks}
        {lookup: task_revisions r
            ON r.project_id = k.project_id AND r.task_id = k.id AND r.revision = 1}
        {lookup: audit a ON a.event_id = r.mutation_id}
        """,
        tasks=list(keys),
    )
    return {row["task_id"]: row["sequence"] for row in rows}


def task_with(db: Database, project_id: str, serial: int) -> str | None:
    """Return the id of the Task with a serial, or None."""
    task_id: str | None = db.value(
        """
        SELECT r.task_id
        FROM audit a
        {lookup: task_revisions r ON r.mutation_id = a.event_id AND r.revision = 1}
        WHERE a.sequence = $serial AND a.project_id = $project_id
        """,
        serial=serial,
        project_id=project_id,
    )
    return task_id


def page(
    db: Database, project_id: str, hidden: Sequence[str], offset: int, limit: int
) -> list[str]:
    """Return a page of ids: pinned Tasks first, then enabled ones. `hidden` are prefixes of ids."""
    return db.values(
        """
        SELECT task_id
        FROM tasks {index:tasks_as_listed}
        WHERE project_id = $project_id AND archived = FALSE AND task_id NOT IN (
            SELECT h.task_id
            FROM {keys:hidden}
            {lookup: tasks h
                ON h.project_id = k.project_id AND h.task_id BETWEEN k.id AND k.id || $last}
        )
        ORDER BY replace(labels, '\npinned=', '') <> labels DESC, enabled DESC,
            created_at_ms DESC, length(task_id) DESC, task_id DESC
        LIMIT $limit OFFSET $offset
        """,
        project_id=project_id,
        hidden=[(project_id, prefix) for prefix in hidden],
        last=LAST_CHARACTER,
        limit=limit,
        offset=offset,
    )


def count(db: Database, project_id: str, hidden: Sequence[str]) -> int:
    """Return how many Tasks the pages hold together."""
    hidden_count: int = db.value(
        """
        SELECT count(*)
        FROM {keys:hidden}
        {lookup: tasks h
            ON h.project_id = k.project_id AND h.task_id BETWEEN k.id AND k.id || $last}
        WHERE NOT h.archived
        """,
        hidden=[(project_id, prefix) for prefix in hidden],
        last=LAST_CHARACTER,
    )
    total, _ = task_counts(db, project_id)
    return total - hidden_count


def named(db: Database, project_id: str, name: str) -> list[str]:
    """Return the ids of the Tasks with exactly this name."""
    return db.values(
        """
        SELECT task_id
        FROM tasks {index:tasks_as_listed}
        WHERE project_id = $project_id AND archived = FALSE AND name = $name
        """,
        project_id=project_id,
        name=name,
    )


_SEARCH_NAMES = """
    SELECT task_id
    FROM tasks {index:tasks_as_listed}
    WHERE project_id = $project_id AND archived = FALSE AND name {ilike} $pattern ESCAPE '\\'
    ORDER BY replace(labels, '\npinned=', '') <> labels DESC, enabled DESC,
        created_at_ms DESC, length(task_id) DESC, task_id DESC
"""
# Each table is read once in the order of its storage, which is several times faster than a
# lookup for each Task.
_SEARCH_REVISIONS = """
    SELECT task_id
    FROM tasks
    WHERE project_id = $project_id AND NOT archived AND task_id IN (
        SELECT task_id FROM task_revisions WHERE content {ilike} $pattern ESCAPE '\\'
        UNION ALL
        SELECT task_id FROM trigger_revisions WHERE content {ilike} $pattern ESCAPE '\\'
    )
    ORDER BY replace(labels, '\npinned=', '') <> labels DESC, enabled DESC,
        created_at_ms DESC, length(task_id) DESC, task_id DESC
"""


def holding(db: Database, project_id: str, text: str, *, in_name: bool) -> list[str]:
    """Return the ids of the Tasks that hold a text, in the order of `page`.

    The text is sought in their names, or else in all of their revisions and their Triggers'.
    """
    if in_name:
        return db.values(_SEARCH_NAMES, project_id=project_id, pattern=containing(text))
    as_in_json = encode(text).removeprefix('"').removesuffix('"')
    return db.values(_SEARCH_REVISIONS, project_id=project_id, pattern=containing(as_in_json))
