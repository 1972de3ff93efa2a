"""Says since when a Run runs, or what keeps it waiting."""

from ql3.model import findings
from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.operations.health import troubles
from ql3.operations.operation import Call
from ql3.operations.runs import silent_runs
from ql3.store import attempts, nodes, runs
from ql3.store.hindrances import Hindrances

NEED_A_WORKING_DAEMON = (
    "starting",
    "not_started",
    "behind_run",
    "behind_lock",
    "behind_lock_waiter",
    "behind_lock_skipping",
    "behind_lock_overlong",
    "behind_lock_unexpected",
    "behind_slots",
    "behind_share",
    "unserved",
)
"""A daemon that is held up starts nothing, and the Runs that seem to be in the way may be over."""


def of_running(call: Call, run: Run) -> Finding:
    """Say that a Run is running only while a daemon could have recorded its end."""
    if silent := silent_runs.of_running(call, run.run_id):
        return silent
    may_stand_by = run.run_id in attempts.maybe_standing_by(call.db)
    if not nodes.serving(call.db, call.deployment):
        code = "claimed_unobserved" if may_stand_by else "unobserved"
    elif may_stand_by:
        code = "claimed"
    elif troubles.blocking(call):
        code = "end_unknown"
    elif run.error:
        return of_unstoppable(run)
    else:
        code = "stopping" if run.stop_reason else "running"
    return findings.of_run(run, code, since=run.started_at_ms)


def of_unstoppable(run: Run) -> Finding:
    """Say which process of a running Run cannot be killed, which is what its error tells."""
    return findings.of_run(run, "unstoppable", error=run.error)


def of_waiting(call: Call, run: Run) -> Finding:
    """Say what keeps a Run from starting."""
    finding = Hindrances(call.db, call.deployment, call.now_ms).explain(run)
    if finding.code in NEED_A_WORKING_DAEMON and (blocking := troubles.blocking(call)):
        return findings.of_run(run, blocking[0].code, **blocking[0].values)
    if finding.code == "behind_run":
        return _behind(call, run, int(finding.values["other"])) or finding
    return finding


def _behind(call: Call, run: Run, running_run_id: int) -> Finding | None:
    """Say why the Run in the way does not end, if cancelling it would not help."""
    if silent := silent_runs.of_waiting(call, run, running_run_id):
        return silent
    running = runs.get(call.db, run.project_id, running_run_id)
    if running.error:
        return findings.of_run(run, "behind_unstoppable", other=running_run_id, error=running.error)
    return None
