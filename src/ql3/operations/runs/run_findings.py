"""Says what became of one Run, or what it is waiting for."""

from ql3.model import packages
from ql3.model.findings import Finding
from ql3.model.runs.ending_findings import of_finished
from ql3.model.runs.run import Run
from ql3.operations.health import troubles
from ql3.operations.operation import Call
from ql3.operations.runs import silent_runs
from ql3.store import definitions, logs, nodes, runs
from ql3.store.hindrances import Hindrances

_LOG_TAIL = 8192

NEED_A_WORKING_DAEMON = (
    "starting",
    "not_started",
    "behind_run",
    "behind_slots",
    "behind_share",
    "unserved",
)
"""A daemon that is held up starts nothing, and the Runs that seem to be in the way may be over."""


def of_run(call: Call, run: Run) -> Finding:
    """Say how a Run ended, since when it runs, or what keeps it waiting."""
    if run.finished_at_ms is not None:
        return of_finished(run)
    if run.state == "running":
        return _of_running(call, run)
    return _of_waiting(call, run)


def _of_running(call: Call, run: Run) -> Finding:
    """Say that a Run is running only while a daemon could have recorded its end."""
    if silent := silent_runs.of_running(call, run.run_id):
        return silent
    if not nodes.serving(call.db, call.deployment):
        code = "unobserved"
    elif troubles.blocking(call):
        code = "end_unknown"
    else:
        code = "running"
    return _finding(run, code, since=run.started_at_ms)


def _of_waiting(call: Call, run: Run) -> Finding:
    finding = Hindrances(call.db, call.deployment, call.now_ms).explain(run)
    if finding.code in NEED_A_WORKING_DAEMON and (blocking := troubles.blocking(call)):
        return _finding(run, blocking[0].code, **blocking[0].values)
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
