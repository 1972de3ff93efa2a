"""Says that a follower's events wait their turn, and for which Run."""

from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.model.tasks.heads import TriggerHead
from ql3.operations.operation import Call
from ql3.store import cursors, runs, waiting_events


def explain(call: Call, head: TriggerHead, at_ms: int) -> Finding | None:
    """Say how many of the events that had come by a time wait for one of the follower's Runs."""
    events = waiting_events.of_trigger(call.db, head)
    count = sum(event.fired_at_ms <= at_ms for event in events)
    ahead = _run_ahead(call, head) if count else None
    if ahead is None:
        return None
    return Finding.of("turns_waiting", task=head.task_id, count=count, other=ahead.run_id)


def after_run(call: Call, head: TriggerHead, parent_run_id: int) -> Finding | None:
    """Say that the end of one upstream Run waits for one of the follower's Runs, if it does."""
    for event in waiting_events.of_trigger(call.db, head):
        parent = event.parent()
        if parent and parent.run_id == parent_run_id and (ahead := _run_ahead(call, head)):
            return Finding.of(
                "turn_waiting",
                task=head.task_id,
                parent=parent.run_id,
                upstream=parent.task_id,
                other=ahead.run_id,
            )
    return None


def unfinished_work(call: Call, run_id: int | None) -> Run | None:
    """Return the Run that has this one's work, unless that work is over."""
    if run_id is None:
        return None
    run = runs.find(call.db, call.project_id, runs.after_takeovers(call.db, run_id))
    return run if run and run.finished_at_ms is None else None


def _run_ahead(call: Call, head: TriggerHead) -> Run | None:
    return unfinished_work(call, cursors.held_by(call.db, head)) if head.state == "active" else None
