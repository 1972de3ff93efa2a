"""Apps: credentials for QingLong 2.x's Open API.

A client id and secret buy bearer tokens. Those are signed, so no row has to hold them.
"""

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
from ql3.operations.access import credentials, sign_in
from ql3.operations.operation import Call, SecretResult, WriteRequest, operation
from ql3.operations.service import AuthenticatedCaller, Service
from ql3.store import credential_records

_TOKEN_LIFETIME_MS = 30 * DAY
_CLIENT_ID = r"[A-Za-z0-9_-]{1,64}"
_BEARER_TOKEN = rf"(?P<client_id>{_CLIENT_ID})\.(?P<expiry>[0-9]{{1,12}})\.[0-9a-f]{{64}}"
_CLIENT_ID_SIZE = 6
_CLIENT_SECRET_SIZE = 12


class AddApp(WriteRequest, kw_only=True):
    """A request to make an app."""

    name: str
    scopes: Annotated[list[Scope], Meta(min_length=1)]
    variables: Annotated[list[str], Meta(max_length=64)] = []
    """Limits it to the Variables with these names or patterns."""


class AppAdded(SecretResult, kw_only=True):
    """A new app's client id and secret."""

    client_id: str
    client_secret: str | None
    """Shown once. A replay gives null."""

    def for_replay(self) -> Self:
        """Return the result without its secret."""
        return replace(self, client_secret=None)


@operation("app.add", "policy.manage", Assurance.DELEGATED, changes_access=True)
def add(call: Call, request: AddApp) -> AppAdded:
    """Make a client id and secret for the Open API. The app acts for the caller, in its scopes."""
    if credentials.caller_has_one_called(call, request.name):
        raise Conflict(
            "you have an app or token called {name}; revoke it, or choose another name",
            name=request.name,
        )
    if request.variables and _changes_what_runs(request.scopes):
        raise Invalid(
            "an app that changes what runs can reach every Variable; "
            "give a limited one only envs and system"
        )
    app = App(
        name=request.name,
        client_id=os.urandom(_CLIENT_ID_SIZE).hex(),
        client_secret=os.urandom(_CLIENT_SECRET_SIZE).hex(),
        scopes=request.scopes,
    )
    check(call, app)
    register(call, app, request.variables)
    return AppAdded(status="created", client_id=app.client_id, client_secret=app.client_secret)


def check(call: Call, app: App) -> None:
    """Refuse an app that is malformed, that the caller may not make, or whose id is taken."""
    check_id("name", app.name)
    if not re.fullmatch(_CLIENT_ID, app.client_id) or not app.client_secret:
        raise Invalid("its client id or secret is malformed")
    call.rights.require("policy.manage", Assurance.DELEGATED)
    if _changes_what_runs(app.scopes):
        call.rights.require_assurance(Assurance.STRONG)
    if credential_records.is_taken(call.db, app.client_id):
        raise Conflict("the client id {client} is in use, or was revoked", client=app.client_id)


def register(call: Call, app: App, variables: list[str]) -> None:
    """Store an app that has passed `check`. Any `variables` are the only ones that it reaches."""
    for pattern in variables:
        check_pattern(pattern)
    maker = call.rights.credential
    credential_records.issue(
        call.db,
        call.keyring,
        Token(credential_id=app.client_id, secret=app.client_secret.encode()),
        kind="app",
        name=app.name,
        user_id=call.user_id,
        assurance=Assurance.DELEGATED if _changes_what_runs(app.scopes) else Assurance.WEAK,
        project_id=call.project_id,
        role="admin",
        scopes=" ".join(dict.fromkeys(app.scopes)),
        variables=" ".join(variables) or None,
        created_at_ms=call.now_ms,
        # A token cannot outlive itself through an app.
        expires_at_ms=maker.expires_at_ms if maker.kind == "token" else MAX_INTEGER,
    )


def token_for(
    service: Service, client_id: str, client_secret: str, address: str
) -> tuple[str, int]:
    """Return a bearer token, and the second at which it expires. No token displaces another."""
    try:
        if not re.fullmatch(_CLIENT_ID, client_id):
            raise Unauthenticated("the client id is malformed")
        presented = Token(credential_id=client_id, secret=client_secret.encode(errors="replace"))
        credential = service.authenticate(presented, ("app",))
    except Unauthenticated:
        sign_in.reject(service, operation="open.token", address=address)
        raise
    expiry = (service.db.now_ms() + _TOKEN_LIFETIME_MS) // SECOND
    return _signed_token(service, credential, expiry), expiry


def bearer(service: Service, token: str, address: str) -> tuple[AuthenticatedCaller, Credential]:
    """Authenticate the app that presents a bearer token."""
    credential = _credential_of(service, token)
    if credential is None:
        sign_in.reject(service, operation="open", address=address)
        raise Unauthenticated("Token 已失效")  # These are QingLong's words for an expired token.
    caller = AuthenticatedCaller(credential_id=credential.credential_id, secret=token.encode())
    return caller, credential


def _credential_of(service: Service, token: str) -> Credential | None:
    """Return the live credential for which this token was signed, unless the token has expired."""
    match = re.fullmatch(_BEARER_TOKEN, token)
    if not match:
        return None
    now_ms = service.db.now_ms()
    expiry = int(match["expiry"])
    live = credential_records.live_credential(service.db, match["client_id"], now_ms, lock=False)
    if live is None or expiry * SECOND <= now_ms:
        return None
    expected = _signed_token(service, live.credential, expiry)
    return live.credential if hmac.compare_digest(expected, token) else None


def _signed_token(service: Service, credential: Credential, expiry: int) -> str:
    """Return the bearer token of an app that expires at this second."""
    payload = f"{credential.credential_id}.{expiry}"
    pepper = service.keyring.material(credential.pepper_id)
    signature = hmac.new(pepper, f"ql3 app token {payload}".encode(), "sha256").hexdigest()
    return f"{payload}.{signature}"


def _changes_what_runs(scopes: list[Scope]) -> bool:
    return not MANAGING_SCOPES.isdisjoint(scopes)
