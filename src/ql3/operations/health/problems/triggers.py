"""Triggers that have stopped firing, or wait for what cannot happen."""

from ql3.model.fields import MAX_INTEGER
from ql3.model.findings import Finding
from ql3.model.tasks.heads import TriggerHead
from ql3.operations.health.problems import SHOWN, with_remainder
from ql3.operations.operation import Call
from ql3.operations.tasks import followers
from ql3.store import boots, cursors, definitions, health, trigger_events

_LOOK_AHEAD = 64


def find(call: Call) -> list[Finding]:
    """Report the Triggers that are stale, damaged, unsupported or stranded, or have no node."""
    return _stopped(call) + _stranded(call) + _without_node(call)


def _stopped(call: Call) -> list[Finding]:
    unparked = _damaged_ahead(call)
    heads = unparked + health.stopped_triggers(call.db, call.project_id, SHOWN)
    shown = [
        Finding.of(f"now_{head.state}", task=head.task_id, trigger=head.trigger_id)
        for head in heads[:SHOWN]
    ]
    total = len(unparked) + sum(health.stopped_counts(call.db, call.project_id).values())
    return with_remainder(shown, total, "stopped")


def _damaged_ahead(call: Call) -> list[TriggerHead]:
    """Look for damage among the next Triggers, and some that wait for an event.

    The daemon parks one only when it falls due.
    """
    heads = {}
    for due in cursors.due(call.db, MAX_INTEGER, _LOOK_AHEAD):
        is_ours = due.head.project_id == call.project_id
        if is_ours and not (due.trigger.intact() and due.task.intact()):
            due.head.state = "damaged"
            heads[due.head.trigger_id] = due.head

    awaiting = trigger_events.awaiting(call.db, call.project_id, _LOOK_AHEAD)
    tasks = definitions.tasks(call.db, {call.key(trigger.head.task_id) for trigger in awaiting})
    for trigger in awaiting:
        task = tasks[call.key(trigger.head.task_id)]
        if not (trigger.stored.intact() and task.stored.intact()):
            trigger.head.state = "damaged"
            heads[trigger.head.trigger_id] = trigger.head
    return list(heads.values())


def _stranded(call: Call) -> list[Finding]:
    found = followers.chains(call).all_stranded()
    shown = [stranding.finding() for stranding in found[:SHOWN]]
    return with_remainder(shown, len(found), "stopped")


def _without_node(call: Call) -> list[Finding]:
    found = [
        Finding.of("boot_no_node", task=task_id, label=label)
        for task_id, label in boots.unknown_labels(call.db, call.project_id).items()
    ]
    return with_remainder(found[:SHOWN], len(found))
