"""Warns of the Runs that a due time has already, when one more is asked for."""

from ql3.model.messages import Message
from ql3.operations.operation import Call
from ql3.store import due_runs


def repetitions(call: Call, task_id: str, due_ms: int) -> list[str]:
    """Return a warning if a due time has succeeded already, and one if it is under way."""
    earlier = due_runs.at(call.db, call.key(task_id), due_ms)
    succeeded = [run.run_id for run in earlier if run.state == "succeeded"]
    unfinished = [run.run_id for run in earlier if run.finished_at_ms is None]
    warnings: list[str] = []
    if succeeded:
        warnings.append(
            Message("this due time has succeeded already, in Run {run}", run=max(succeeded))
        )
    if unfinished:
        warnings.append(
            Message("this due time is under way already, in Run {run}", run=max(unfinished))
        )
    return warnings
