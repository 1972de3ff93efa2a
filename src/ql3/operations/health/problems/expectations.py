"""Successes that are overdue, and Runs that take too long."""

from ql3.model.findings import Finding
from ql3.operations.health import breach_causes, breaches
from ql3.operations.health.problems import SHOWN, with_remainder
from ql3.operations.operation import Call


def find(call: Call) -> list[Finding]:
    """Report the overdue Tasks with their causes, and the long Runs."""
    task_ids = breaches.overdue_task_ids(call)
    long_runs = breaches.running_long(call)
    long_findings = [breach_causes.of_long_run(call, long_run) for long_run in long_runs[:SHOWN]]
    return [
        *with_remainder(breach_causes.of_absences(call, task_ids[:SHOWN]), len(task_ids)),
        *with_remainder(long_findings, len(long_runs), "running"),
    ]
