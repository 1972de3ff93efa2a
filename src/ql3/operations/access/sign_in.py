"""Signing in: by a one-time link, or by password and second factor."""

import hmac
from functools import cache

from ql3.model.access import user_names
from ql3.model.access.credentials import Assurance, CredentialKind
from ql3.model.access.tokens import Token
from ql3.model.errors import LockedOut, Unauthenticated
from ql3.model.units import DAY, MINUTE
from ql3.operations.service import Service
from ql3.store import access, audit, credential_records, logins, schema
from ql3.store.database import Database
from ql3.store.logins import Login

SESSION_MS = 14 * DAY
WINDOW_MS = 15 * MINUTE
"""How long failed tries are counted."""

# One address cannot lock a user out for everyone, and many addresses still get few guesses.
_MAX_TRIES_OF_PAIR = 5
_MAX_TRIES_OF_ADDRESS = 20
_MAX_TRIES_OF_USER = 50

_TOTP_STEP_MS = 30_000
_ARGON2_PASSES = 3
_ARGON2_MEMORY = 19 * 1024 * 1024


def holder(service: Service, token: str, kind: CredentialKind) -> str | None:
    """Return whose session or link a token is, if it still works. This uses nothing up."""
    try:
        return service.authenticate(Token.parse(token), (kind,)).user_id
    except Unauthenticated:
        return None


def by_link(service: Service, link: str, address: str, device: str) -> Token:
    """Use up a one-time link, and return the token of a strong session."""
    db = service.db
    try:
        credential = service.authenticate(Token.parse(link), ("link",))
        with db.transaction():
            db.lock("access")  # Whatever ends the user's sessions must see this one.
            # Of two requests with one link, only the first revokes it.
            if credential_records.revoke(db, credential.credential_id, db.now_ms()):
                schema.set_fact(db, "link_used", 1)
                return _open_session(
                    service,
                    credential.user_id,
                    Assurance.STRONG,
                    method="link",
                    name=f"{device}, {address}",
                )
    except Unauthenticated:
        pass  # Every bad link gets the same answer.
    reject(service, operation="sign_in", address=address)
    raise Unauthenticated("this link has expired or was used already; `ql3 login` makes another")


def by_password(
    service: Service, user_id: str, password: str, code: str, address: str, device: str
) -> Token:
    """Check a password and any second factor, and return the token of a session.

    Without a second factor on record the session is weak: it cannot change what runs.
    """
    db = service.db
    user_id = user_names.normalized(user_id)  # Each spelling must count toward one lock-out.
    user_digest = _digest_of_name(service, user_id)
    pair = f"pair {address} {user_digest}"
    limits = {
        pair: _MAX_TRIES_OF_PAIR,
        f"address {address}": _MAX_TRIES_OF_ADDRESS,
        f"user {user_digest}": _MAX_TRIES_OF_USER,
    }
    # The try is counted before it is judged, so that guesses in parallel gain nothing.
    _count_try(db, limits)

    login = logins.find(db, service.keyring, user_id)
    password_fits = _password_fits(login.password_hash, password)
    with db.transaction():
        # While the password was being hashed, it may have been replaced, or its user removed.
        db.lock("access")
        user = access.user(db, user_id)
        is_proven = password_fits and logins.find(db, service.keyring, user_id) == login
        if is_proven and user and user.enabled and _spend_code(db, user_id, login, code):
            logins.take_back_try(db, list(limits))
            logins.forget_tries(db, pair)
            return _open_session(
                service,
                user_id,
                Assurance.STRONG if login.totp_secret else Assurance.WEAK,
                method="password_and_totp" if login.totp_secret else "password",
                name=f"{device}, {address}",
            )
        known_name = user_id if user else "?"
        _audit_rejection(db, operation="sign_in", target=f"{known_name} from {address}")
    raise Unauthenticated("the name, password or code is wrong")


def reject(service: Service, operation: str, address: str) -> None:
    """Audit a bad token or link. Past its limit an address causes no more writes."""
    _count_try(service.db, {f"tokens {address}": _MAX_TRIES_OF_ADDRESS})
    with service.db.transaction():
        _audit_rejection(service.db, operation=operation, target=f"from {address}")


def hash_password(password: str) -> str:
    """Return the salted hash that is stored for a password."""
    from nacl.pwhash import argon2id

    hashed = argon2id.str(password.encode(), opslimit=_ARGON2_PASSES, memlimit=_ARGON2_MEMORY)
    return hashed.decode()


def totp_step(secret: str, code: str, now_ms: int) -> int | None:
    """Return the time step that a code belongs to, if it is the present one or a neighbour."""
    from pyotp import HOTP

    digits = "".join(code.split()).encode()
    present = now_ms // _TOTP_STEP_MS
    for step in (present, present - 1, present + 1):
        if hmac.compare_digest(HOTP(secret).at(step).encode(), digits):
            return step
    return None


def _password_fits(password_hash: str | None, password: str) -> bool:
    """Return whether a password has this hash. It takes as long if there is no hash."""
    from nacl.exceptions import InvalidkeyError
    from nacl.pwhash import argon2id

    try:
        argon2id.verify((password_hash or _stand_in_hash()).encode(), password.encode())
    except InvalidkeyError:
        return False
    return bool(password_hash)


@cache
def _stand_in_hash() -> str:
    """Return a hash to check against, so that an unknown user takes as long as a known one."""
    return hash_password("")


def _spend_code(db: Database, user_id: str, login: Login, code: str) -> bool:
    """Use up a code, and return whether it was good. A user with no second factor needs none."""
    if not login.totp_secret:
        return True
    step = totp_step(secret=login.totp_secret, code=code, now_ms=db.now_ms())
    return step is not None and logins.spend_totp_step(db, user_id, step)


def _digest_of_name(service: Service, user_id: str) -> str:
    """Return what is stored for a typed name, which may be a password in the wrong field."""
    pepper = service.keyring.material(service.keyring.active("pepper"))
    return hmac.new(pepper, user_id.encode(), "sha256").hexdigest()


def _count_try(db: Database, limits: dict[str, int]) -> None:
    """Count a try against each subject, and raise `LockedOut` if one is past its limit."""
    now_ms = db.now_ms()
    # Looking first spares the write for a caller who is locked out already.
    allowed = all(
        logins.tries(db, subject, now_ms=now_ms, window_ms=WINDOW_MS) < limit
        for subject, limit in limits.items()
    )
    if allowed:
        with db.transaction():
            db.lock("lockouts")
            for subject, limit in limits.items():
                if logins.count_try(db, subject, now_ms=now_ms, window_ms=WINDOW_MS) > limit:
                    allowed = False
                    break
    if not allowed:
        raise LockedOut("too many failed tries; wait 15 minutes, or use a link from `ql3 login`")


def _audit_rejection(db: Database, *, operation: str, target: str) -> None:
    audit.record(db, operation, user_id=None, reason="credential_rejected", target=target)


def _open_session(
    service: Service, user_id: str, assurance: Assurance, *, method: str, name: str
) -> Token:
    """Audit a sign-in, and return the token of its session."""
    db = service.db
    now_ms = db.now_ms()
    logins.forget_old_sessions(db, now_ms)
    audit.record(db, "sign_in", user_id=user_id, reason=method, target=name)
    _, token = credential_records.issue(
        db,
        service.keyring,
        kind="session",
        name=name,
        user_id=user_id,
        assurance=assurance,
        created_at_ms=now_ms,
        expires_at_ms=now_ms + SESSION_MS,
    )
    return token
