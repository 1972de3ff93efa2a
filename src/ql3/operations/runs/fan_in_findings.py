"""Says which Tasks a fan-in waits for, for which due time, and what became of each."""

from msgspec.structs import replace

from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.model.tasks.heads import TriggerHead
from ql3.operations.operation import Call
from ql3.operations.runs.step_states import Status, Steps
from ql3.store import chains, fan_in_upstreams, fan_ins, runs


def explain(call: Call, head: TriggerHead, at_ms: int | None) -> tuple[int, list[Finding]] | None:
    """Return a fan-in's last due time up to `at_ms`, with the findings on it, the effect first.

    Without `at_ms`, that is an older due time if one of its Tasks has worked on that since.
    """
    named = fan_in_upstreams.of_head(call.db, head)
    steps = Steps(call, head.task_id, named)
    until_ms = call.now_ms if at_ms is None else min(at_ms, call.now_ms)
    due_ms = steps.before(until_ms + 1)
    if due_ms is None:
        return None
    newest = _newest_run(call, named) if at_ms is None else None
    if newest and newest.created_at_ms > due_ms:
        is_shared = steps.before(newest.due_at_ms + 1) == newest.due_at_ms
        if is_shared:
            due_ms = newest.due_at_ms
    findings = _of_due_time(call, head, named, steps, due_ms)
    return (due_ms, findings) if findings else None


def _newest_run(call: Call, task_ids: tuple[str, ...]) -> Run | None:
    latest = runs.latest(call.db, [call.key(task_id) for task_id in task_ids], count=1)
    found = [run for of_task in latest.values() for run in of_task]
    return max(found, key=lambda run: run.run_id, default=None)


def _of_due_time(
    call: Call, head: TriggerHead, named: tuple[str, ...], steps: Steps, due_ms: int
) -> list[Finding]:
    standing = steps.status(head.task_id, due_ms, is_coming=False)
    is_pending = bool(fan_ins.busy(call.db, call.project_id, [head.task_id], due_ms))
    if standing.run_id and (
        standing.state in ("queued", "running", "retry_wait") or not is_pending
    ):
        return [standing.finding]

    statuses = {
        task_id: steps.status(task_id, due_ms, is_coming=_is_coming(call, task_id, due_ms))
        for task_id in named
    }
    if all(status.state == "not_due" for status in statuses.values()):
        return []
    effect = _effect(call, head, due_ms, statuses, is_pending=is_pending) or standing.finding
    if effect.code in ("step_not_due", "step_before"):
        return []  # They succeeded before the fan-in existed.
    # The effect names the due time, which is that of them all.
    return [effect, *(replace(status.finding, due_at_ms=None) for status in statuses.values())]


def _is_coming(call: Call, task_id: str, due_ms: int) -> bool:
    above = chains.with_ancestors(call.db, call.project_id, [task_id])
    return bool(fan_ins.busy(call.db, call.project_id, above, due_ms))


def _effect(
    call: Call, head: TriggerHead, due_ms: int, statuses: dict[str, Status], *, is_pending: bool
) -> Finding | None:
    """Say what the fan-in waits for, if it waits."""
    task_id = head.task_id
    missing = [named_id for named_id, status in statuses.items() if status.state != "succeeded"]
    if missing:
        return Finding.of("fan_in_waits", task=task_id, tasks=", ".join(missing), last=due_ms)
    if not is_pending:
        return None
    if busy := fan_ins.under_way(call.db, head, due_ms):
        return Finding.of("fan_in_held", task=task_id, tasks=", ".join(busy), last=due_ms)
    return Finding.of("fan_in_complete", task=task_id, tasks=", ".join(statuses), last=due_ms)
