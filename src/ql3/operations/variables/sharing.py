"""What a change of Tasks means for private Variables."""

from collections.abc import Iterable

from ql3.model.access.credentials import Credential
from ql3.model.errors import Forbidden
from ql3.model.fields import pages
from ql3.model.tasks import sandboxing
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.plans import Plan
from ql3.model.tasks.variable_uses import Use, uses_of
from ql3.model.variables import is_pattern, is_wildcard, shareable
from ql3.operations.operation import Call
from ql3.store import definitions, variable_uses, variables


def to_offer(call: Call, plan: Plan) -> list[str]:
    """Return the private Variables, if a Plan brings the Project's first Task that takes `*`."""
    if not plan.tasks or variable_uses.has_wildcard(call.db, call.project_id):
        return []
    names = shareable(variables.all_marks(call.db, call.project_id))
    if not names or not call.rights.allows("secret.use"):
        return []
    lasting = (change for change in plan.tasks if not (change.archived or change.trial_of))
    return names if any(_takes_wildcard(uses_of(change.task)) for change in lasting) else []


def _takes_wildcard(uses: Iterable[Use]) -> bool:
    return any(is_wildcard(use.selector) for use in uses)


def shows_command(call: Call, task: Task) -> bool:
    """Return whether the caller may see a Task's command and hooks, which may hold secrets.

    A job sees those of the Tasks that hold no more than it does: the other scripts that take `*`,
    and with `--manage` whatever it may rewrite.
    """
    credential = call.rights.credential
    if credential.kind != "job" or task.task_id == credential.name:
        return True
    command = sandboxing.command_of(task, call.schemas)
    if command is None or command.privileged:
        return False
    uses = uses_of(task)
    is_peer = credential.is_managing_job or _takes_wildcard(uses)
    return is_peer and _stays_within(credential, uses)


def check_job_may_write(call: Call, task: Task) -> None:
    """Keep a job from getting at private Variables by choosing what a Task runs."""
    credential = call.rights.credential
    if credential.kind != "job":
        return
    if not _stays_within(credential, uses_of(task)):
        raise Forbidden(
            "the Task {task} can get Variables that this job was not given, "
            "so the job may not change it",
            reason="token_limited",
            task=task.task_id,
        )
    _check_folders(call, task)


def _check_folders(call: Call, task: Task) -> None:
    """Refuse a Task that could rewrite the scripts of one that gets other private Variables."""
    credential = call.rights.credential
    caller = definitions.task(call.db, call.project_id, credential.name)
    gained = _folders(call, task) - _folders(call, caller.stored.intact())
    if not gained:
        return
    for task_ids in pages(variable_uses.selective_tasks(call.db, call.project_id)):
        for current in definitions.tasks_in_order(call.db, call.project_id, task_ids):
            other = current.stored.intact()
            common = gained & _folders(call, other)
            if other and common and not _stays_within(credential, _uses_by_scripts(other)):
                raise Forbidden(
                    "the Task {task} runs scripts in {folder} with Variables that this job was "
                    "not given, so the job may write no Task for that folder",
                    reason="token_limited",
                    task=other.task_id,
                    folder=min(common),
                )


def _folders(call: Call, task: Task | None) -> set[str]:
    command = sandboxing.command_of(task, call.schemas)
    return set(command.folders) if command else set()


def _uses_by_scripts(task: Task) -> list[Use]:
    """Return the uses that reach a folder's scripts. A subscription's own secrets do not."""
    subscription = task.spec.config.get("subscription")
    return [use for use in uses_of(task) if not (subscription and use.alias)]


def _stays_within(credential: Credential, uses: Iterable[Use]) -> bool:
    """Return whether uses give no private Variable, now or later, beyond a credential's reach."""
    granted = (credential.variables or "").split()

    def is_covered(selector: str) -> bool:
        if is_pattern(selector):
            return is_wildcard(selector) or selector in granted
        return credential.reaches(selector, shared=False)

    return all(is_covered(use.selector) for use in uses)
