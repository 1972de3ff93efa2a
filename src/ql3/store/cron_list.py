"""Tasks as QingLong 2.x's API sees them: numbered, and newest first.

A Task's serial is the place in the audit log of the row that created it, which is permanent.
"""

from collections.abc import Iterable, Sequence

from ql3.store.database import Database, Key, encode
from ql3.store.definitions import containing
from ql3.store.health import task_counts


def of_tasks(db: Database, keys: Iterable[Key]) -> dict[str, int]:
    sql = """SELECT k.id, a.sequence FROM {keys} CROSS JOIN task_revisions r CROSS JOIN audit a
        WHERE r.project_id = k.project_id AND r.task_id = k.id AND r.revision = 1 AND a.event_id = r.mutation_id"""
    return dict(db.query(sql, list(keys)))


def task_with(db: Database, project_id: str, serial: int) -> str | None:
    sql = """SELECT r.task_id FROM audit a CROSS JOIN task_revisions r
        WHERE a.sequence = ? AND a.project_id = ? AND r.mutation_id = a.event_id AND r.revision = 1"""
    found: str | None = db.value(sql, serial, project_id)
    return found


_LISTED = "FROM tasks t {by tasks_as_listed} WHERE project_id = ? AND archived = FALSE"
_ORDER = """ORDER BY replace(labels, '\npinned=', '') <> labels DESC, enabled DESC, created_at_ms DESC,
    length(task_id) DESC, task_id DESC"""
_LAST = "\U0010ffff"


def page(
    db: Database, project_id: str, hidden: Sequence[str], offset: int, limit: int
) -> list[str]:
    """Pinned Tasks first, then enabled ones. `hidden` are prefixes of ids."""
    sql = f"SELECT task_id {_LISTED} {'AND task_id NOT BETWEEN ? AND ? ' * len(hidden)} {_ORDER} LIMIT ? OFFSET ?"
    bounds = (bound for prefix in hidden for bound in (prefix, prefix + _LAST))
    return [task_id for (task_id,) in db.query(sql, project_id, *bounds, limit, offset)]


def count(db: Database, project_id: str, hidden: Sequence[str]) -> int:
    sql = "SELECT count(*) FROM tasks WHERE project_id = ? AND task_id BETWEEN ? AND ? AND NOT archived"
    return task_counts(db, project_id)[0] - sum(
        int(db.value(sql, project_id, each, each + _LAST)) for each in hidden
    )


def named(db: Database, project_id: str, name: str) -> list[str]:
    return [
        task_id
        for (task_id,) in db.query(f"SELECT task_id {_LISTED} AND name = ?", project_id, name)
    ]


def holding(db: Database, project_id: str, text: str, *, in_name: bool) -> list[str]:
    """In the order of `page`, the Tasks with a text in their name, or else in any revision, a Trigger's too."""
    if in_name:
        sql = rf"SELECT task_id {_LISTED} AND name {{ilike}} ? ESCAPE '\' {_ORDER}"
        return [task_id for (task_id,) in db.query(sql, project_id, containing(text))]
    # Each table is read once in the order of its storage, which is several times faster than a look-up for each Task.
    sql = rf"""SELECT task_id FROM tasks WHERE project_id = ? AND NOT archived AND task_id IN (
        SELECT task_id FROM task_revisions WHERE content {{ilike}} ? ESCAPE '\'
        UNION ALL SELECT task_id FROM trigger_revisions WHERE content {{ilike}} ? ESCAPE '\') {_ORDER}"""
    return [
        task_id for (task_id,) in db.query(sql, project_id, *[containing(encode(text)[1:-1])] * 2)
    ]
