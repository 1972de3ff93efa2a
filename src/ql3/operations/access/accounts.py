"""The caller's own account, and links that sign someone in."""

from typing import Annotated, Self

import msgspec
from msgspec import Meta

from ql3.model.access.credentials import Assurance, Credential
from ql3.model.access.roles import DEFAULT_PROJECT, LEAST_ROLE, Role
from ql3.model.errors import Conflict, Forbidden, Invalid, NotFound
from ql3.model.fields import END, Record
from ql3.model.units import DAY, HOUR, MINUTE
from ql3.operations.access import sign_in
from ql3.operations.operation import Call, Request, WriteRequest, WriteResult, operation
from ql3.store import access, logins, nodes

SHORTEST_PASSWORD = 8


class Account(Record):
    user_id: str
    role: Role | None
    permissions: list[str]
    credential: Credential
    has_password: bool
    has_totp: bool


class SetPassword(WriteRequest, kw_only=True):
    password: Annotated[str, Meta(max_length=1024)]


class SetTotp(WriteRequest, kw_only=True):
    secret: Annotated[str, Meta(pattern=f"^[A-Z2-7]{{32}}{END}")]
    code: str
    """Shows that an authenticator holds the secret."""


class IssueLink(WriteRequest, kw_only=True):
    user_id: str | None = None
    lifetime_ms: Annotated[int, Meta(ge=MINUTE, le=7 * DAY)] = HOUR


class Link(WriteResult, kw_only=True):
    user_id: str
    url: str | None
    expires_at_ms: int

    def for_replay(self) -> Self:
        return msgspec.structs.replace(self, url=None)


@operation("account.show", None)
def show(call: Call, request: Request) -> Account:
    """Who the caller is, and what they may do in the Project."""
    rights, login = call.rights, logins.find(call.db, call.keyring, call.user_id)
    home = access.rights(call.db, rights.credential, DEFAULT_PROJECT)
    permissions = [
        name
        for name in LEAST_ROLE
        if (home if name == "deployment.manage" else rights).allows(name)
    ]
    return Account(call.user_id, rights.role, permissions, rights.credential, *map(bool, login))


@operation("account.password", None, Assurance.STRONG, changes_access=True)
def set_password(call: Call, request: SetPassword) -> WriteResult:
    """Set the caller's password, which ends their other sign-ins."""
    if len(request.password) < SHORTEST_PASSWORD:
        raise Invalid(f"a password needs at least {SHORTEST_PASSWORD} characters")
    login = logins.find(call.db, call.keyring, call.user_id)
    logins.save(
        call.db,
        call.keyring,
        call.user_id,
        login._replace(password_hash=sign_in.hash_password(request.password)),
    )
    for session in access.credentials(call.db, ["session"], call.now_ms, call.user_id, limit=2**31):
        if session != call.rights.credential:
            access.revoke(call.db, session.credential_id, call.now_ms)
    return WriteResult()


@operation("account.totp", None, Assurance.STRONG, changes_access=True)
def set_totp(call: Call, request: SetTotp) -> WriteResult:
    """Set the caller's second factor, in place of any earlier one."""
    if (step := sign_in.totp_step(request.secret, request.code, call.now_ms)) is None:
        raise Invalid("that code does not fit; check the clocks of your device and of this machine")
    login = logins.find(call.db, call.keyring, call.user_id)
    logins.save(call.db, call.keyring, call.user_id, login._replace(totp_secret=request.secret))
    logins.spend_totp_step(call.db, call.user_id, step)
    return WriteResult()


@operation("account.sign_out", None, changes_access=True)
def sign_out(call: Call, request: WriteRequest) -> WriteResult:
    """End the sign-in that is in use."""
    if call.rights.credential.kind != "session":
        raise Invalid("only a sign-in can sign out; revoke a token instead")
    access.revoke(call.db, call.rights.credential.credential_id, call.now_ms)
    return WriteResult()


@operation("link.issue", "project.read", Assurance.STRONG, changes_access=True)
def issue_link(call: Call, request: IssueLink) -> Link:
    """A one-time link that signs a user in, in place of their earlier ones."""
    from ql3.deployment import listening

    user_id = call.event.target = request.user_id or call.user_id
    if user_id != call.user_id:
        _check_may_invite(call, user_id)
    url = call.deployment.settings.public_url or next(
        (node.url for node in nodes.every(call.db) if node.url), None
    )
    if not url:
        raise Conflict(
            "no daemon has served a panel here; start one with `ql3 serve --listen 127.0.0.1:5700`"
        )
    token = logins.issue_link(call.db, call.keyring, user_id, call.now_ms, request.lifetime_ms)
    link = listening.link(url.rstrip("/"), token.text())
    return Link(
        status="created", user_id=user_id, url=link, expires_at_ms=call.now_ms + request.lifetime_ms
    )


def _check_may_invite(call: Call, user_id: str) -> None:
    """Whoever holds the link is that user, so it must give its maker no right that they lack."""
    call.rights.require("project.manage")
    theirs = {project.project_id for project, _ in access.projects_of(call.db, user_id, "", 2**31)}
    owned = {
        project.project_id
        for project, role in access.projects_of(call.db, call.user_id, "", 2**31)
        if role == "owner"
    }
    if not theirs:
        raise NotFound(
            f"{user_id} has no role; give one with `ql3 user add {user_id} --role viewer`"
        )
    if not (theirs <= owned or DEFAULT_PROJECT in owned):
        raise Forbidden(f"{user_id} also has a role in a Project that you do not own")
