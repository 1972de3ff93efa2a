"""Says what became of one Run, or what it is waiting for."""

from ql3.model import findings, packages
from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.model.runs.waiting import Hindrance, has_label, hindrance
from ql3.operations.operation import Call
from ql3.store import attempts, definitions, logs, nodes, queue, runs

_LOG_TAIL = 8192

_CODE_OF_HINDRANCE: dict[Hindrance | None, str] = {
    "too_early": "delayed",
    "no_daemon": "unserved",
    "no_node_with_label": "no_node",
    "unsupported": "declined",
    "draining": "draining",
    "task_running": "behind_run",
    "no_free_slot": "behind_slots",
    "reserved_slots": "behind_share",
    None: "starting",
}


def of_run(call: Call, run: Run) -> Finding:
    """Say how a Run ended, since when it runs, or what keeps it waiting."""
    if run.finished_at_ms is not None:
        return findings.of_finished(run)
    if run.state == "running":
        is_watched = bool(nodes.serving(call.db, call.deployment))
        return _finding(run, "running" if is_watched else "unobserved", since=run.started_at_ms)
    return _of_waiting(call, run)


def _of_waiting(call: Call, run: Run) -> Finding:
    """Ask the rule that the dispatcher obeys, on behalf of all serving nodes."""
    db = call.db
    (waiting,) = queue.waiting(db, [run.run_id])
    waiting.declined_by = queue.declined_by(db, run.run_id)
    serving = nodes.serving(db, call.deployment)
    capacities = [node.capacity(len(attempts.running(db, node.name))) for node in serving]
    reason = hindrance(waiting, capacities, call.now_ms)
    code = _CODE_OF_HINDRANCE[reason]
    match reason:
        case "too_early":
            code = "retry_wait" if run.state == "retry_wait" else code
            return _finding(run, code, until=run.not_before_ms)
        case "no_node_with_label":
            return _finding(run, code, label=run.node_label)
        case "task_running":
            return _finding(run, code, other=waiting.running_run_id)
        case "no_free_slot":
            slots = sum(
                node.concurrency
                for node, capacity in zip(serving, capacities, strict=True)
                if has_label(capacity, run.node_label) and not node.draining
            )
            return _finding(run, code, slots=slots)
    return _finding(run, code)


def _finding(run: Run, code: str, **values: str | int | None) -> Finding:
    return Finding.of(code, run.scheduled_for_ms, task=run.task_id, run=run.run_id, **values)


def diagnosed(call: Call, finding: Finding) -> Finding:
    """Add to a failure the module that its job lacked, if the end of its log names one."""
    if finding.code != "failed":
        return finding
    run = runs.get(call.db, call.project_id, int(finding.values["run"]))
    attempt = run.run_id, run.attempt
    tail, _ = logs.read(call.db, call.deployment, attempt, offset=-_LOG_TAIL, limit=_LOG_TAIL)
    missing = packages.missing(tail.data.decode(errors="replace"))
    if missing is None:
        return finding
    task = definitions.task(call.db, run.project_id, run.task_id).stored.intact()
    gets_packages = task is not None and task.spec.config.get("qinglong")
    values = {"manager": missing.manager, "module": missing.module, "package": missing.requirement}
    return Finding(
        code="missing_package" if gets_packages else "missing_module",
        values=finding.values | values,
        due_at_ms=finding.due_at_ms,
    )
