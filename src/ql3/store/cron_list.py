"""The Tasks that QingLong 2.x's API lists as crons: the ordinary ones, newest first.

The order of a list is that of the index tasks_as_listed, and must be spelled as it is there.
"""

from ql3.store.database import Database, encode


def page(db: Database, project_id: str, offset: int, limit: int) -> list[str]:
    """Return a page of ids: favorites first, then enabled Tasks."""
    return db.values(
        """
        SELECT task_id
        FROM tasks {index:tasks_as_listed}
        WHERE project_id = $project_id AND archived = FALSE AND purpose = 'ordinary'
        ORDER BY favorite DESC, enabled DESC, created_at_ms DESC, length(task_id) DESC, task_id DESC
        LIMIT $limit OFFSET $offset
        """,
        project_id=project_id,
        limit=limit,
        offset=offset,
    )


def count(db: Database, project_id: str) -> int:
    """Return how many Tasks the pages hold together."""
    total: int = db.value(
        """
        SELECT count(*)
        FROM tasks {index:tasks_as_listed}
        WHERE project_id = $project_id AND archived = FALSE AND purpose = 'ordinary'
        """,
        project_id=project_id,
    )
    return total


def named(db: Database, project_id: str, name: str) -> list[str]:
    """Return the ids of the Tasks with exactly this name."""
    return db.values(
        """
        SELECT task_id
        FROM tasks {index:tasks_as_listed}
        WHERE project_id = $project_id AND archived = FALSE AND purpose = 'ordinary'
            AND name = $name
        """,
        project_id=project_id,
        name=name,
    )


_SEARCH_NAMES = """
    SELECT task_id
    FROM tasks {index:tasks_as_listed}
    WHERE project_id = $project_id AND archived = FALSE AND purpose = 'ordinary'
        AND name {ilike} $pattern ESCAPE '\\'
    ORDER BY favorite DESC, enabled DESC, created_at_ms DESC, length(task_id) DESC, task_id DESC
"""
# Each table is read once in the order of its storage, which is several times faster than a
# lookup for each Task.
_SEARCH_REVISIONS = """
    SELECT task_id
    FROM tasks
    WHERE project_id = $project_id AND NOT archived AND purpose = 'ordinary' AND task_id IN (
        SELECT task_id FROM task_revisions WHERE content {ilike} $pattern ESCAPE '\\'
        UNION ALL
        SELECT task_id FROM trigger_revisions WHERE content {ilike} $pattern ESCAPE '\\'
    )
    ORDER BY favorite DESC, enabled DESC, created_at_ms DESC, length(task_id) DESC, task_id DESC
"""


def holding(db: Database, project_id: str, text: str, *, in_name: bool) -> list[str]:
    """Return the ids of the Tasks that hold a text, in the order of `page`.

    The text is sought in their names, or else in all of their revisions and their Triggers'.
    """
    if in_name:
        return db.values(_SEARCH_NAMES, project_id=project_id, pattern=_containing(text))
    as_in_json = encode(text).removeprefix('"').removesuffix('"')
    return db.values(_SEARCH_REVISIONS, project_id=project_id, pattern=_containing(as_in_json))


def _containing(text: str) -> str:
    """Return the LIKE pattern, with a backslash as its escape, that finds a text literally."""
    escaped = text.replace("\\", r"\\").replace("%", r"\%").replace("_", r"\_")
    return f"%{escaped}%"
