"""Chooses the time zone of a schedule that names none.

QingLong 2.x has one time zone, so neither its API nor a script's header gives one.
"""

from ql3.operations.operation import Call
from ql3.store import definitions, task_lists

_ADOPTED_TASKS_TO_ASK = 16


def zone_of(call: Call, task_id: str = "") -> str:
    """Return the zone for a Task's new schedule.

    It is that of the Task's own schedules, else the one that the adopted installation ran in,
    else the deployment's.
    """
    adopted = task_lists.task_page(
        call.db, call.project_id, after="", limit=_ADOPTED_TASKS_TO_ASK, only="from_qinglong"
    )
    keys = [call.key(task_id)] + [call.key(task.head.task_id) for task in adopted]
    triggers = definitions.triggers_of(call.db, keys)
    for key in keys:
        for trigger in triggers[key]:
            definition = trigger.stored.intact()
            if definition and "timezone" in definition.spec.config:
                return str(definition.spec.config["timezone"])
    return call.deployment.settings.timezone or "UTC"
