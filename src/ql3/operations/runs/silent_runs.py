"""Says what is known of a Run whose node has fallen silent, and what waits for it."""

from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.operations.operation import Call
from ql3.store import nodes, silent_nodes
from ql3.store.nodes import Node
from ql3.store.silent_nodes import AwaitedRun


def findings(call: Call) -> list[Finding]:
    """Say of each of the Project's Runs on a silent node how long it is waited for."""
    if not call.deployment.clustered:
        return []
    return [
        _finding(awaited, node, call.now_ms)
        for node in nodes.every(call.db)
        if node.lease_until_ms <= call.now_ms
        for awaited in silent_nodes.awaited_runs(call.db, call.schemas, node)
        if awaited.run.project_id == call.project_id
    ]


def of_running(call: Call, run_id: int | None) -> Finding | None:
    """Say how long a running Run is waited for, or return None if its node is serving."""
    return next((found for found in findings(call) if found.values["run"] == run_id), None)


def of_waiting(call: Call, run: Run, running_run_id: int | None) -> Finding | None:
    """Say that a Run waits for one on a silent node, or return None if that node is serving."""
    ahead = of_running(call, running_run_id)
    if ahead is None:
        return None
    values = ahead.values | {"run": run.run_id, "other": ahead.values["run"]}
    return Finding.of(f"behind_{ahead.code}", run.triggered_for_ms, **values)


def _finding(awaited: AwaitedRun, node: Node, now_ms: int) -> Finding:
    if awaited.until_ms is None:
        code = "silent_unfenced"
    elif awaited.is_overdue(now_ms):
        code = "silent_overdue"
    else:
        code = "silent_fenced"
    return Finding.of(
        code,
        awaited.run.triggered_for_ms,
        task=awaited.run.task_id,
        run=awaited.run.run_id,
        node=node.name,
        since=node.lease_until_ms,
        until=awaited.until_ms,
    )
