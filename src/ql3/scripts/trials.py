"""Tries a script out. A trial is an ordinary Run, of a Task that is pointed at the script."""

from typing import Annotated

from msgspec import Meta

from ql3.model.access.credentials import Assurance
from ql3.model.tasks import sandboxing
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, WriteRequest, operation
from ql3.operations.runs import runs
from ql3.operations.runs.runs import RunResult
from ql3.operations.tasks import changes, tasks
from ql3.scripts import files
from ql3.store import purposes

_TIMEOUT = "10m"
_MAX_NAME_LENGTH = 60


class TryScript(WriteRequest, kw_only=True):
    """A script to try out, and how to run it."""

    path: Annotated[str, Meta(min_length=1)]
    command: str
    cwd: str | None = None
    variables: list[str] = []


@operation("script.try", "task.create", Assurance.DELEGATED)
def start(call: Call, request: TryScript) -> RunResult:
    """Run a script once, in the caller's own trial Task, for 10 minutes at most."""
    options = TaskOptions(
        name=request.path[-_MAX_NAME_LENGTH:],
        command=request.command,
        cwd=request.cwd,
        timeout=_TIMEOUT,
        notify="never",
        overlap="replace",
        enabled=True,
        variables=request.variables,
        qinglong=True,
        pull=False,
        sandbox=True,
    )
    owner = _owner(call)
    call.db.lock(f"trial {call.project_id} {owner}")
    task_id = purposes.task_id_for(call.db, call.project_id, "trial", owner)
    plan: Plan = call.prepared(tasks.add, task_id=task_id, options=options, replace=True)
    for change in plan.tasks:
        change.trial_of = owner
    call.event.target = task_id
    changes.commit(call, plan)
    return call.nested(runs.start, task_id=task_id)


@operation("script.trial_variables", "task.update")
def last_variables(call: Call, request: files.ReadScript) -> list[str]:
    """Return the Variables of the caller's latest trial, if that was of this script."""
    trial = purposes.find(call.db, call.project_id, "trial", _owner(call))
    task = trial.stored.intact() if trial else None
    if task is None or task.name != request.path[-_MAX_NAME_LENGTH:]:
        return []
    command = sandboxing.command_of(task, call.schemas)
    return command.variables if command else []


def task_of_caller(call: Call) -> str | None:
    """Return the id of the caller's trial Task, or None if they have tried nothing yet."""
    task = purposes.find(call.db, call.project_id, "trial", _owner(call))
    return task.head.task_id if task else None


def _owner(call: Call) -> str:
    """Return whose trial a call's is. An app has its own, so that it replaces no person's Run."""
    credential = call.rights.credential
    return credential.credential_id if credential.kind == "app" else credential.user_id
