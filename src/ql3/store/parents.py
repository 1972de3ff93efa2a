"""Finds the Run that a follower's work for a due time comes after, and what that hands down."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ql3.model.fields import PAGE
from ql3.model.ids import LOCAL_NODE
from ql3.model.runs.admission import RunRequest, following
from ql3.model.runs.run import Followed, Run
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.heads import CurrentTrigger, is_removed, schedule_of
from ql3.store import due_runs, runs
from ql3.store.database import Database, Key

Awaited = tuple[str, ...]
"""The Tasks that must all succeed for one Trigger to fire."""


def awaited_by(triggers: Iterable[CurrentTrigger], schemas: Schemas) -> list[Awaited]:
    """Return whose successes a Task's Triggers wait for, without a statement."""
    schedules = [schedule_of(found.stored, schemas) for found in triggers if not is_removed(found)]
    return [
        schedule.upstream_task_ids
        for schedule in schedules
        if schedule and schedule.upstream_task_ids and schedule.event != "failure"
    ]


def follow(db: Database, request: RunRequest, awaited: Iterable[Awaited]) -> RunRequest:
    """Return a request that follows the newest upstream success for its due time, if any."""
    project_id = request.task.project_id
    candidates = []
    for task_ids in awaited:
        found = [newest_success(db, (project_id, name), request.due_at_ms) for name in task_ids]
        if all(found):
            candidates.append(merged([run for run in found if run]))
    if not candidates:
        return request
    parent = max(candidates, key=_order_of_ends)
    return following(request, as_followed(parent, nodes_of(db, [parent])))


def newest_success(db: Database, task_key: Key, due_ms: int) -> Run | None:
    """Return a Task's newest Run that succeeded for a due time."""
    project_id, _ = task_key
    run_ids = [run.run_id for run in due_runs.at(db, task_key, due_ms) if run.state == "succeeded"]
    return runs.find(db, project_id, max(run_ids)) if run_ids else None


def succeeded_times(db: Database, task_key: Key, first_ms: int, last_ms: int) -> set[int]:
    """Return the due times of a range for which history holds a success of a Task."""
    found: set[int] = set()
    while True:
        page = due_runs.page(db, task_key, first_ms, last_ms)
        found.update(run.due_at_ms for run in page if run.state == "succeeded")
        if len(page) < PAGE:
            return found
        first_ms = page[-1].due_at_ms + 1


def merged(successes: Sequence[Run]) -> Run:
    """Return the Run that ended last, with the parameters of all. A later one in the list wins."""
    parameters: dict[str, str] = {}
    for run in successes:
        parameters |= run.handed_down
    return replace(max(successes, key=_order_of_ends), parameters=parameters)


def as_followed(parent: Run, nodes: dict[int, str]) -> Followed:
    """Return what a follower keeps of its parent, given the answer of `nodes_of`."""
    return Followed(
        run_id=parent.run_id,
        task_id=parent.task_id,
        state=parent.state,
        node=nodes.get(parent.run_id),
        parameters=parent.handed_down,
    )


def nodes_of(db: Database, parents: list[Run]) -> dict[int, str]:
    """Return the node of a cluster on which each of these Runs had its last Attempt."""
    if not db.ROW_LOCKS:
        return {}  # SQLite has one node, whose name means nothing to a cluster that adopts it.
    rows = db.rows(
        "SELECT run_id, node FROM attempts WHERE run_id {in_list:run_ids} ORDER BY run_id, number",
        run_ids=sorted({run.run_id for run in parents}),
    )
    return {row["run_id"]: row["node"] for row in rows if row["node"] != LOCAL_NODE}


def _order_of_ends(run: Run) -> tuple[int, int]:
    return run.concluded_at_ms or 0, run.run_id
