"""Work that failed, was missed, or does not get started."""

from ql3.model.findings import Finding
from ql3.model.runs.ending_findings import of_finished
from ql3.model.runs.run import Run
from ql3.model.runs.waiting import OVERDUE_AFTER_MS, is_overdue
from ql3.operations.health import troubles
from ql3.operations.health.problems import SHOWN, with_remainder
from ql3.operations.operation import Call
from ql3.operations.runs.unfinished_findings import NEED_A_WORKING_DAEMON, of_unstoppable
from ql3.store import failures, health, queue, runs, skip_causes, skips
from ql3.store.failures import Miss
from ql3.store.hindrances import EXPECTED, Hindrances

_LOOKED_AT = 3 * SHOWN
_HOPELESS = (
    "no_node",
    "parent_node_down",
    "parent_node_draining",
    "parent_node_forgotten",
    "draining",
    "declined",
    "start_fails",
)
"""Waiting does not cure these, so they are reported before the Run is overdue."""


def find(call: Call) -> list[Finding]:
    """Report failures, missed times, Runs that wait too long, and Runs that others wait for."""
    front = queue.front(call.db, call.now_ms, project_id=call.project_id, limit=_LOOKED_AT)
    running_ids = health.running_run_ids(call.db, call.project_id)
    return [
        *_unstoppable(call, running_ids),
        *_failed(call),
        *_missed(call),
        *_stuck(call, front),
        *_blocking(call, front, running_ids),
    ]


def _unstoppable(call: Call, running_ids: list[int]) -> list[Finding]:
    running = runs.by_ids(call.db, running_ids) if running_ids else []
    found = [of_unstoppable(run) for run in running if run.state == "running" and run.error]
    return with_remainder(found[:SHOWN], len(found), "running")


def _failed(call: Call) -> list[Finding]:
    failed = failures.failing(call.db, call.project_id, SHOWN)
    total = failures.failing_count(call.db, call.project_id) if len(failed) == SHOWN else 0
    return with_remainder([of_finished(run) for run in failed], total, "failing")


def _missed(call: Call) -> list[Finding]:
    missed = failures.missed(call.db, call.project_id, SHOWN)
    total = failures.missed_count(call.db, call.project_id) if len(missed) == SHOWN else 0
    return with_remainder([_of_miss(call, miss) for miss in missed], total, "missed")


def _of_miss(call: Call, miss: Miss) -> Finding:
    """Report a missed time, with its cause unless history no longer holds that."""
    finding = Finding.of("now_missed", task=miss.task_id, last=miss.last_ms)
    if skip := skips.missed_at(call.db, call.key(miss.task_id), miss.last_ms):
        finding.causes = [skip_causes.explain(call.db, skip, miss.last_ms, call.now_ms)]
    return finding


def _stuck(call: Call, front: list[Run]) -> list[Finding]:
    """Report the first Run of each Task that is overdue, or that nothing will start."""
    if not front:
        return []
    hindrances = Hindrances(call.db, call.deployment, call.now_ms)
    is_held_up = bool(troubles.blocking(call))
    found = []
    for run in front:
        finding = hindrances.explain(run)
        if finding.code == "unserved":
            return []  # That no daemon runs is reported once.
        if is_held_up and finding.code in NEED_A_WORKING_DAEMON:
            continue  # So is what holds it up.
        if finding.code in EXPECTED:
            continue
        if finding.code in _HOPELESS or is_overdue(run, call.now_ms):
            found.append(finding)
    total = len(found)
    if total >= _LOOKED_AT:
        since_ms = call.now_ms - OVERDUE_AFTER_MS
        total = max(total, queue.count_waiting_since(call.db, call.project_id, since_ms))
    first_of_task = {finding.values["task"]: finding for finding in reversed(found)}
    shown = [finding for finding in found if first_of_task[finding.values["task"]] is finding]
    return with_remainder(shown[:SHOWN], total, "waiting")


def _blocking(call: Call, front: list[Run], running_ids: list[int]) -> list[Finding]:
    """Report the Runs, running or between retries, for whose sake due times are being skipped."""
    retrying = [
        run.run_id for run in front if run.not_before_ms > call.now_ms and not run.is_put_off
    ]
    found = [
        Finding.of("blocking", task=block.task_id, run=block.run_id, since=block.since_ms)
        for block in health.blocking(call.db, running_ids + retrying)
        if block.since_ms < call.now_ms - OVERDUE_AFTER_MS
    ]
    return with_remainder(found[:SHOWN], len(found), "running")
