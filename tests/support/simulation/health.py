"""The second judge: `status` is unhealthy while something needs a person, and only then."""

from ql3.model.units import MINUTE
from ql3.operations.health import status


def judge_status(host):
    """Check `status` against the ledger.

    A trouble that has held nothing up for a minute may be reported, and need not be yet.
    """
    ledger = host.ledger
    answer = host.world.call(status.status, host.token)
    concerns = [concern for task_id in ledger.tasks for concern in _concerns(ledger, task_id)]
    if concerns:
        assert not answer.healthy, f"`status` is healthy, although {concerns}"
    elif not ledger.troubles:
        assert answer.healthy, f"`status` is unhealthy, although all is well: {answer.problems}"

    # One problem must not be all that keeps `status` unhealthy while another has vanished.
    named = {ledger.work_of_run[run_id].due.task_id for run_id in answer.failed_run_ids}
    failing = {task_id for task_id in ledger.tasks if _failure_stands(ledger, task_id)}
    assert named == failing, f"`status` has failures of {named}, but those of {failing} stand"


def _concerns(ledger, task_id):
    """Return what needs a person about a Task."""
    checks = (_failure_stands, _miss_stands, _work_waits, _is_blocked, _has_stopped)
    return [(task_id, check.__name__) for check in checks if check(ledger, task_id)]


def _failure_stands(ledger, task_id):
    """Tell whether a failure was neither dismissed, nor followed by a success."""
    ended = [work for work in ledger.works(task_id) if work.result in ("succeeded", "failed")]
    if not ended:
        return False
    last = max(ended, key=lambda work: work.jobs[-1].end_number)
    return last.result == "failed" and not last.dismissed


def _miss_stands(ledger, task_id):
    """Tell whether a due time came to nothing for want of a daemon, and no Run has come since."""
    works = [work for work in ledger.works(task_id) if work.result != "cancelled"]
    last_run_ms = max((work.admitted_ms for work in works), default=0)
    return any(
        "late" in due.obstacles and not due.dismissed and due.at_ms > last_run_ms
        for due in ledger.due_times_of(task_id)
    )


def _work_waits(ledger, task_id):
    """Tell whether work has been due for a minute, with or without a Run."""
    since = []
    for due in ledger.due_times_of(task_id):
        ahead = ledger.work_ahead(due)
        if due.pending and ahead is None:
            since.append(ledger.turn_ms(due))
        elif due.pending and ahead.jobs:
            since.append(max(due.at_ms, ahead.jobs[-1].started_ms))
    since += [work.ready_ms for work in ledger.works(task_id) if work.waiting]
    return any(ledger.now_ms - ms > MINUTE for ms in since)


def _is_blocked(ledger, task_id):
    """Tell whether a due time gave way, a minute ago, to work that is still in the way."""
    task = ledger.tasks[task_id]
    old = [due for due in ledger.due_times_of(task_id) if ledger.now_ms - due.at_ms > MINUTE]
    ahead = [work for due in old for work in due.behind]
    is_in_the_way = any(work.waiting or (work.holds_slot and task.exclusive) for work in ahead)
    return task.state == "active" and is_in_the_way


def _has_stopped(ledger, task_id):
    """Tell whether a Task that nobody disabled cannot fire."""
    task = ledger.tasks[task_id]
    if task.state == "active" and task.upstream:
        return ledger.tasks[task.upstream].state != "active"
    return task.state == "stale"
