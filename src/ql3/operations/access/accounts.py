"""The caller's own account, and links that sign someone in."""

from typing import Annotated, Self

import msgspec
from msgspec import Meta

from ql3.model.access import user_names
from ql3.model.access.credentials import Assurance, Credential
from ql3.model.access.roles import DEFAULT_PROJECT, LEAST_ROLE, Role
from ql3.model.errors import Conflict, Forbidden, Invalid, NotFound
from ql3.model.fields import END, Record
from ql3.model.units import DAY, HOUR, MINUTE
from ql3.operations.access import endings, sign_in
from ql3.operations.access.endings import AccessResult
from ql3.operations.operation import (
    Call,
    Request,
    SecretResult,
    WriteRequest,
    WriteResult,
    operation,
)
from ql3.store import access, credential_records, logins, nodes
from ql3.store.logins import Login

SHORTEST_PASSWORD = 8

_FRESH_MS = 15 * MINUTE
"""How long a sign-in counts as proof that its user is at the device."""
_FRESH_DURING_SET_UP_MS = DAY
"""Without both a password and a second factor, signing in again takes a new link."""


class Account(Record):
    """Who the caller is, and what they may do."""

    user_id: str
    role: Role | None
    permissions: list[str]
    credential: Credential
    has_password: bool
    has_totp: bool
    is_fresh: bool = True
    """Whether the sign-in is recent enough to set a password or a second factor."""


class SetPassword(WriteRequest, kw_only=True):
    """A request to set the caller's password."""

    password: Annotated[str, Meta(max_length=1024)]


class SetTotp(WriteRequest, kw_only=True):
    """A request to set the caller's second factor."""

    secret: Annotated[str, Meta(pattern=f"^[A-Z2-7]{{32}}{END}")]
    code: str
    """Shows that an authenticator holds the secret."""


class IssueLink(WriteRequest, kw_only=True):
    """A request for a one-time link, by default for the caller."""

    user_id: str | None = None
    lifetime_ms: Annotated[int, Meta(ge=MINUTE, le=7 * DAY)] = HOUR


class Link(SecretResult, kw_only=True):
    """A one-time link. A replay gives null for its URL."""

    user_id: str
    url: str | None
    expires_at_ms: int

    def for_replay(self) -> Self:
        """Return the result without its secret."""
        return msgspec.structs.replace(self, url=None)


@operation("account.show", None)
def show(call: Call, request: Request) -> Account:
    """Show who the caller is, and what they may do in the Project."""
    login = logins.find(call.db, call.keyring, call.user_id)
    return Account(
        user_id=call.user_id,
        role=call.rights.role,
        permissions=_permissions(call),
        credential=call.rights.credential,
        has_password=bool(login.password_hash),
        has_totp=bool(login.totp_secret),
        is_fresh=_is_fresh(call, login),
    )


def _is_fresh(call: Call, login: Login) -> bool:
    """Return whether the caller has just proved who they are, as the console does at each call."""
    credential = call.rights.credential
    if credential.kind != "session":
        return True
    is_set_up = login.password_hash and login.totp_secret
    limit_ms = _FRESH_MS if is_set_up else _FRESH_DURING_SET_UP_MS
    return abs(call.now_ms - credential.created_at_ms) <= limit_ms


def _proven_login(call: Call) -> Login:
    """Return the caller's login. Refuse an old sign-in, whose device may be in other hands."""
    login = logins.find(call.db, call.keyring, call.user_id)
    if not _is_fresh(call, login):
        raise Forbidden(
            "this needs a recent sign-in; sign in again, with your second factor or by a new link",
            code="FRESH_SIGN_IN_REQUIRED",
            reason="fresh_sign_in_required",
        )
    return login


def _permissions(call: Call) -> list[str]:
    """Return the caller's permissions. The deployment is managed from the default Project."""
    default_rights = access.rights(call.db, call.rights.credential, DEFAULT_PROJECT)
    permissions = []
    for permission in LEAST_ROLE:
        rights = default_rights if permission == "deployment.manage" else call.rights
        if rights.allows(permission):
            permissions.append(permission)
    return permissions


