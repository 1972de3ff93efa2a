"""Triggers that have stopped firing."""

from ql3.model.fields import MAX_INTEGER
from ql3.model.findings import Finding
from ql3.operations.health.problems import SHOWN
from ql3.operations.operation import Call
from ql3.store import (
    cursors,
    health,
)

_LOOK_AHEAD = 64


def find(call: Call) -> list[Finding]:
    """Report the Triggers that are stale, damaged or unsupported."""
    heads = health.stopped_triggers(call.db, call.project_id, SHOWN)
    # The daemon parks a damaged Trigger only when it falls due, so look ahead of it.
    for due in cursors.due(call.db, MAX_INTEGER, _LOOK_AHEAD):
        is_ours = due.head.project_id == call.project_id
        if is_ours and not (due.trigger.intact() and due.task.intact()):
            due.head.state = "damaged"
            heads.append(due.head)
    return [
        Finding.of(f"now_{head.state}", task=head.task_id, trigger=head.trigger_id)
        for head in heads
    ]
