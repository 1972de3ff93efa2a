"""Whoever applies a manifest, who need not be the one who previews it."""

from collections.abc import Mapping

from msgspec import UNSET
from msgspec.structs import replace

from ql3.model.access.roles import Role, rank
from ql3.model.errors import Forbidden
from ql3.model.fields import PAGE
from ql3.model.messages import Message
from ql3.model.tasks import sandboxing
from ql3.model.tasks.commands import Power
from ql3.model.tasks.needs import Need, Needs
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Plan, TaskChange
from ql3.model.tasks.sandboxing import Writer
from ql3.operations.operation import Call
from ql3.operations.tasks import privileges


def acting_as(call: Call, role: Role | None) -> Call:
    """Return a call whose rights are lowered to a role. It never raises them."""
    if role is None:
        return call
    own_role = _own_role(call)
    if rank(own_role) < rank(role):
        raise Forbidden("--as {role} needs that role, and yours is {own}", role=role, own=own_role)
    credential = replace(call.rights.credential, role=role)
    return replace(call, rights=call.rights._replace(credential=credential))


def writer(call: Call, role: Role | None) -> Writer:
    """Return the writer to plan for: someone with this role, or else the caller."""
    if role is None:
        return privileges.writer(call)
    return privileges.person(call, is_owner=role == "owner")


def needs(call: Call, plan: Plan, tasks: Mapping[str, TaskOptions], role: Role | None) -> Needs:
    """Return what a Plan that was made for a role asks of it. Refuse one that nobody may apply."""
    applier = writer(call, role)
    reserved = privileges.reserved_to_owners(call, plan, applier)
    found = [
        Need(task_id=task_id, role="owner", reason=reason) for task_id, reason in reserved.items()
    ]
    for change in plan.tasks:
        task_id = change.task.task_id
        if change.archived and task_id not in reserved:
            reason = Message("{task} is archived, which takes an admin", task=task_id)
            found.append(Need(task_id=task_id, role="admin", reason=reason))

    unstated = [
        change
        for change in plan.tasks
        if not change.archived and tasks[change.task.task_id].sandbox is UNSET
    ]
    return Needs(
        planned_for=role or _own_role(call),
        role=found[0].role if found else "operator",
        changes=found[:PAGE],
        total=len(found),
        sandboxed_by_role=sum(_is_sandboxed_by_role(call, change, applier) for change in unstated),
    )


def _is_sandboxed_by_role(call: Call, change: TaskChange, applier: Writer) -> bool:
    """Return whether a change puts a new Task in the sandbox, where an owner's would not."""
    if applier.power == Power.OWNER or (change.old and not change.was_archived):
        return False
    command = call.schemas.commands.read(change.task.spec)
    if sandboxing.does_the_same(command, sandboxing.command_of(change.old, call.schemas)):
        return False  # It comes back to where it was, whoever applies it.
    owner = applier._replace(power=Power.OWNER)
    return command.sandbox and not sandboxing.is_sandboxed_by_default(command, owner)


def _own_role(call: Call) -> Role:
    role = call.rights.role
    assert role is not None  # The call was authorized in its Project.
    return role
