"""Tasks as QingLong 2.x's API sees them: numbered, and newest first.

A Task's serial is the place in the audit log of the row that created it, which is permanent.
"""

from collections.abc import Iterable

from ql3.store.database import Database, Key, encode
from ql3.store.definitions import containing


def of_tasks(db: Database, keys: Iterable[Key]) -> dict[str, int]:
    sql = """SELECT k.id, a.sequence FROM {keys} CROSS JOIN task_revisions r CROSS JOIN audit a
        WHERE r.project_id = k.project_id AND r.task_id = k.id AND r.revision = 1 AND a.event_id = r.mutation_id"""
    return dict(db.query(sql, list(keys)))


def task_with(db: Database, project_id: str, serial: int) -> str | None:
    sql = """SELECT r.task_id FROM audit a CROSS JOIN task_revisions r
        WHERE a.sequence = ? AND a.project_id = ? AND r.mutation_id = a.event_id AND r.revision = 1"""
    found: str | None = db.value(sql, serial, project_id)
    return found


def listed(db: Database, project_id: str, text: str) -> list[str]:
    """Pinned Tasks first, then enabled ones. With `text`, those that hold it anywhere in a definition."""
    sql, patterns = "SELECT task_id FROM tasks t WHERE project_id = ? AND NOT archived", []
    if text:
        sql += r""" AND (EXISTS (SELECT 1 FROM task_revisions r WHERE r.project_id = t.project_id
                AND r.task_id = t.task_id AND r.revision = t.revision AND r.content {ilike} ? ESCAPE '\')
            OR EXISTS (SELECT 1 FROM triggers h {by triggers_of_task} CROSS JOIN trigger_revisions r
                WHERE h.project_id = t.project_id AND h.task_id = t.task_id AND r.project_id = h.project_id
                AND r.trigger_id = h.trigger_id AND r.revision = h.revision AND r.content {ilike} ? ESCAPE '\'))"""
        patterns = [containing(encode(text)[1:-1])] * 2
    sql += " ORDER BY labels LIKE ? DESC, enabled DESC, created_at_ms DESC, length(task_id) DESC, task_id DESC"
    return [task_id for (task_id,) in db.query(sql, project_id, *patterns, "%\npinned=%")]
