"""One action on several Tasks, in the transaction of a route."""

from collections.abc import Callable, Iterable

from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call
from ql3.operations.runs import runs as admin_runs
from ql3.operations.tasks import changes
from ql3.store import runs


def take_turn(call: Call) -> None:
    """2.x's clients state no revision and never retry, so their changes of Tasks wait for each other."""
    call.db.lock(f"crons {call.project_id}")


def commit_each(call: Call, task_ids: Iterable[str], plan_for: Callable[[str], Plan]) -> None:
    take_turn(call)
    plan = Plan()
    for task_id in task_ids:
        plan.include(plan_for(task_id))
    changes.commit(call, plan)


def start(call: Call, task_ids: list[str]) -> None:
    call.event.target = ", ".join(task_ids)[:1024]
    for task_id in sorted(task_ids):  # The order in which heads are locked.
        call.nested(admin_runs.start, task_id=task_id)


def stop(call: Call, task_ids: list[str]) -> None:
    call.event.target = ", ".join(task_ids)[:1024]
    for _, unfinished in sorted(runs.unfinished(call.db, map(call.key, task_ids)).items()):
        for run in unfinished:
            call.nested(admin_runs.cancel, run_id=run.run_id)
