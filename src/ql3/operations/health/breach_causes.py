"""Says why a success is overdue, and what is known of a Run that takes too long."""

from functools import partial

from ql3.model.findings import Finding
from ql3.operations.operation import Call
from ql3.operations.runs import run_findings
from ql3.store import expectations, runs
from ql3.store.absence_causes import AbsenceCauses
from ql3.store.long_runs import LongRun


def of_absences(call: Call, task_ids: list[str]) -> list[Finding]:
    """Say of each of these overdue Tasks since when it has not succeeded, and why."""
    if not task_ids:
        return []
    causes = AbsenceCauses(
        call.db,
        call.deployment,
        call.schemas,
        call.now_ms,
        explain_unfinished=partial(run_findings.of_run, call),
    )
    expected = expectations.of_tasks(call.db, map(call.key, task_ids))
    return [causes.finding(expected[call.key(task_id)]) for task_id in task_ids]


def of_long_run(call: Call, long_run: LongRun) -> Finding:
    """Say that a Run takes too long, with anything else that `why` knows of it."""
    state = run_findings.of_run(call, runs.get(call.db, call.project_id, long_run.mark.run_id))
    is_watched = state.code in ("running", "claimed", "stopping", "unstoppable")
    finding = long_run.finding(is_watched=is_watched)
    if state.code != "running":
        finding.causes = [state]
    return finding
