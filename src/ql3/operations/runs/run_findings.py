"""Says what became of one Run, or what it is waiting for."""

from ql3.model.findings import Finding
from ql3.model.runs.ending_findings import of_finished
from ql3.model.runs.run import Run
from ql3.operations.operation import Call


def of_run(call: Call, run: Run) -> Finding:
    """Say how a Run ended, since when it runs, or what keeps it waiting."""
    if run.finished_at_ms is not None:
        return of_finished(run)
    from ql3.operations.runs import unfinished_findings  # It knows the daemon and its queue.

    if run.state == "running":
        return unfinished_findings.of_running(call, run)
    return unfinished_findings.of_waiting(call, run)
