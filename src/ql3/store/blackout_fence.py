"""The daemon's second look for Blackouts, which it takes behind the fence of `lock_free_tasks`.

It asks one question for a page. Only a Project that has Blackouts loads the rest of their code.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING

from ql3.model.fields import MAX_INTEGER
from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.model.runs.waiting import WaitingRun
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.heads import TriggerHead
from ql3.store.database import Database, Key

if TYPE_CHECKING:
    from ql3.model.blackouts.blackout import Blackout
    from ql3.model.blackouts.cover import Cover


def lock_free_tasks(db: Database, keys: set[Key]) -> set[Key]:
    """Lock the heads that are free, and keep their Projects' Blackouts as they are. Return which.

    It waits for nothing: a Project whose Blackouts someone is changing is passed over.
    """
    if not db.ROW_LOCKS:
        return keys
    rows = db.rows(
        """
        SELECT t.project_id, t.task_id
        FROM {keys:tasks}
        {lookup: tasks t ON t.project_id = k.project_id AND t.task_id = k.id}
        WHERE {try_shared:'blackouts ' || k.project_id}
        {for_update} {skip_locked}
        """,
        tasks=sorted(keys),
    )
    return {(row["project_id"], row["task_id"]) for row in rows}


def _projects_with_blackouts(db: Database, since_ms: int) -> set[str]:
    project_ids = db.values(
        "SELECT project_id FROM blackouts {index:blackouts_by_end} WHERE over_at_ms > $since_ms",
        since_ms=since_ms,
    )
    return set(project_ids)


def _ids_to_judge(db: Database, page: list[WaitingRun], now_ms: int) -> list[int]:
    """Return the ids of the Runs whose Projects have Blackouts."""
    project_ids = _projects_with_blackouts(db, now_ms) if page else set()
    return [run.run_id for run in page if run.project_id in project_ids]


def without_held(db: Database, page: list[WaitingRun], now_ms: int) -> list[WaitingRun]:
    """Put off the Runs that a Blackout holds, and return the others."""
    run_ids = _ids_to_judge(db, page, now_ms)
    if not run_ids:
        return page
    from ql3.store import blackout_holds

    put_off = blackout_holds.put_off(db, run_ids, now_ms)
    return [run for run in page if run.run_id not in put_off]


def held_ids(db: Database, page: list[WaitingRun], now_ms: int) -> set[int]:
    """Return the ids of the Runs that a Blackout holds, and write nothing."""
    run_ids = _ids_to_judge(db, page, now_ms)
    if not run_ids:
        return set()
    from ql3.store import blackout_holds

    return set(blackout_holds.holds(db, run_ids, now_ms))


def opens_between(db: Database, after_ms: int, until_ms: int) -> bool:
    """Tell whether a window of any Project's Blackouts opens after one time, and by another."""
    for project_id in _projects_with_blackouts(db, after_ms):
        from ql3.store import blackouts

        for blackout in blackouts.current(db, project_id, after_ms):
            window = blackout.terms.window_from(after_ms)
            # One that closes meanwhile may be followed by the next at once.
            if window and any(after_ms < edge_ms <= until_ms for edge_ms in window):
                return True
    return False


def explain(db: Database, run: Run, now_ms: int) -> Finding | None:
    """Say which Blackout holds a waiting Run, unless the Run has longer to wait anyway."""
    if run.project_id not in _projects_with_blackouts(db, now_ms):
        return None
    from ql3.store import blackout_holds

    hold = blackout_holds.holds(db, [run.run_id], now_ms).get(run.run_id)
    if hold is None or run.not_before_ms > hold.until_ms:
        return None
    return hold.blackout.finding(
        "held_by_blackout",
        run.triggered_for_ms,
        task=run.task_id,
        run=run.run_id,
        until=hold.until_ms,
    )


class Covers:
    """The Blackouts that may cover the due times of a page of Triggers."""

    def __init__(self, db: Database, heads: Collection[TriggerHead], now_ms: int) -> None:
        self._of_project: dict[str, list[Blackout]] = {}
        since_ms = min((head.next_at_ms or now_ms for head in heads), default=now_ms)
        project_ids = _projects_with_blackouts(db, since_ms)
        for project_id in project_ids.intersection(head.project_id for head in heads):
            from ql3.store import blackouts

            # One that was ended in the future has met a clock that was set back, and stays ended.
            self._of_project[project_id] = [
                blackout
                for blackout in blackouts.between(db, project_id, since_ms, MAX_INTEGER)
                if not blackout.ended_by or blackout.over_at_ms <= now_ms
            ]

    def of(self, task: Task) -> "Cover | None":
        """Return the Blackouts that select a Task, or None if its Project has none."""
        found = self._of_project.get(task.project_id)
        if not found:
            return None
        from ql3.model.blackouts.cover import Cover

        return Cover(found, task.task_id, task.labels)
