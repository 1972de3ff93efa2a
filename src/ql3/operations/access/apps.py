"""Apps: credentials for QingLong 2.x's Open API. A client id and secret buy tokens, which no row has to hold."""

import hmac
import os
import re
from typing import Annotated, Self

from msgspec import Meta
from msgspec.structs import replace

from ql3.model.access.credentials import MANAGING_SCOPES, App, Assurance, Credential, Scope
from ql3.model.access.tokens import Token
from ql3.model.errors import Conflict, Invalid, Unauthenticated
from ql3.model.fields import MAX_INTEGER, check_id
from ql3.model.units import DAY, SECOND
from ql3.model.variables import check_pattern
from ql3.operations.access import sign_in
from ql3.operations.operation import Call, WriteRequest, WriteResult, operation
from ql3.operations.service import AuthenticatedCaller, Service
from ql3.store import access

_TOKEN_LIFETIME_MS = 30 * DAY
_CLIENT_ID = r"[A-Za-z0-9_-]{1,64}"


class AddApp(WriteRequest, kw_only=True):
    name: str
    scopes: Annotated[list[Scope], Meta(min_length=1)]
    variables: Annotated[list[str], Meta(max_length=64)] = []
    """Limits it to the Variables with these names or patterns."""


class AppAdded(WriteResult, kw_only=True):
    client_id: str
    client_secret: str | None
    """Shown once. A replay gives null."""

    def for_replay(self) -> Self:
        return replace(self, client_secret=None)


@operation("app.add", "policy.manage", Assurance.DELEGATED, changes_access=True)
def add(call: Call, request: AddApp) -> AppAdded:
    """Make a client id and secret for the Open API. The app acts for the caller, within its scopes."""
    if any(
        each.user_id == call.user_id
        for each in access.credentials_called(call.db, request.name, call.now_ms)
    ):
        raise Conflict(
            f"you have an app or token called {request.name}; revoke it, or choose another name"
        )
    if request.variables and MANAGING_SCOPES.intersection(request.scopes):
        raise Invalid(
            "an app that changes what runs can reach every Variable; give a limited one only envs and system"
        )
    app = App(request.name, os.urandom(6).hex(), os.urandom(12).hex(), request.scopes)
    check(call, app)
    register(call, app, request.variables)
    return AppAdded(status="created", client_id=app.client_id, client_secret=app.client_secret)


def check(call: Call, app: App) -> None:
    check_id("name", app.name)
    if not re.fullmatch(_CLIENT_ID, app.client_id) or not app.client_secret:
        raise Invalid("its client id or secret is malformed")
    call.rights.require("policy.manage", Assurance.DELEGATED)
    if MANAGING_SCOPES.intersection(app.scopes):
        call.rights.require_assurance(Assurance.STRONG)
    if access.is_taken(call.db, app.client_id):
        raise Conflict(f"the client id {app.client_id} is in use, or was revoked")


def register(call: Call, app: App, variables: list[str]) -> None:
    for pattern in variables:
        check_pattern(pattern)
    own = call.rights.credential
    access.issue(
        call.db,
        call.keyring,
        Token(app.client_id, app.client_secret.encode()),
        kind="app",
        name=app.name,
        user_id=call.user_id,
        assurance=int(
            Assurance.DELEGATED if MANAGING_SCOPES.intersection(app.scopes) else Assurance.WEAK
        ),
        project_id=call.project_id,
        role="admin",
        scopes=" ".join(dict.fromkeys(app.scopes)),
        variables=" ".join(variables) or None,
        created_at_ms=call.now_ms,
        # A token cannot outlive itself through an app.
        expires_at_ms=own.expires_at_ms if own.kind == "token" else MAX_INTEGER,
    )


def token_for(
    service: Service, client_id: str, client_secret: str, address: str
) -> tuple[str, int]:
    """A bearer token, and the second at which it ends. No token displaces another."""
    try:
        if not re.fullmatch(_CLIENT_ID, client_id):
            raise Unauthenticated("the client id is malformed")
        credential = service.authenticate(
            Token(client_id, client_secret.encode(errors="replace")), ("app",)
        )
    except Unauthenticated:
        sign_in.reject(service, "open.token", address)
        raise
    ends = (service.db.now_ms() + _TOKEN_LIFETIME_MS) // SECOND
    return _signed(service, credential, ends), ends


def bearer(service: Service, token: str, address: str) -> tuple[AuthenticatedCaller, Credential]:
    now_ms, parts = (
        service.db.now_ms(),
        re.fullmatch(rf"({_CLIENT_ID})\.([0-9]{{1,12}})\.[0-9a-f]{{64}}", token),
    )
    if parts and (found := access.live_credential(service.db, parts[1], now_ms, lock=False)):
        credential, ends = found[0], int(parts[2])
        if ends * SECOND > now_ms and hmac.compare_digest(
            _signed(service, credential, ends), token
        ):
            return AuthenticatedCaller(credential.credential_id, token.encode()), credential
    sign_in.reject(service, "open", address)
    raise Unauthenticated("Token 已失效")


def _signed(service: Service, credential: Credential, ends: int) -> str:
    claim, pepper = (
        f"{credential.credential_id}.{ends}",
        service.keyring.material(credential.pepper_id),
    )
    return f"{claim}.{hmac.new(pepper, f'ql3 app token {claim}'.encode(), 'sha256').hexdigest()}"
