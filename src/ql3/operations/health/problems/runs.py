"""Work that failed, was missed, or waits in vain."""

from ql3.model import findings
from ql3.model.fields import MAX_INTEGER, PAGE
from ql3.model.findings import Finding
from ql3.model.runs.run import RunState
from ql3.operations.health.problems import SHOWN
from ql3.operations.operation import Call
from ql3.operations.runs import run_findings
from ql3.store import (
    failures,
    health,
    run_list,
)


def find(call: Call) -> list[Finding]:
    """Report failures, missed times and stranded Runs."""
    unfinished = health.unfinished_count(call.db, call.project_id)
    return _failed_and_missed(call) + _stranded_runs(call, unfinished)


def _failed_and_missed(call: Call) -> list[Finding]:
    failed = failures.failing(call.db, call.project_id, SHOWN)
    missed = failures.missed(call.db, call.project_id, SHOWN)
    return [
        *(findings.of_finished(run) for run in failed),
        *(Finding.of("now_missed", task=skip.task_id, last=skip.last_ms) for skip in missed),
    ]


def _stranded_runs(call: Call, unfinished: int) -> list[Finding]:
    """Report the waiting Runs that no serving node will take."""
    # No index tells retries from queued Runs, so in a long queue they are not searched for.
    states: list[RunState] = ["queued", "retry_wait"] if unfinished <= PAGE else ["queued"]
    found = []
    for state in states:
        waiting = run_list.page(
            call.db,
            project_id=call.project_id,
            task_id=None,
            state=state,
            before=MAX_INTEGER,
            limit=SHOWN,
        )
        found += [run_findings.of_run(call, run) for run in waiting]
    return [finding for finding in found if finding.code in ("no_node", "draining", "declined")]
