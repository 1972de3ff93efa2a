"""Projects, users and their roles, and the audit log."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from ql3.model.access import user_names
from ql3.model.access.credentials import Assurance
from ql3.model.access.roles import DEFAULT_PROJECT, Project, Role, User, rank
from ql3.model.errors import Conflict, Forbidden, NotFound
from ql3.model.fields import END, MAX_INTEGER, PageSize, Record, check_slug, check_text
from ql3.model.messages import Message
from ql3.operations.access import endings
from ql3.operations.access.endings import AccessResult
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    Request,
    WriteRequest,
    WriteResult,
    operation,
)
from ql3.store import access, audit, expectations, health, logins
from ql3.store.audit import AuditEntry

_MAX_TITLE_SIZE = 255


class AddProject(WriteRequest, kw_only=True):
    """A request to create a Project."""

    name: str
    """The new Project's id."""
    title: str | None = None


class ArchiveProject(WriteRequest, kw_only=True):
    """A request to archive the Project, or to restore it."""

    archived: bool


class SetRole(WriteRequest, kw_only=True):
    """A request to give, change or revoke a user's role."""

    user_id: str
    role: Role | None
    """Null revokes it."""
    only_new: bool = False
    only_existing: bool | UnsetType = UNSET
    """Refuses a user who has no role in the Project."""


class SwitchUser(WriteRequest, kw_only=True):
    """A request to enable or disable a user."""

    user_id: str
    enabled: bool


class ListAudit(Request, kw_only=True):
    """A request for a page of the audit log."""

    refused_only: bool = False
    after: Annotated[str, Meta(pattern=f"^[0-9]{{0,15}}{END}")] = ""
    limit: PageSize = 50


class ProjectRole(Record):
    """A Project, and the caller's role in it."""

    project_id: str
    name: str
    archived: bool
    role: Role


class Member(Record):
    """A user, and their role in the Project."""

    user_id: str
    enabled: bool
    role: Role
    is_new: bool = False
    """Whether nobody has used the account since it was created."""
    may_invite: bool = False
    """Whether the caller's roles let them make a sign-in link for the user."""
    link_expires_at_ms: int | None = None
    """When the user's unused link expires, if they have one."""


@operation("project.add", "deployment.manage", Assurance.DELEGATED, changes_access=True)
def add_project(call: Call, request: AddProject) -> WriteResult:
    """Create a Project, with the caller as its owner."""
    project_id = request.name
    title = request.title or project_id
    check_slug(Message("the Project's id"), project_id)
    check_text("title", title, _MAX_TITLE_SIZE)
    if access.project(call.db, project_id):
        raise Conflict("the Project {project} exists", project=project_id)
    project = Project(project_id=project_id, name=title, archived=False, version=1)
    access.save_project(call.db, project)
    access.bind_role(call.db, project_id=project_id, user_id=call.user_id, role="owner")
    endings.end_unbacked_invitations(call)
    return WriteResult(status="created")


@operation("project.archive", "project.manage", Assurance.DELEGATED, changes_access=True)
def archive_project(call: Call, request: ArchiveProject) -> WriteResult:
    """Make a Project read-only, or writable again.

    No schedule stops by this: the Project's Tasks must be disabled first.
    """
    project = call.rights.project
    assert project
    if project.archived == request.archived:
        return WriteResult(status="unchanged")
    if project.project_id == DEFAULT_PROJECT:
        raise Conflict("the default Project cannot be archived")
    # Writing the row first waits out any writer that is enabling a Task, so the count is final.
    changed = replace(project, archived=request.archived, version=project.version + 1)
    access.save_project(call.db, changed)
    _, enabled = health.task_counts(call.db, project.project_id)
    if enabled:
        raise Conflict("{count} of its Tasks are enabled; disable them first", count=enabled)
    # It would be reported for good, since nothing in an archived Project can be dismissed.
    if request.archived and (
        task_id := expectations.any_expecting_success(call.db, project.project_id)
    ):
        raise Conflict(
            "{task} still expects a success; archive it, or take the expectation away", task=task_id
        )
    return WriteResult()


@operation("project.list", None)
def list_projects(call: Call, request: PageRequest) -> Page[ProjectRole]:
    """List the Projects in which the caller has a role."""
    projects = access.projects_of(
        call.db, call.user_id, after=request.after, limit=request.limit + 1
    )
    views = [
        ProjectRole(
            project_id=project.project_id, name=project.name, archived=project.archived, role=role
        )
        for project, role in projects
    ]
    page = Page.cut(views, request.limit, key=lambda view: view.project_id)
    only_project_id = call.rights.credential.project_id
    if only_project_id is not None:
        page.items = [view for view in page.items if view.project_id == only_project_id]
    return page


