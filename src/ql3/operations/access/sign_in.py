"""Getting a credential without having one: by a one-time link, or by password and second factor."""

import hmac
from functools import cache

from ql3.model.access.credentials import Assurance
from ql3.model.access.tokens import Token
from ql3.model.errors import LockedOut, Unauthenticated
from ql3.model.units import DAY, MINUTE
from ql3.operations.service import Service
from ql3.store import access, audit, logins, schema

SESSION_MS = 14 * DAY
WINDOW_MS = 15 * MINUTE
# One address cannot lock a user out for everyone, and many addresses still get few guesses.
_TRIES_OF_PAIR, _TRIES_OF_ADDRESS, _TRIES_OF_USER = 5, 20, 50
_TOTP_STEP_MS = 30_000


def hash_password(password: str) -> str:
    from nacl.pwhash import argon2id

    return argon2id.str(password.encode(), opslimit=3, memlimit=19 << 20).decode()


def _password_fits(password_hash: str | None, password: str) -> bool:
    from nacl.exceptions import InvalidkeyError
    from nacl.pwhash import argon2id

    try:
        return argon2id.verify(
            (password_hash or _stand_in_hash()).encode(), password.encode()
        ) and bool(password_hash)
    except InvalidkeyError:
        return False


@cache
def _stand_in_hash() -> str:
    """Checking against it makes an unknown user take as long as a known one."""
    return hash_password("")


def totp_step(secret: str, code: str, now_ms: int) -> int | None:
    """The time step that a code belongs to: the present one or a neighbour."""
    from pyotp import HOTP

    typed, now = "".join(code.split()).encode(), now_ms // _TOTP_STEP_MS
    return next(
        (
            step
            for step in (now, now - 1, now + 1)
            if hmac.compare_digest(HOTP(secret).at(step).encode(), typed)
        ),
        None,
    )


def by_link(service: Service, link: str, address: str, device: str) -> Token:
    db = service.db
    try:
        credential = service.authenticate(Token.parse(link), ("link",))
        with db.transaction():
            if not access.revoke(db, credential.credential_id, db.now_ms()):
                raise Unauthenticated("used meanwhile")
            schema.set_fact(db, "link_used", 1)
            return _open_session(
                service, credential.user_id, Assurance.STRONG, "link", f"{device}, {address}"
            )
    except Unauthenticated:
        reject(service, "sign_in", address)
        raise Unauthenticated(
            "this link has expired or was used already; `ql3 login` makes another"
        ) from None


def by_password(
    service: Service, user_id: str, password: str, code: str, address: str, device: str
) -> Token:
    """Without a second factor on record the session is weak: it cannot change what runs."""
    db = service.db
    # An unknown name may be a password typed into the wrong field, so it is never stored as typed.
    name = hmac.new(
        service.keyring.material(service.keyring.active("pepper")), user_id.encode(), "sha256"
    ).hexdigest()
    pair = f"pair {address} {name}"
    limits = {
        pair: _TRIES_OF_PAIR,
        f"address {address}": _TRIES_OF_ADDRESS,
        f"user {name}": _TRIES_OF_USER,
    }
    # The try is counted before it is judged, so that guesses in parallel gain nothing.
    _count(service, limits)
    login, user = logins.find(db, service.keyring, user_id), access.user(db, user_id)
    fits = _password_fits(login.password_hash, password) and user is not None and user.enabled
    with db.transaction():
        if fits and login.totp_secret:
            step = totp_step(login.totp_secret, code, db.now_ms())
            fits = step is not None and logins.spend_totp_step(db, user_id, step)
        if fits:
            logins.take_back_try(db, list(limits))
            logins.forget_tries(db, pair)
            assurance, means = (
                (Assurance.STRONG, "password_and_totp")
                if login.totp_secret
                else (Assurance.WEAK, "password")
            )
            return _open_session(service, user_id, assurance, means, f"{device}, {address}")
        audit.record(
            db, "sign_in", None, "credential_rejected", f"{user_id if user else '?'} from {address}"
        )
    raise Unauthenticated("the name, password or code is wrong")


def reject(service: Service, operation: str, address: str) -> None:
    """Audit a bad token or link. Past its limit an address causes no more writes."""
    _count(service, {f"tokens {address}": _TRIES_OF_ADDRESS})
    with service.db.transaction():
        audit.record(service.db, operation, None, "credential_rejected", f"from {address}")


def _count(service: Service, limits: dict[str, int]) -> None:
    db, now_ms = service.db, service.db.now_ms()
    if all(logins.tries(db, subject, now_ms, WINDOW_MS) < most for subject, most in limits.items()):
        with db.transaction():
            db.lock("lockouts")
            if all(
                logins.count_try(db, subject, now_ms, WINDOW_MS) <= most
                for subject, most in limits.items()
            ):
                return
    raise LockedOut("too many failed tries; wait 15 minutes, or use a link from `ql3 login`")


def _open_session(
    service: Service, user_id: str, assurance: Assurance, means: str, name: str
) -> Token:
    db, now_ms = service.db, service.db.now_ms()
    logins.forget_old_sessions(db, now_ms)
    audit.record(db, "sign_in", user_id, means, name)
    times = {"created_at_ms": now_ms, "expires_at_ms": now_ms + SESSION_MS}
    return access.issue(
        db,
        service.keyring,
        kind="session",
        name=name,
        user_id=user_id,
        assurance=int(assurance),
        **times,
    )[1]
