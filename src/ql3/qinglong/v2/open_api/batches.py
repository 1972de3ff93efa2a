"""One action on several Tasks, in the transaction of a route."""

from collections.abc import Callable, Iterable
from typing import Any

from ql3.model.errors import Damaged, Unsupported
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, Operation, Result
from ql3.operations.runs import runs
from ql3.operations.tasks import changes, tasks
from ql3.qinglong.v2.open_api.route import Reply
from ql3.store import conclusions
from ql3.store import runs as run_store

_MAX_AUDIT_TARGET = 1024


def lock_tasks(call: Call) -> None:
    """Wait for other routes that are changing the Project's Tasks.

    2.x's clients send no expected revision and never retry, so a conflict would lose their change.
    """
    call.db.lock(f"crons {call.project_id}")


def set_audit_target(call: Call, names: list[str]) -> None:
    """Name everything that a route acts on in its audit row."""
    call.event.target = ", ".join(names)[:_MAX_AUDIT_TARGET]


def _for_each_readable(names: Iterable[str], act: Callable[[str], object]) -> list[str]:
    """Act on each name whose definition can be read, and return those. Fail if none can.

    2.x's answer has no place for the others, and `status` names them.
    """
    done = []
    errors = []
    for name in names:
        try:
            act(name)
        except (Damaged, Unsupported) as error:
            errors.append(error)
        else:
            done.append(name)
    if errors and not done:
        raise errors[0]
    return done


def commit_each(call: Call, names: Iterable[str], plan_for: Callable[[str], Plan]) -> None:
    """Make a Plan for each name, and commit them as one."""
    lock_tasks(call)
    plan = Plan()
    _for_each_readable(names, lambda name: plan.include(plan_for(name)))
    changes.commit(call, plan)


def enable(call: Call, task_ids: list[str]) -> None:
    """Enable Tasks so that they fire, since 2.x has one switch for a Task and its Triggers."""
    commit_each(
        call, task_ids, lambda task_id: call.prepared(tasks.enable, task_id=task_id, switch_on=True)
    )


def disable(call: Call, task_ids: list[str]) -> None:
    """Disable Tasks."""
    commit_each(call, task_ids, lambda task_id: call.prepared(tasks.disable, task_id=task_id))


def call_each(call: Call, operation: Operation[Any, Result], task_ids: list[str]) -> list[Result]:
    """Call an operation that takes one Task for each of these, and return the results."""
    results: dict[str, Result] = {}

    def act(task_id: str) -> None:
        results[task_id] = call.nested(operation, task_id=task_id)

    ordered = sorted(task_ids)  # Heads are always locked in this order.
    _for_each_readable(ordered, act)
    set_audit_target(call, [task_id for task_id in task_ids if task_id in results])
    return list(results.values())


def start(call: Call, task_ids: list[str]) -> Reply:
    """Start a Run of each Task. The answer to a job has `warnings` if a Blackout holds any."""
    conclusions.lock_with_followers(call.db, [call.key(task_id) for task_id in task_ids])
    results = call_each(call, runs.start, task_ids)
    warnings = [warning for result in results for warning in result.warnings]
    if warnings and call.rights.credential.is_unattended:
        return Reply(fields={"warnings": warnings})
    return Reply()


def stop(call: Call, task_ids: list[str]) -> None:
    """Cancel every unfinished Run of these Tasks."""
    set_audit_target(call, task_ids)
    keys = [call.key(task_id) for task_id in task_ids]
    conclusions.lock_with_followers(call.db, keys)
    unfinished = run_store.unfinished(call.db, keys)
    for key in sorted(unfinished):
        for run in unfinished[key]:
            call.nested(runs.cancel, run_id=run.run_id)
