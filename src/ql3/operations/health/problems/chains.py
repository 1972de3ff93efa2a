"""Followers that fall behind their upstreams."""

from ql3.model.findings import Finding
from ql3.model.runs.waiting import OVERDUE_AFTER_MS
from ql3.operations.health.problems import SHOWN, with_remainder
from ql3.operations.operation import Call
from ql3.operations.runs import waiting_turns
from ql3.store import waiting_events
from ql3.store.waiting_events import Line


def find(call: Call) -> list[Finding]:
    """Report queues that have overflowed, and those that one Run has held up for long."""
    problems = (_problem(call, line) for line in waiting_events.lines(call.db, call.project_id))
    found = [problem for problem in problems if problem]
    return with_remainder(found[:SHOWN], len(found))


def _problem(call: Call, line: Line) -> Finding | None:
    if line.overflowed_ms is not None:
        return Finding.of(
            "now_overflowing", task=line.task_id, last=line.overflowed_ms, count=line.length
        )
    if line.since_ms is None:
        return None  # A Backfill's work is never late.
    ahead = waiting_turns.unfinished_work(call, line.behind_run_id)
    if ahead is None or ahead.state == "queued" or ahead.is_put_off:
        return None  # A queued Run is reported itself, unless it waits on purpose.
    held_since_ms = max(line.since_ms, ahead.started_at_ms or 0)
    if call.now_ms - held_since_ms <= OVERDUE_AFTER_MS:
        return None
    return Finding.of("turns_waiting", task=line.task_id, count=line.length, other=ahead.run_id)
