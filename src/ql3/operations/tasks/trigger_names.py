"""Finds the Triggers that a name stands for: a Trigger's id, or a Task's."""

from ql3.model.errors import Invalid, NotFound
from ql3.model.tasks.heads import CurrentTrigger, is_removed
from ql3.operations.operation import Call
from ql3.store import definitions


def named(call: Call, name: str) -> list[CurrentTrigger]:
    """Return the Trigger with this id, or else the Triggers of the Task with it."""
    if trigger := find(call, name):
        return [trigger]
    of_task = definitions.triggers_of_task(call.db, call.key(name))
    found = [trigger for trigger in of_task if not is_removed(trigger)]
    if not found:
        raise NotFound(
            "there is no Trigger {trigger}, nor a Task of that id with one; see `ql3 trigger list`",
            trigger=name,
        )
    return found


def only(call: Call, name: str) -> CurrentTrigger:
    """Return the Trigger with this id, or else the one Trigger of the Task with it."""
    found = named(call, name)
    if len(found) > 1:
        raise Invalid(
            "{task} has several Triggers; name one of {triggers}",
            task=name,
            triggers=", ".join(trigger.head.trigger_id for trigger in found),
        )
    return found[0]


def find(call: Call, trigger_id: str) -> CurrentTrigger | None:
    """Return the Trigger with exactly this id, even a removed one, or None."""
    key = call.key(trigger_id)
    return definitions.triggers(call.db, [key]).get(key)