@operation("account.password", None, Assurance.STRONG, changes_access=True)
def set_password(call: Call, request: SetPassword) -> AccessResult:
    """Set the caller's password, which ends their other sign-ins and their unused links."""
    login = _proven_login(call)
    if len(request.password) < SHORTEST_PASSWORD:
        raise Invalid("a password needs at least {least} characters", least=SHORTEST_PASSWORD)
    login = login._replace(password_hash=sign_in.hash_password(request.password))
    logins.save(call.db, call.keyring, call.user_id, login)
    return endings.of_new_login(call)


@operation("account.totp", None, Assurance.STRONG, changes_access=True)
def set_totp(call: Call, request: SetTotp) -> AccessResult:
    """Set the caller's second factor, which ends their other sign-ins and their unused links."""
    login = _proven_login(call)
    step = sign_in.totp_step(secret=request.secret, code=request.code, now_ms=call.now_ms)
    if step is None:
        raise Invalid("that code does not fit; check the clocks of your device and of this machine")
    logins.save(call.db, call.keyring, call.user_id, login._replace(totp_secret=request.secret))
    logins.spend_totp_step(call.db, call.user_id, step)
    return endings.of_new_login(call)


@operation("account.sign_out", None, changes_access=True)
def sign_out(call: Call, request: WriteRequest) -> WriteResult:
    """End the sign-in that is in use."""
    if call.rights.credential.kind != "session":
        raise Invalid("only a sign-in can sign out; revoke a token instead")
    credential_records.revoke(call.db, call.rights.credential.credential_id, call.now_ms)
    return WriteResult()


@operation("link.issue", "project.read", Assurance.STRONG, changes_access=True)
def issue_link(call: Call, request: IssueLink) -> Link:
    """Make a one-time link that signs a user in, in place of their earlier ones."""
    from ql3.deployment import listening

    user_id = user_names.normalized(request.user_id or call.user_id)
    call.event.target = user_id
    if user_id == call.user_id:
        _proven_login(call)  # The link would turn an old sign-in into a fresh one.
    else:
        _check_may_invite(call, user_id)
    panel_url = _panel_url(call)
    token = logins.issue_link(
        call.db,
        call.keyring,
        user_id,
        now_ms=call.now_ms,
        lifetime_ms=request.lifetime_ms,
        issued_by=call.user_id,
    )
    return Link(
        status="created",
        user_id=user_id,
        url=listening.link(panel_url.rstrip("/"), token.text()),
        expires_at_ms=call.now_ms + request.lifetime_ms,
    )


def _panel_url(call: Call) -> str:
    """Return the setting `public_url`, or else the address at which a node has served the panel."""
    if call.deployment.settings.public_url:
        return call.deployment.settings.public_url
    for node in nodes.every(call.db):
        if node.url:
            return node.url
    raise Conflict(
        "no daemon has served a panel here; start one with `ql3 serve --listen 127.0.0.1:5700`"
    )


def _check_may_invite(call: Call, user_id: str) -> None:
    """Refuse a link that would give its maker a right or someone's account, or would not work."""
    call.rights.require("policy.manage")
    user = access.user(call.db, user_id)
    if user is None or not access.projects_of(call.db, user_id):
        raise NotFound(
            "{user} has no role; give one with `ql3 user add {user} --role viewer`", user=user_id
        )
    if not endings.may_invite(call.db, inviter_id=call.user_id, user_id=user_id):
        if call.rights.allows("project.manage"):
            raise Forbidden("{user} also has a role in a Project that you do not own", user=user_id)
        raise Forbidden(
            "only an owner can make a link for {user}; an admin's is for someone whom they added, "
            "who has never signed in and has no role beyond theirs",
            user=user_id,
        )
    if not user.enabled:
        raise Conflict(
            "{user} is disabled, so a link would not work; run `ql3 user enable {user}` first",
            user=user_id,
        )
