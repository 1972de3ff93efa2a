"""Keeps a caller from gaining power through a Task, or through what a stronger Task uses."""

from ql3.deployment import locations
from ql3.model.tasks import sandboxing
from ql3.model.tasks.commands import Power
from ql3.model.tasks.plans import Plan
from ql3.model.tasks.sandboxing import Writer
from ql3.operations.operation import Call


def writer(call: Call) -> Writer:
    """Return the caller as a writer of Tasks."""
    scripts_paths = locations.spellings_of_scripts(call.deployment, call.project_id)
    return Writer(power=power(call), scripts_paths=scripts_paths)


def power(call: Call) -> Power:
    """Return the most that a job may have if the caller chooses what it runs."""
    has_job_user = call.deployment.settings.job_user not in ("", "root")
    return sandboxing.power_of(call.rights, has_job_user=has_job_user)


def check(call: Call, plan: Plan) -> None:
    """Refuse a Plan that would give its writer more power."""
    for change in plan.tasks:
        command = sandboxing.command_of(change.as_read(), call.schemas)
        old = sandboxing.command_of(change.old, call.schemas)
        if command:
            sandboxing.check_power(change.task.task_id, command, old, power(call))


def check_variable(call: Call, name: str, *, shared: bool) -> None:
    """Refuse to change a Variable that a Task with more power than the caller's receives."""
