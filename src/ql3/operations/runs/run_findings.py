"""Says what became of one Run, or what it is waiting for."""

from ql3.model import packages
from ql3.model.findings import Finding
from ql3.model.runs.ending_findings import of_finished
from ql3.model.runs.run import Run
from ql3.operations.operation import Call
from ql3.operations.runs import silent_runs
from ql3.store import definitions, logs, nodes, runs
from ql3.store.hindrances import Hindrances

_LOG_TAIL = 8192


def of_run(call: Call, run: Run) -> Finding:
    """Say how a Run ended, since when it runs, or what keeps it waiting."""
    if run.finished_at_ms is not None:
        return of_finished(run)
    if run.state == "running":
        if silent := silent_runs.of_running(call, run.run_id):
            return silent
        is_watched = bool(nodes.serving(call.db, call.deployment))
        return _finding(run, "running" if is_watched else "unobserved", since=run.started_at_ms)
    finding = Hindrances(call.db, call.deployment, call.now_ms).explain(run)
    if finding.code == "behind_run":
        return silent_runs.of_waiting(call, run, int(finding.values["other"])) or finding
    return finding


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
