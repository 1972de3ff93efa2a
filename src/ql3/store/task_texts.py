"""Finding Tasks by the stored text of their revisions. No index helps, so ask seldom."""

from ql3.model.tasks.heads import CurrentTask
from ql3.store.database import Database
from ql3.store.definitions import tasks_in_order


def containing(
    db: Database, project_id: str, part: str, after: str, limit: int
) -> list[CurrentTask]:
    """Return a page of the Tasks whose JSON holds a text, without trials and archived ones."""
    task_ids = db.values(
        """
        SELECT t.task_id
        FROM tasks t
        {lookup: task_revisions r
            ON r.project_id = t.project_id AND r.task_id = t.task_id AND r.revision = t.revision}
        WHERE t.project_id = $project_id AND t.task_id > $after
            AND NOT t.archived AND t.purpose <> 'trial'
            AND {position}(r.content || coalesce(r.supplement, ''), $part) > 0
        ORDER BY t.task_id
        LIMIT $limit
        """,
        project_id=project_id,
        part=part,
        after=after,
        limit=limit,
    )
    return tasks_in_order(db, project_id, task_ids)
