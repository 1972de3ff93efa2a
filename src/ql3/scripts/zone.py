"""Chooses the time zone of a schedule that names none.

QingLong 2.x has one time zone, so neither its API nor a script's header gives one.
"""

from ql3.operations.operation import Call
from ql3.store import definitions, task_lists

_ADOPTED_TASKS_TO_ASK = 16


def zone_of(call: Call, task_id: str = "", remembered: str | None = None) -> str:
    """Return the zone for a Task's new schedule.

    It is that of the Task's own schedules, else `remembered`, else the one that the adopted
    installation ran in, else the deployment's.
    """
    return (
        _first_zone(call, [task_id])
        or remembered
        or _first_zone(call, _some_adopted_tasks(call))
        or call.deployment.settings.timezone
        or "UTC"
    )


def _some_adopted_tasks(call: Call) -> list[str]:
    adopted = task_lists.task_page(
        call.db, call.project_id, after="", limit=_ADOPTED_TASKS_TO_ASK, only="from_qinglong"
    )
    return [task.head.task_id for task in adopted]


def _first_zone(call: Call, task_ids: list[str]) -> str | None:
    """Return the zone of the first schedule of these Tasks that has one."""
    keys = [call.key(task_id) for task_id in task_ids]
    triggers = definitions.triggers_of(call.db, keys)
    for key in keys:
        for trigger in triggers[key]:
            definition = trigger.stored.intact()
            if definition and "timezone" in definition.spec.config:
                return str(definition.spec.config["timezone"])
    return None
