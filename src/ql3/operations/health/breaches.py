"""Overdue successes and long Runs, as `status`, `why`, a Task's page and the metrics show them."""

from collections.abc import Collection

from ql3.model.fields import Record
from ql3.model.findings import Finding
from ql3.operations.operation import Call
from ql3.store import absences, definitions, expectations, long_runs
from ql3.store.long_runs import LongRun

BREACH_CODES = ("success_overdue", "runs_long", "runs_unusually_long", "end_overdue")


class Standing(Record):
    """How a Task stands against what is expected of it."""

    success_due_at_ms: int | None = None
    """When a success is overdue, or became so. Blackouts are taken into account."""
    problems: list[Finding] = []


def overdue_task_ids(call: Call) -> list[str]:
    """Return the Project's Tasks whose success is overdue, the longest overdue first."""
    return absences.overdue(call.db, call.schemas, call.project_id, call.now_ms).first_ids


def running_long(call: Call) -> list[LongRun]:
    """Return the Project's long Runs that nobody has dismissed, oldest first."""
    found = long_runs.find(call.db, call.schemas, call.project_id, call.now_ms)
    return [long_run for long_run in found if not long_run.mark.is_dismissed]


def standing(call: Call, task_id: str) -> Standing:
    """Return one Task's deadline and problems. They are not yet worded."""
    result = Standing()
    overdue_ids = []
    if expectation := expectations.of_tasks(call.db, [call.key(task_id)]).get(call.key(task_id)):
        absences.put_off_by_blackouts(call.db, call.schemas, [expectation])
        result.success_due_at_ms = expectation.deadline_ms
        if absences.has_passed(expectation, call.now_ms):
            overdue_ids.append(task_id)
    own = [long_run for long_run in running_long(call) if long_run.mark.task_id == task_id]
    if overdue_ids or own:
        from ql3.operations.health import breach_causes  # It brings most of `why` along.

        result.problems += breach_causes.of_absences(call, overdue_ids)
        result.problems += [breach_causes.of_long_run(call, long_run) for long_run in own[:1]]
    return result


def task_ids(call: Call) -> set[str]:
    """Return the Project's Tasks that are overdue or have a long Run."""
    return {*overdue_task_ids(call), *(long_run.mark.task_id for long_run in running_long(call))}


def dismiss(call: Call, dismissed_ids: Collection[str], seen_at_ms: int) -> bool:
    """Dismiss what stood against these Tasks at a time, and tell whether anything did."""
    db = call.db
    keys = definitions.lock_tasks(db, map(call.key, dismissed_ids)).keys()
    seen_at_ms = min(seen_at_ms, call.now_ms)
    overdue_ids = absences.overdue(db, call.schemas, call.project_id, seen_at_ms).first_ids
    overdue = keys & set(map(call.key, overdue_ids))
    absences.dismiss(db, overdue, call.now_ms)
    marks = [
        long_run.mark
        for long_run in long_runs.find(db, call.schemas, call.project_id, seen_at_ms)
        if long_run.mark.task_key in keys and not long_run.mark.is_dismissed
    ]
    for mark in marks:
        mark.is_dismissed = True
    long_runs.save(db, marks)
    return bool(overdue or marks)
