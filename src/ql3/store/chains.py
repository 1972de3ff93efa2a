"""Finds the links of chains, and keeps them sound: no missing Task, and no cycle."""

from collections.abc import Collection, Iterable

from ql3.model.errors import Invalid
from ql3.model.tasks import cycles
from ql3.model.tasks.heads import TriggerHead
from ql3.store import definitions, fan_in_upstreams, trigger_events
from ql3.store.database import Database, Key, from_row

MAX_DEPTH = 64
"""How many links of a chain are walked. The followers nearer to a break report it anyway."""


def followers(db: Database, project_id: str, task_ids: Collection[str]) -> list[TriggerHead]:
    """Return the Triggers that follow any of these Tasks, unless switched off, in id order."""
    heads = trigger_events.triggers_below(db, [(project_id, task_id) for task_id in task_ids])
    return sorted(heads, key=lambda head: head.trigger_id)


def following(db: Database, project_id: str, task_ids: Collection[str]) -> list[TriggerHead]:
    """Return the Triggers by which these Tasks follow others, unless switched off, in id order."""
    rows = db.rows(
        """
        SELECT t.*
        FROM {keys:tasks}
        {lookup: triggers t {index:triggers_of_task}
            ON t.project_id = k.project_id AND t.task_id = k.id}
        WHERE t.upstream_task_id IS NOT NULL
        ORDER BY t.trigger_id
        """,
        tasks=[(project_id, task_id) for task_id in task_ids],
    )
    return [from_row(TriggerHead, row) for row in rows]


def with_ancestors(db: Database, project_id: str, task_ids: Collection[str]) -> set[str]:
    """Return these Tasks and all that lie above them, by way of active Triggers."""
    found = set(task_ids)
    for _ in range(MAX_DEPTH):
        heads = [head for head in following(db, project_id, task_ids) if head.state == "active"]
        followed = fan_in_upstreams.of_heads(db, heads).values()
        task_ids = {task_id for named in followed for task_id in named} - found
        if not task_ids:
            break
        found.update(task_ids)
    return found


def check(db: Database, written: Iterable[TriggerHead]) -> None:
    """Refuse Trigger heads, just written in one Project, that break a chain."""
    followed = fan_in_upstreams.of_heads(db, written)
    awaited = {
        (project_id, task_id)
        for (project_id, _), task_ids in followed.items()
        for task_id in task_ids
    }
    if not awaited:
        return

    project_id, _ = min(awaited)
    # Two writers could each add half of a cycle. This lock comes after all of their Task heads.
    db.lock(f"chains {project_id}")
    check_exist(db, awaited)
    if cycle := cycles.find(links(db, project_id)):
        raise cycles.refusal(cycle)


def check_exist(db: Database, awaited: set[Key]) -> None:
    """Refuse to follow a Task that does not exist."""
    missing = awaited - definitions.tasks(db, awaited).keys()
    if missing:
        _, task_id = min(missing)
        raise Invalid("after: there is no Task {task} to wait for", task=task_id)


def links(db: Database, project_id: str) -> list[tuple[str, str]]:
    """Return each Task that follows another, paired with that other."""
    rows = db.rows(
        """
        SELECT task_id, upstream_task_id
        FROM triggers {index:triggers_awaiting}
        WHERE project_id = $project_id AND event IS NOT NULL AND upstream_task_id IS NOT NULL
        UNION ALL
        SELECT t.task_id, u.upstream_task_id
        FROM fan_in_upstreams u
        {lookup: triggers t ON t.project_id = u.project_id AND t.trigger_id = u.trigger_id}
        WHERE u.project_id = $project_id AND t.event = 'all'
        """,
        project_id=project_id,
    )
    return [(row["task_id"], row["upstream_task_id"]) for row in rows]
