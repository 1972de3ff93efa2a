"""Credentials, tokens, and the peppers that their verifiers are keyed with."""

from typing import Annotated, Self

import msgspec
from msgspec import Meta

from ql3.model.access.credentials import Assurance, Credential, CredentialKind
from ql3.model.access.roles import DEFAULT_PROJECT, Role
from ql3.model.errors import Conflict, Forbidden, NotFound
from ql3.model.fields import MAX_INTEGER, check_id
from ql3.model.units import SECOND, YEAR
from ql3.operations.access import people
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    Request,
    WriteRequest,
    WriteResult,
    operation,
)
from ql3.store import access, definitions
from ql3.store.keys import KeyRecord

MAX_PEPPERS = 8

Lifetime = Annotated[int, Meta(ge=SECOND, le=100 * YEAR)]


class AddToken(WriteRequest, kw_only=True):
    name: str
    role: Role
    manage: bool = False
    """Lets it change what runs, for as long as its minter may."""
    task_id: str | None = None
    """Limits it to starting this Task."""
    lifetime_ms: Lifetime | None = YEAR


class IssueCredential(WriteRequest, kw_only=True):
    user_id: str | None = None
    lifetime_ms: Lifetime | None = None


class Issued(WriteResult, kw_only=True):
    credential: Credential
    token: str | None
    """Shown once. A replay gives null."""

    def for_replay(self) -> Self:
        return msgspec.structs.replace(self, token=None)


class ListCredentials(PageRequest, kw_only=True):
    kinds: list[CredentialKind] = msgspec.field(default_factory=lambda: ["token"])


class Named(WriteRequest, kw_only=True):
    name: str


class DestroyPepper(Named, kw_only=True):
    force: bool = False


class PepperView(KeyRecord):
    credentials: int


class Rotated(WriteResult, kw_only=True):
    key_id: str


def issue(call: Call, lifetime_ms: int | None, **fields: object) -> Issued:
    expires_at_ms = call.now_ms + lifetime_ms if lifetime_ms else MAX_INTEGER
    credential, token = access.issue(
        call.db, call.keyring, created_at_ms=call.now_ms, expires_at_ms=expires_at_ms, **fields
    )
    return Issued(status="created", credential=credential, token=token.text())


@operation("token.add", "project.read", Assurance.DELEGATED, changes_access=True)
def add_token(call: Call, request: AddToken) -> Issued:
    """Mint a token that acts for the caller in this Project, with at most the given role."""
    check_id("name", request.name)
    call.event.target = request.name
    people.check_within_own_role(call, request.role)
    if request.manage:
        call.rights.require("task.update", Assurance.STRONG)
    if request.task_id is not None:
        definitions.task(call.db, *call.key(request.task_id))
    if any(
        each.user_id == call.user_id
        for each in access.credentials_called(call.db, request.name, call.now_ms)
    ):
        raise Conflict(f"you have a token called {request.name}; revoke it, or choose another name")
    lifetime_ms = request.lifetime_ms
    if (
        own := call.rights.credential
    ).kind == "token":  # A token cannot outlive itself through another.
        lifetime_ms = min(lifetime_ms or MAX_INTEGER, own.expires_at_ms - call.now_ms)
    return issue(
        call,
        lifetime_ms,
        kind="token",
        name=request.name,
        user_id=call.user_id,
        assurance=int(Assurance.DELEGATED if request.manage else Assurance.WEAK),
        project_id=call.project_id,
        role=request.role,
        task_id=request.task_id,
    )


@operation("credential.issue", "deployment.manage", Assurance.STRONG, changes_access=True)
def issue_console(call: Call, request: IssueCredential) -> Issued:
    """Issue a console credential. It works only from a private file inside the deployment."""
    user_id = request.user_id or call.user_id
    if not access.user(call.db, user_id):
        raise NotFound(f"there is no user {user_id}; add one with `ql3 user add`")
    return issue(
        call,
        request.lifetime_ms,
        kind="console",
        name="console",
        user_id=user_id,
        assurance=int(Assurance.STRONG),
    )


