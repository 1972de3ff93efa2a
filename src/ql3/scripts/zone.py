"""2.x has one time zone, so neither its API nor a script's header states one."""

from ql3.operations.operation import Call
from ql3.store import definitions


def zone_of(call: Call, task_id: str = "") -> str:
    """That of the Task's own schedules, else the one that the adopted installation ran in, else the deployment's."""
    adopted = (
        each.head.task_id for each in definitions.tasks_named(call.db, call.project_id, LEGACY, 16)
    )
    keys = [call.key(each) for each in (task_id, *adopted)]
    triggers = definitions.triggers_of(call.db, keys)
    stored = (each.stored.intact() for key in keys for each in triggers[key])
    zones = (
        str(each.spec.config["timezone"])
        for each in stored
        if each and "timezone" in each.spec.config
    )
    return next(zones, call.deployment.settings.timezone or "UTC")


LEGACY = "legacy-cron:"
