"""A daemon that does not do its work."""

from ql3.model.findings import Finding
from ql3.model.units import MINUTE
from ql3.operations.health import troubles
from ql3.operations.operation import Call
from ql3.store import health, nodes

_LATE_AFTER_MS = MINUTE
_LESSER_TROUBLES = ("duty_failing", "heartbeat_failing")
"""These do not explain why nothing starts."""


def find(calls: list[Call]) -> list[Finding]:
    """Report a daemon that is failing, or is down or late for the Project of one of these calls."""
    failing = troubles.every(calls[0])
    is_explained = any(finding.code not in _LESSER_TROUBLES for finding in failing)
    return failing if is_explained else failing + _down_or_late(calls)


def _down_or_late(calls: list[Call]) -> list[Finding]:
    db = calls[0].db
    if not nodes.serving(db, calls[0].deployment) and any(
        health.has_enabled_task(db, call.project_id) for call in calls
    ):
        return [Finding.of("daemon_down")]
    due_times = [
        head.next_at_ms or 0
        for call in calls
        for head in health.upcoming(db, call.project_id, limit=1)
    ]
    if due_times and min(due_times) < calls[0].now_ms - _LATE_AFTER_MS:
        return [Finding.of("daemon_late", since=min(due_times))]
    return []
