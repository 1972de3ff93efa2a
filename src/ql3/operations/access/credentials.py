"""Credentials, tokens, and the peppers that their verifiers are keyed with."""

from typing import Annotated, Self

import msgspec
from msgspec import Meta

from ql3.model.access import user_names
from ql3.model.access.credentials import Assurance, Credential, CredentialKind
from ql3.model.access.roles import DEFAULT_PROJECT, Role
from ql3.model.errors import Conflict, Forbidden, NotFound
from ql3.model.fields import MAX_INTEGER, check_id
from ql3.model.units import SECOND, YEAR
from ql3.operations.access import endings, people
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    Request,
    SecretResult,
    WriteRequest,
    WriteResult,
    operation,
)
from ql3.store import access, credential_records, definitions
from ql3.store.keys import KeyRecord

MAX_PEPPERS = 8

Lifetime = Annotated[int, Meta(ge=SECOND, le=100 * YEAR)]


class AddToken(WriteRequest, kw_only=True):
    """A request to mint a token. A null lifetime never ends."""

    name: str
    role: Role
    manage: bool = False
    """Lets it change what runs, for as long as its minter may."""
    task_id: str | None = None
    """Limits it to starting this Task."""
    lifetime_ms: Lifetime | None = YEAR


class IssueCredential(WriteRequest, kw_only=True):
    """A request for a console credential, by default for the caller."""

    user_id: str | None = None
    lifetime_ms: Lifetime | None = None


class Issued(SecretResult, kw_only=True):
    """A new credential, and its token."""

    credential: Credential
    token: str | None
    """Shown once. A replay gives null."""

    def for_replay(self) -> Self:
        """Return the result without its secret."""
        return msgspec.structs.replace(self, token=None)


class ListCredentials(PageRequest, kw_only=True):
    """A request for the live credentials of some kinds."""

    kinds: list[CredentialKind] = msgspec.field(default_factory=lambda: ["token"])


class Named(WriteRequest, kw_only=True):
    """A request to change the thing with this name."""

    name: str


class DestroyPepper(Named, kw_only=True):
    """A request to erase a retired pepper."""

    force: bool = False


class PepperView(KeyRecord):
    """A pepper, and the number of live credentials that it verifies."""

    credentials: int


class Rotated(WriteResult, kw_only=True):
    """The key that has become the active one."""

    key_id: str


@operation("token.add", "project.read", Assurance.DELEGATED, changes_access=True)
def add_token(call: Call, request: AddToken) -> Issued:
    """Mint a token that acts for the caller in this Project, with at most the given role."""
    check_id("name", request.name)
    call.event.target = request.name
    people.check_within_callers_role(call, request.role)
    if request.manage:
        call.rights.require("task.update", Assurance.STRONG)
    if request.task_id is not None:
        definitions.task(call.db, call.project_id, request.task_id)  # The Task must exist.
    if caller_has_one_called(call, request.name):
        raise Conflict(
            "you have a token called {name}; revoke it, or choose another name", name=request.name
        )
    expires_at_ms = _expiry(call, request.lifetime_ms)
    minter = call.rights.credential
    if minter.kind == "token":
        # A token cannot outlive itself through another.
        expires_at_ms = min(expires_at_ms, minter.expires_at_ms)
    credential, token = credential_records.issue(
        call.db,
        call.keyring,
        kind="token",
        name=request.name,
        user_id=call.user_id,
        assurance=Assurance.DELEGATED if request.manage else Assurance.WEAK,
        project_id=call.project_id,
        role=request.role,
        task_id=request.task_id,
        created_at_ms=call.now_ms,
        expires_at_ms=expires_at_ms,
    )
    return Issued(status="created", credential=credential, token=token.text())


@operation("credential.issue", "deployment.manage", Assurance.STRONG, changes_access=True)
def issue_console(call: Call, request: IssueCredential) -> Issued:
    """Issue a console credential. It works only from a private file inside the deployment."""
    user_id = user_names.normalized(request.user_id or call.user_id)
    if not access.user(call.db, user_id):
        raise NotFound("there is no user {user}; add one with `ql3 user add`", user=user_id)
    credential, token = credential_records.issue(
        call.db,
        call.keyring,
        kind="console",
        name="console",
        user_id=user_id,
        assurance=Assurance.STRONG,
        created_at_ms=call.now_ms,
        expires_at_ms=_expiry(call, request.lifetime_ms),
    )
    endings.end_unbacked_invitations(call)  # A newcomer's account is in use from now on.
    return Issued(status="created", credential=credential, token=token.text())


