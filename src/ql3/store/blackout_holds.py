"""Puts off the Runs that Blackouts hold, and lets them go.

A held Run gets the window's end as its `not_before_ms`. So no dispatch meets it again, it is not
overdue, and the daemon wakes for it as for any delay.
"""

from ql3.model.blackouts.cover import Candidate, Hold
from ql3.store import blackouts, definitions
from ql3.store.database import Database, Key, columns


def holds(db: Database, run_ids: list[int], now_ms: int) -> dict[int, Hold]:
    """Return, by Run id, the Blackout that keeps each of these waiting Runs from starting."""
    waiting = db.records(
        Candidate,
        f"SELECT {columns(Candidate)} FROM runs WHERE run_id {{in_list:run_ids}}",
        run_ids=run_ids,
    )
    project_ids = {run.project_id for run in waiting}
    current = {project_id: blackouts.current(db, project_id, now_ms) for project_id in project_ids}
    active = [
        blackout
        for of_project in current.values()
        for blackout in of_project
        if blackout.active_until_ms(now_ms)
    ]
    if not active:
        return {}
    tasks = definitions.tasks(db, {(run.project_id, run.task_id) for run in waiting})
    found = {}
    for run in waiting:
        cover = blackouts.cover_of(current[run.project_id], tasks[run.project_id, run.task_id].head)
        if hold := cover.hold(run, now_ms):
            found[run.run_id] = hold
    return found


def put_off(db: Database, run_ids: list[int], now_ms: int) -> set[int]:
    """Put off those of the Runs that are held, and return their ids. Their Tasks are locked."""
    found = holds(db, run_ids, now_ms)
    if found:
        rows = [(hold.until_ms, hold.until_ms, run_id) for run_id, hold in found.items()]
        db.update_values("runs", ("not_before_ms", "held_until_ms"), ("run_id",), rows)
    return set(found)


def held_tasks(db: Database, project_id: str, now_ms: int) -> list[Key]:
    """Return a Project's Tasks that have held Runs."""
    task_ids = db.values(
        """
        SELECT DISTINCT task_id FROM runs
        WHERE finished_at_ms IS NULL AND state <> 'running' AND not_before_ms > $now_ms
            AND not_before_ms = held_until_ms AND project_id = $project_id
        """,
        project_id=project_id,
        now_ms=now_ms,
    )
    return [(project_id, task_id) for task_id in task_ids]


def release(db: Database, project_id: str, now_ms: int) -> None:
    """Have the daemon judge a Project's held Runs afresh. The caller holds their Tasks' heads."""
    db.execute(
        """
        UPDATE runs SET not_before_ms = $now_ms, held_until_ms = NULL
        WHERE finished_at_ms IS NULL AND state <> 'running' AND not_before_ms > $now_ms
            AND not_before_ms = held_until_ms AND project_id = $project_id
        """,
        project_id=project_id,
        now_ms=now_ms,
    )
