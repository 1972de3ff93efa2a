"""Keeps chains of Tasks sound: a Trigger waits only for a Task that exists, and not in a cycle."""

from collections.abc import Iterable

from ql3.model.errors import Invalid
from ql3.model.tasks.heads import TriggerHead
from ql3.store import definitions
from ql3.store.database import Database

_TASKS_NAMED = 10
"""How much of a cycle its error shows."""


def check(db: Database, written: Iterable[TriggerHead]) -> None:
    """Refuse Trigger heads, just written in one Project, that break a chain."""
    awaited = {
        (head.project_id, head.upstream_task_id) for head in written if head.upstream_task_id
    }
    if not awaited:
        return

    project_id, _ = min(awaited)
    # Two writers could each add half of a cycle. This lock comes after all of their Task heads.
    db.lock(f"chains {project_id}")
    missing = awaited - definitions.tasks(db, awaited).keys()
    if missing:
        _, task_id = min(missing)
        raise Invalid("after: there is no Task {task} to wait for", task=task_id)
    _refuse_cycles(db, project_id)


def _refuse_cycles(db: Database, project_id: str) -> None:
    from graphlib import CycleError, TopologicalSorter  # Few commands need it.

    rows = db.rows(
        """
        SELECT task_id, upstream_task_id
        FROM triggers {index:triggers_awaiting}
        WHERE project_id = $project_id AND event IS NOT NULL AND upstream_task_id IS NOT NULL
        """,
        project_id=project_id,
    )
    graph: TopologicalSorter[str] = TopologicalSorter()
    for row in rows:
        graph.add(row["task_id"], row["upstream_task_id"])
    try:
        graph.prepare()
    except CycleError as error:
        _, cycle = error.args
        raise Invalid(
            "after: {cycle} would start each other for ever", cycle=" → ".join(cycle[:_TASKS_NAMED])
        ) from None