@operation("user.role", "policy.manage", Assurance.DELEGATED, changes_access=True)
def set_role(call: Call, request: SetRole) -> AccessResult:
    """Give a user a role in the Project, creating the user if need be, or remove them from it.

    Removal ends their tokens and apps there, and with their last role all that they sign in with.
    """
    user_id = user_names.normalized(request.user_id)
    binding = access.binding(call.db, project_id=call.project_id, user_id=user_id)
    old_role = binding.role if binding else None
    if old_role and request.only_new:
        raise Conflict(
            "{user} is here already, as {role}; change the role in the list",
            user=user_id,
            role=old_role,
        )
    check_within_callers_role(call, old_role)
    check_within_callers_role(call, request.role)
    if old_role is None and (request.role is None or request.only_existing):
        raise NotFound("{user} has no role here; see `ql3 user list`", user=user_id)
    if old_role == request.role:
        return AccessResult(status="unchanged")

    if request.role is None:
        result = _remove(call, user_id)
    else:
        result = _give_role(call, user_id, request.role, is_new=old_role is None)
    if old_role == "owner":
        _check_has_owner(call, call.project_id)
    result.ended += endings.end_unbacked_invitations(call)
    call.event.target = f"{user_id} as {request.role or 'nobody'}"
    return result


def _give_role(call: Call, user_id: str, role: Role, *, is_new: bool) -> AccessResult:
    """Bind a user to a role, and tell whether a newcomer's name was in use already."""
    in_other_projects = endings.has_role_elsewhere(call, user_id)
    if is_new and not in_other_projects:
        _check_new_name(call, user_id)
    user = access.user(call.db, user_id)
    if user is None:
        user = User(
            user_id=user_id, enabled=True, created_at_ms=call.now_ms, invited_by=call.user_id
        )
        access.save_user(call.db, user)
    access.bind_role(call.db, project_id=call.project_id, user_id=user_id, role=role)
    if not is_new:
        return AccessResult()
    return AccessResult(
        status="created",
        in_other_projects=in_other_projects,
        is_disabled=not user.enabled,
        needs_owners_link=not in_other_projects and not _may_invite(call, user_id),
    )


def _check_new_name(call: Call, name: str) -> None:
    """Refuse a name that is malformed, or that a reader would take for someone else's."""
    user_names.check(name)
    for other in access.users_with_a_role(call.db):
        if user_names.look_alike(name, other):
            raise Conflict(
                "{user} looks like {other}, who exists; type that name exactly if you mean "
                "them, or else choose another",
                user=name,
                other=other,
            )


def _may_invite(call: Call, user_id: str) -> bool:
    return endings.may_invite(call.db, inviter_id=call.user_id, user_id=user_id)


def _remove(call: Call, user_id: str) -> AccessResult:
    """Take a user's role, so that giving the name a role again revives nothing of it."""
    result = endings.of_removal(call, user_id)
    access.bind_role(call.db, project_id=call.project_id, user_id=user_id, role=None)
    access.mark_removed(call.db, project_id=call.project_id, user_id=user_id)
    return result


@operation("user.switch", "deployment.manage", Assurance.DELEGATED, changes_access=True)
def switch_user(call: Call, request: SwitchUser) -> AccessResult:
    """Disable a user everywhere, or enable them again.

    Their sign-ins and links end for good. Their password, tokens and apps only pause.
    """
    user = access.user(call.db, user_names.normalized(request.user_id))
    if not user:
        raise NotFound("there is no user {user}; see `ql3 user list`", user=request.user_id)
    if user.enabled == request.enabled:
        return AccessResult(status="unchanged")
    ended = endings.end_sign_ins(call, user.user_id)
    access.save_user(call.db, replace(user, enabled=request.enabled))
    for project, role in access.projects_of(call.db, user.user_id):
        if role == "owner":
            _check_has_owner(call, project.project_id)
    call.event.operation = "user.enable" if request.enabled else "user.disable"
    if request.enabled:
        return AccessResult(ended=ended, remaining=endings.lasting_credentials(call, user.user_id))
    return AccessResult(ended=[*ended, *endings.end_unbacked_invitations(call)])


@operation("user.list", "policy.manage")
def list_users(call: Call, request: PageRequest) -> Page[Member]:
    """List the users with a role in the Project."""
    users = access.members(call.db, call.project_id, after=request.after, limit=request.limit + 1)
    links = logins.unused_links(call.db, call.now_ms)
    link_expiries = {link.credential.user_id: link.credential.expires_at_ms for link in links}
    members = [
        Member(
            user_id=user.user_id,
            enabled=user.enabled,
            role=role,
            is_new=user.invited_by is not None,
            may_invite=user.enabled and _may_invite(call, user.user_id),
            link_expires_at_ms=link_expiries.get(user.user_id),
        )
        for user, role in users
    ]
    return Page.cut(members, request.limit, key=lambda member: member.user_id)


@operation("audit.list", "policy.manage")
def list_audit(call: Call, request: ListAudit) -> Page[AuditEntry]:
    """List the Project's audit log, newest first."""
    entries = audit.page(
        call.db,
        call.project_id,
        refused_only=request.refused_only,
        before=int(request.after or MAX_INTEGER),
        limit=request.limit + 1,
    )
    return Page.cut(entries, request.limit, key=lambda entry: entry.sequence)


def check_within_callers_role(call: Call, role: Role | None) -> None:
    """Refuse to give or take a role that is stronger than the caller's."""
    if role and rank(role) > rank(call.rights.role or "viewer"):
        raise Forbidden("only someone with the role {role} can give or take it", role=role)


def _check_has_owner(call: Call, project_id: str) -> None:
    """Refuse, and so undo, a change that has left a Project without an enabled owner."""
    if not access.owners(call.db, project_id):
        raise Conflict(
            "that would leave the Project {project} without an owner; appoint another first",
            project=project_id,
        )