@operation("credential.list", "project.read")
def list_credentials(call: Call, request: ListCredentials) -> Page[Credential]:
    """List the live credentials that the caller may revoke."""
    live = credential_records.credentials(
        call.db,
        request.kinds,
        call.now_ms,
        user_id=None,
        after=request.after,
        limit=request.limit + 1,
    )
    page = Page.cut(live, request.limit, key=lambda credential: credential.credential_id)
    page.items = [credential for credential in page.items if _may_manage(call, credential)]
    return page


@operation("credential.revoke", "project.read", changes_access=True)
def revoke(call: Call, request: Named) -> WriteResult:
    """Revoke a credential, token or sign-in, by its id or name."""
    in_use = call.rights.credential
    credential = _revocable_credential(call, request.name)
    if credential == in_use and in_use.kind == "console":
        raise Forbidden(
            "that is the credential in use; `ql3 credential renew` replaces it", reason="in_use"
        )
    if credential.assurance > in_use.assurance:
        call.rights.require("project.read", Assurance.DELEGATED)
    credential_records.revoke(call.db, credential.credential_id, call.now_ms)
    call.event.target = f"{credential.name} ({credential.credential_id})"
    return WriteResult()


@operation("pepper.list", "deployment.manage")
def list_peppers(call: Call, request: Request) -> list[PepperView]:
    """List the peppers, and how many live credentials each one verifies."""
    views = []
    for pepper in call.keyring.usable("pepper"):
        count = credential_records.count_under_pepper(call.db, pepper.key_id, call.now_ms)
        views.append(PepperView(**msgspec.structs.asdict(pepper), credentials=count))
    return views


@operation("pepper.rotate", "deployment.manage", Assurance.DELEGATED, changes_access=True)
def rotate_pepper(call: Call, request: WriteRequest) -> Rotated:
    """Make a pepper for new credentials. The old one verifies the others until it is destroyed."""
    if len(call.keyring.usable("pepper")) >= MAX_PEPPERS:
        raise Conflict(
            "there are {count} peppers; remove an old one with `ql3 pepper destroy`",
            count=MAX_PEPPERS,
        )
    key_id = call.keyring.rotate("pepper", call.now_ms)
    call.event.target = key_id
    return Rotated(key_id=key_id)


@operation("pepper.destroy", "deployment.manage", Assurance.DELEGATED, changes_access=True)
def destroy_pepper(call: Call, request: DestroyPepper) -> WriteResult:
    """Erase a retired pepper, which ends every credential that it verifies."""
    pepper_id = request.name
    if pepper_id not in call.keyring.retired("pepper"):
        raise NotFound("there is no retired pepper {name}; see `ql3 pepper list`", name=pepper_id)
    if pepper_id == call.rights.credential.pepper_id:
        raise Conflict("your own credential needs that pepper; run `ql3 credential renew` first")
    count = credential_records.count_under_pepper(call.db, pepper_id, call.now_ms)
    if count and not request.force:
        raise Conflict(
            "{count} live credentials need that pepper; replace them first, or add --force",
            count=count,
        )
    call.keyring.destroy(pepper_id)
    call.after_commit.append(call.keyring.erase_destroyed)
    return WriteResult()


def caller_has_one_called(call: Call, name: str) -> bool:
    """Return whether one of the caller's live credentials has this name or id."""
    namesakes = credential_records.credentials_called(call.db, name, call.now_ms)
    return any(credential.user_id == call.user_id for credential in namesakes)


def _expiry(call: Call, lifetime_ms: int | None) -> int:
    """Return when a new credential expires. Without a lifetime it never does."""
    return call.now_ms + lifetime_ms if lifetime_ms else MAX_INTEGER


def _revocable_credential(call: Call, name_or_id: str) -> Credential:
    """Return the one credential with this name or id that the caller may revoke."""
    candidates = [
        credential
        for credential in credential_records.credentials_called(call.db, name_or_id, call.now_ms)
        if credential == call.rights.credential or _may_manage(call, credential)
    ]
    if not candidates:
        raise NotFound(
            "you can revoke nothing called {name}; see `ql3 token list`", name=name_or_id
        )
    if len(candidates) > 1:
        ids = ", ".join(credential.credential_id for credential in candidates)
        raise Conflict("several are called that; name one of {ids}", ids=ids)
    return candidates[0]


def _may_manage(call: Call, credential: Credential) -> bool:
    """Return whether the caller may see and revoke a credential.

    Users manage their own, a Project's admins its tokens, and the deployment's owners all.
    """
    if credential.user_id == call.user_id and call.rights.credential.kind != "token":
        return True
    if credential.project_id == call.project_id and call.rights.allows("policy.manage"):
        return True
    return call.project_id == DEFAULT_PROJECT and call.rights.allows("deployment.manage")
