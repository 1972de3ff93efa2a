"""Successes that are overdue, and Runs that take too long."""

from ql3.model.findings import Finding
from ql3.operations.health import breach_causes, breaches
from ql3.operations.health.problems import SHOWN, with_remainder
from ql3.operations.operation import Call
from ql3.store import absences


def find(call: Call) -> list[Finding]:
    """Report the overdue Tasks with their causes, and the long Runs."""
    overdue = absences.overdue(call.db, call.schemas, call.project_id, call.now_ms, SHOWN)
    long_runs = breaches.running_long(call)
    long_findings = [breach_causes.of_long_run(call, long_run) for long_run in long_runs[:SHOWN]]
    return [
        *with_remainder(breach_causes.of_absences(call, overdue.first_ids), overdue.total),
        *with_remainder(long_findings, len(long_runs), "running"),
    ]
