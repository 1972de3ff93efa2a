"""Finds the boot Triggers that no known node would fire."""

from ql3.model.schedules.kinds.boot import BOOT_EVENT
from ql3.store import definitions, nodes
from ql3.store.database import Database


def unknown_labels(db: Database, project_id: str, task_id: str | None = None) -> dict[str, str]:
    """Return the `node` of each Task with a boot Trigger, where no node answers to it.

    Before any daemon has started, nothing is known of the nodes, and nothing is returned.
    """
    known = {label for node in nodes.every(db) for label in node.answers_to}
    if not known:
        return {}
    # The pattern only spares reading the many Tasks that are bound to no node.
    task_ids = db.values(
        """
        SELECT DISTINCT t.task_id
        FROM triggers t {index:triggers_awaiting}
        {lookup: task_revisions r ON r.project_id = t.project_id
            AND r.task_id = t.task_id AND r.revision = t.task_revision}
        WHERE t.project_id = $project_id AND t.upstream_task_id IS NULL AND t.event IS NOT NULL
            AND t.event = $event AND t.state = 'active' AND r.content LIKE $pattern
            AND t.task_id = coalesce($task_id, t.task_id)
        """,
        project_id=project_id,
        task_id=task_id,
        event=BOOT_EVENT,
        pattern='%"node":%',
    )
    labels = {}
    for current in definitions.tasks_in_order(db, project_id, task_ids):
        task = current.stored.intact()
        label = task.spec.config.get("node") if task else None
        if label and label not in known:
            labels[current.head.task_id] = label
    return labels