def _may_manage(call: Call, credential: Credential) -> bool:
    """Everyone manages their own. A Project's tokens are its admins' too, and all are the deployment's owners'."""
    if credential.user_id == call.user_id and call.rights.credential.kind != "token":
        return True
    if credential.project_id == call.project_id and call.rights.allows("policy.manage"):
        return True
    return call.project_id == DEFAULT_PROJECT and call.rights.allows("deployment.manage")


@operation("credential.list", "project.read")
def list_credentials(call: Call, request: ListCredentials) -> Page[Credential]:
    """The live credentials that the caller may revoke."""
    found = access.credentials(
        call.db, request.kinds, call.now_ms, None, request.after, request.limit + 1
    )
    page = Page.cut(found, request.limit, lambda each: each.credential_id)
    return Page([each for each in page.items if _may_manage(call, each)], page.next)


@operation("credential.revoke", "project.read", changes_access=True)
def revoke(call: Call, request: Named) -> WriteResult:
    """Revoke a credential, token or sign-in, by its id or name."""
    own = call.rights.credential
    named = access.credentials_called(call.db, request.name, call.now_ms)
    found = [each for each in named if each == own or _may_manage(call, each)]
    if not found:
        raise NotFound(f"you can revoke nothing called {request.name}; see `ql3 token list`")
    if len(found) > 1:
        raise Conflict(
            f"several are called that; name one of {', '.join(each.credential_id for each in found)}"
        )
    if found[0] == own and own.kind == "console":
        raise Forbidden(
            "that is the credential in use; `ql3 credential renew` replaces it", reason="in_use"
        )
    if found[0] != own and found[0].assurance > own.assurance:
        call.rights.require("project.read", Assurance.DELEGATED)
    access.revoke(call.db, found[0].credential_id, call.now_ms)
    call.event.target = f"{found[0].name} ({found[0].credential_id})"
    return WriteResult()


@operation("pepper.list", "deployment.manage")
def list_peppers(call: Call, request: Request) -> list[PepperView]:
    """The peppers, and how many live credentials each one verifies."""
    return [
        PepperView(
            *msgspec.structs.astuple(key),
            access.count_under_pepper(call.db, key.key_id, call.now_ms),
        )  # type: ignore[call-arg]
        for key in call.keyring.usable("pepper")
    ]


@operation("pepper.rotate", "deployment.manage", Assurance.DELEGATED, changes_access=True)
def rotate_pepper(call: Call, request: WriteRequest) -> Rotated:
    """Make a new pepper for new credentials. The old one goes on verifying its own until it is destroyed."""
    if len(call.keyring.usable("pepper")) >= MAX_PEPPERS:
        raise Conflict(
            f"there are {MAX_PEPPERS} peppers; remove an old one with `ql3 pepper destroy`"
        )
    call.event.target = key_id = call.keyring.rotate("pepper", call.now_ms)
    return Rotated(key_id=key_id)


@operation("pepper.destroy", "deployment.manage", Assurance.DELEGATED, changes_access=True)
def destroy_pepper(call: Call, request: DestroyPepper) -> WriteResult:
    """Erase a retired pepper, which ends every credential that it verifies."""
    if request.name not in [key.key_id for key in call.keyring.usable("pepper")[1:]]:
        raise NotFound(f"there is no retired pepper {request.name}; see `ql3 pepper list`")
    if request.name == call.rights.credential.pepper_id:
        raise Conflict("your own credential needs that pepper; run `ql3 credential renew` first")
    if (
        count := access.count_under_pepper(call.db, request.name, call.now_ms)
    ) and not request.force:
        raise Conflict(
            f"{count} live credentials need that pepper; replace them first, or add --force"
        )
    call.keyring.destroy(request.name)
    call.after_commit.append(call.keyring.erase_destroyed)
    return WriteResult()
