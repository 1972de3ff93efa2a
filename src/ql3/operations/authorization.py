"""Whether an authenticated caller may make a request."""

from typing import Any

from ql3.model.access.credentials import Credential
from ql3.model.access.rights import Rights
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.errors import Forbidden
from ql3.operations.operation import Operation, R, WriteRequest
from ql3.store import access
from ql3.store.audit import Event
from ql3.store.database import Database


def authorize(
    db: Database, credential: Credential, operation: Operation[R, Any], request: R, event: Event
) -> Rights:
    """Return the caller's rights, or raise `Forbidden`.

    Either way, `event` records the Project, the role and the versions that the decision rests on.
    """
    permission = operation.permission
    if callable(permission):
        permission = permission(request)
    project_id = DEFAULT_PROJECT if permission == "deployment.manage" else request.project_id
    rights = access.rights(db, credential, project_id)

    event.project_id = project_id
    event.role = rights.role
    event.project_version = rights.project.version if rights.project else None
    event.binding_version = rights.binding.version if rights.binding else None

    _check_task_limit(credential, operation, event.target)
    _check_scope(credential, operation)
    if permission is not None:
        rights.require(permission)
        if isinstance(request, WriteRequest) and not operation.changes_access:
            _check_not_archived(rights)
    rights.require_assurance(operation.assurance)
    return rights


def _check_task_limit(
    credential: Credential, operation: Operation[Any, Any], target: str | None
) -> None:
    """Let a token for one Task only start that Task, or ask who it is."""
    if credential.task_id is None or operation.name == "account.show":
        return
    if operation.name != "run.start" or target != credential.task_id:
        raise Forbidden("this token can only start its one Task", reason="token_limited")


def _check_scope(credential: Credential, operation: Operation[Any, Any]) -> None:
    """Keep an app or a job within its scopes."""
    if credential.scopes is None or operation.scope in credential.scopes.split():
        return
    if credential.kind == "job":
        raise Forbidden("a job needs --manage for this", reason="scope_missing")
    raise Forbidden("this needs the scope {scope}", reason="scope_missing", scope=operation.scope)


def _check_not_archived(rights: Rights) -> None:
    if rights.project and rights.project.archived:
        raise Forbidden(
            "this Project is archived; see `ql3 project restore`", reason="project_archived"
        )
