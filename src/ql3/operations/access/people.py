"""Projects, users and their roles, and the audit log."""

from typing import Annotated

from msgspec import Meta

from ql3.model.access.credentials import Assurance
from ql3.model.access.roles import DEFAULT_PROJECT, ROLES, Project, Role, User
from ql3.model.errors import Conflict, Forbidden, NotFound
from ql3.model.fields import END, MAX_INTEGER, PageSize, Record, check_slug, check_text
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    Request,
    WriteRequest,
    WriteResult,
    operation,
)
from ql3.store import access, audit, health
from ql3.store.audit import AuditEntry

_MANAGE = Assurance.DELEGATED


class AddProject(WriteRequest, kw_only=True):
    name: str
    """The new Project's id."""
    title: str | None = None


class ArchiveProject(WriteRequest, kw_only=True):
    archived: bool


class SetRole(WriteRequest, kw_only=True):
    user_id: str
    role: Role | None
    """Null revokes it."""
    only_new: bool = False


class SwitchUser(WriteRequest, kw_only=True):
    user_id: str
    enabled: bool


class ListAudit(Request, kw_only=True):
    refused_only: bool = False
    after: Annotated[str, Meta(pattern=f"^[0-9]{{0,15}}{END}")] = ""
    limit: PageSize = 50


class ProjectRole(Record):
    project_id: str
    name: str
    archived: bool
    role: Role


class Member(Record):
    user_id: str
    enabled: bool
    role: Role


@operation("project.add", "deployment.manage", _MANAGE, changes_access=True)
def add_project(call: Call, request: AddProject) -> WriteResult:
    """Create a Project, with the caller as its owner."""
    check_slug("the Project's id", request.name)
    check_text("title", request.title or request.name, 255)
    if access.project(call.db, request.name):
        raise Conflict(f"the Project {request.name} exists")
    access.save_project(call.db, Project(request.name, request.title or request.name, False, 1))
    access.bind_role(call.db, request.name, call.user_id, "owner")
    return WriteResult(status="created")


@operation("project.archive", "project.manage", _MANAGE, changes_access=True)
def archive_project(call: Call, request: ArchiveProject) -> WriteResult:
    """Make a Project read-only, or writable again. No schedule stops by this: its Tasks must be disabled first."""
    project = call.rights.project
    assert project
    if project.archived == request.archived:
        return WriteResult(status="unchanged")
    if project.project_id == DEFAULT_PROJECT:
        raise Conflict("the default Project cannot be archived")
    # Writing the row first waits out any writer that is enabling a Task, so the count below is final.
    access.save_project(
        call.db, Project(project.project_id, project.name, request.archived, project.version + 1)
    )
    if enabled := health.task_counts(call.db, project.project_id)[1]:
        raise Conflict(f"{enabled} of its Tasks are enabled; disable them first")
    return WriteResult()


@operation("project.list", None)
def list_projects(call: Call, request: PageRequest) -> Page[ProjectRole]:
    """The Projects in which the caller has a role."""
    found = access.projects_of(call.db, call.user_id, request.after, request.limit + 1)
    page = Page.cut(found, request.limit, lambda each: each[0].project_id)
    page.items = [
        each
        for each in page.items
        if call.rights.credential.project_id in (None, each[0].project_id)
    ]
    return page.map(
        lambda each: ProjectRole(each[0].project_id, each[0].name, each[0].archived, each[1])
    )


def check_within_own_role(call: Call, role: Role | None) -> None:
    if role and ROLES.index(role) > ROLES.index(call.rights.role or "viewer"):
        raise Forbidden(f"only someone with the role {role} can give or take it")


@operation("user.role", "policy.manage", _MANAGE, changes_access=True)
def set_role(call: Call, request: SetRole) -> WriteResult:
    """Give a user a role in the Project, creating the user if need be, or revoke it."""
    check_slug("userId", request.user_id)
    binding = access.binding(call.db, call.project_id, request.user_id)
    old = binding.role if binding else None
    if old and request.only_new:
        raise Conflict(f"{request.user_id} is here already, as {old}; change the role in the list")
    check_within_own_role(call, old)
    check_within_own_role(call, request.role)
    if old is None and request.role is None:
        raise NotFound(f"{request.user_id} has no role here; see `ql3 user list`")
    if old == request.role:
        return WriteResult(status="unchanged")
    if not access.user(call.db, request.user_id):
        access.save_user(call.db, User(request.user_id, True, call.now_ms))
    access.bind_role(call.db, call.project_id, request.user_id, request.role)
    if old == "owner":
        _keep_an_owner(call, call.project_id)
    call.event.target = f"{request.user_id} as {request.role or 'nobody'}"
    return WriteResult(status="updated" if old else "created")


@operation("user.switch", "deployment.manage", _MANAGE, changes_access=True)
def switch_user(call: Call, request: SwitchUser) -> WriteResult:
    """Disable a user everywhere, with all of their credentials and tokens, or enable them again."""
    user = access.user(call.db, request.user_id)
    if not user:
        raise NotFound(f"there is no user {request.user_id}; see `ql3 user list`")
    if user.enabled == request.enabled:
        return WriteResult(status="unchanged")
    access.save_user(call.db, User(user.user_id, request.enabled, user.created_at_ms))
    for project, role in access.projects_of(call.db, user.user_id, "", 2**31):
        if role == "owner":
            _keep_an_owner(call, project.project_id)
    call.event.operation = "user.enable" if request.enabled else "user.disable"
    return WriteResult()


def _keep_an_owner(call: Call, project_id: str) -> None:
    if not access.owners(call.db, project_id):
        raise Conflict(
            f"that would leave the Project {project_id} without an owner; appoint another first"
        )


@operation("user.list", "policy.manage")
def list_users(call: Call, request: PageRequest) -> Page[Member]:
    """The users with a role in the Project."""
    found = access.members(call.db, call.project_id, request.after, request.limit + 1)
    members = [Member(user.user_id, user.enabled, role) for user, role in found]
    return Page.cut(members, request.limit, lambda member: member.user_id)


@operation("audit.list", "policy.manage")
def list_audit(call: Call, request: ListAudit) -> Page[AuditEntry]:
    """The Project's audit log, newest first."""
    before = int(request.after or MAX_INTEGER)
    found = audit.page(call.db, call.project_id, request.refused_only, before, request.limit + 1)
    return Page.cut(found, request.limit, lambda entry: entry.sequence)
