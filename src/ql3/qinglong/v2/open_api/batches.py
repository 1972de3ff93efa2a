"""One action on several Tasks, in the transaction of a route."""

from collections.abc import Callable, Iterable
from typing import Any

from ql3.model.errors import Damaged, Unsupported
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, Operation
from ql3.operations.runs import runs
from ql3.operations.runs.manual_runs import Starts
from ql3.operations.tasks import changes, selections, tasks
from ql3.operations.tasks.selections import Refusal, set_audit_target
from ql3.qinglong.v2.open_api.route import Reply
from ql3.store import conclusions
from ql3.store import runs as run_store


def lock_tasks(call: Call) -> None:
    """Wait for other routes that are changing the Project's Tasks.

    2.x's clients send no expected revision and never retry, so a conflict would lose their change.
    """
    call.db.lock(f"crons {call.project_id}")


def _for_each_readable(names: list[str], act: Callable[[str], object]) -> list[Refusal]:
    """Act on each name whose definition can be read, and return the others. Fail if none can.

    2.x's clients act on every row that they have listed, so one damaged row must not stop the rest.
    """
    refusals = selections.try_each(names, act, expected=(Damaged, Unsupported))
    if refusals and len(refusals) == len(names):
        raise refusals[0].error
    return refusals


def _reply(refusals: list[Refusal], warnings: Iterable[str] = ()) -> Reply:
    """Return 2.x's plain answer, with `warnings` if it does not tell the whole truth."""
    told = [f"left out: {refusal.sentence()}" for refusal in refusals] + list(warnings)
    return Reply(fields={"warnings": told} if told else {})


def commit_each(call: Call, names: Iterable[str], plan_for: Callable[[str], Plan]) -> Reply:
    """Make a Plan for each name, and commit them as one."""
    lock_tasks(call)
    plans: dict[str, Plan] = {}

    def plan_one(name: str) -> None:
        plans[name] = plan_for(name)

    refusals = _for_each_readable(list(names), plan_one)
    whole = Plan()
    for plan in plans.values():
        whole.include(plan)
    changes.commit(call, whole)
    return _reply(refusals, [warning for plan in plans.values() for warning in plan.warnings])


def enable(call: Call, task_ids: list[str]) -> Reply:
    """Enable Tasks so that they fire, since 2.x has one switch for a Task and its Triggers."""
    return commit_each(
        call, task_ids, lambda task_id: call.prepared(tasks.enable, task_id=task_id, switch_on=True)
    )


def disable(call: Call, task_ids: list[str]) -> Reply:
    """Disable Tasks."""
    return commit_each(
        call, task_ids, lambda task_id: call.prepared(tasks.disable, task_id=task_id)
    )


def call_each(call: Call, operation: Operation[Any, Any], task_ids: list[str]) -> Reply:
    """Call an operation that takes one Task for each of these."""
    ordered = sorted(task_ids)  # Heads are always locked in this order.
    refusals = _for_each_readable(ordered, lambda task_id: call.nested(operation, task_id=task_id))
    _audit_all_but(call, task_ids, refusals)
    return _reply(refusals)


def start(call: Call, task_ids: list[str]) -> Reply:
    """Start a Run of each Task. The answer to a job has `warnings` if a Blackout holds any."""
    call.rights.require("run.start")
    starts = Starts(call, task_ids)
    refusals = _for_each_readable(
        sorted(set(task_ids)), lambda task_id: starts.admit(starts.request(task_id))
    )
    starts.write()
    _audit_all_but(call, task_ids, refusals)
    return _reply(refusals, starts.warnings if call.rights.credential.is_unattended else [])


def _audit_all_but(call: Call, task_ids: list[str], refusals: list[Refusal]) -> None:
    left_out = {refusal.task_id for refusal in refusals}
    set_audit_target(call, [task_id for task_id in task_ids if task_id not in left_out])


def stop(call: Call, task_ids: list[str]) -> None:
    """Cancel every unfinished Run of these Tasks."""
    set_audit_target(call, task_ids)
    keys = [call.key(task_id) for task_id in task_ids]
    conclusions.lock_with_followers(call.db, keys)
    unfinished = run_store.unfinished(call.db, keys)
    for key in sorted(unfinished):
        for run in unfinished[key]:
            call.nested(runs.cancel, run_id=run.run_id)
