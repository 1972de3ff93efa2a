"""Which Variables a Task asks for, and how much power their receiver has."""

from typing import NamedTuple

from ql3.model.tasks.commands import COMMANDS, QINGLONG, QL3, Power, Secret
from ql3.model.tasks.definitions import Task
from ql3.model.variables import SecretRef, is_wildcard


class Use(NamedTuple):
    """One name or pattern by which a Task asks for Variables."""

    task_id: str
    selector: str
    alias: str
    """The name that the job sees, if that is not the Variable's."""
    power: Power
    selective: bool
    """Whether the Task asks for more than `*`, and so can get private Variables."""


def uses_of(task: Task) -> set[Use]:
    """Return a Task's uses of Variables. A subscription also stands for its future members."""
    config = task.spec.config
    may_have_uses = config.get("variables") or config.get("environment") or "subscription" in config
    if task.spec.schema not in (QINGLONG, QL3) or not may_have_uses:
        return set()
    command = COMMANDS.read(task.spec)

    aliased = [(selector, "") for selector in command.variables]
    for entry in command.environment or ():
        if isinstance(entry, Secret):
            name = SecretRef.parse(entry.secret_ref).name
            aliased.append((name, "" if entry.name == name else entry.name))
    uses = _uses(task.task_id, aliased, command.power)
    if command.subscription:
        of_members = [(selector, "") for selector in command.subscription.variables]
        uses |= _uses(task.task_id, of_members, Power.SANDBOX)
    return uses


def _uses(task_id: str, aliased: list[tuple[str, str]], power: Power) -> set[Use]:
    """Return a use for each selector with its alias."""
    selective = not all(is_wildcard(selector) for selector, _ in aliased)
    return {
        Use(task_id=task_id, selector=selector, alias=alias, power=power, selective=selective)
        for selector, alias in aliased
    }
