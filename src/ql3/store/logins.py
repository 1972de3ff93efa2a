"""What signing in needs: passwords, TOTP secrets, one-time links and lock-outs."""

from typing import NamedTuple

from ql3.model.access.credentials import Assurance, Credential
from ql3.model.access.tokens import Token
from ql3.model.messages import Message
from ql3.model.units import DAY
from ql3.store import credential_records
from ql3.store.database import Database, columns, from_row
from ql3.store.keys import Ciphertext, Keyring

_KEEP_EXPIRED_SESSIONS_MS = 90 * DAY
_TOTP_STEPS_AHEAD = 2
"""A code is good for one step either way, so a spent step lies at most this far past a good one."""


class Login(NamedTuple):
    """What a user signs in with."""

    password_hash: str | None = None
    totp_secret: str | None = None


class UnusedLink(NamedTuple):
    """A one-time link that still works."""

    credential: Credential
    issued_by: str | None
    """None stands for whoever holds the deployment's folder or the cluster's key."""


def _place(user_id: str) -> Message:
    """Name a TOTP secret's row for encryption. The English text must never change."""
    return Message("the second factor of {user}", user=user_id)


def find(db: Database, keyring: Keyring, user_id: str) -> Login:
    """Return a user's login, which is empty if they have set nothing."""
    rows = db.rows(
        """
        SELECT password_hash, key_id, sealed
        FROM logins
        WHERE user_id = $user_id
        """,
        user_id=user_id,
    )
    if not rows:
        return Login()
    (row,) = rows
    totp_secret = None
    if row["key_id"]:
        ciphertext = Ciphertext(key_id=row["key_id"], sealed=row["sealed"])
        totp_secret = keyring.decrypt(ciphertext, _place(user_id)).decode()
    return Login(password_hash=row["password_hash"], totp_secret=totp_secret)


def save(db: Database, keyring: Keyring, user_id: str, login: Login) -> None:
    """Create or replace a user's login."""
    ciphertext = None
    if login.totp_secret:
        ciphertext = keyring.encrypt(login.totp_secret.encode(), _place(user_id))
    db.execute(
        """
        INSERT INTO logins (user_id, password_hash, key_id, sealed)
        VALUES ($user_id, $password_hash, $key_id, $sealed)
        ON CONFLICT (user_id) DO UPDATE SET
            password_hash = excluded.password_hash,
            key_id = excluded.key_id,
            sealed = excluded.sealed
        """,
        user_id=user_id,
        password_hash=login.password_hash,
        key_id=ciphertext.key_id if ciphertext else None,
        sealed=ciphertext.sealed if ciphertext else None,
    )


def erase(db: Database, user_id: str) -> bool:
    """Erase a user's password and second factor. Return False if they had neither."""
    changed = db.execute(
        """
        DELETE FROM logins
        WHERE user_id = $user_id AND (password_hash IS NOT NULL OR sealed IS NOT NULL)
        """,
        user_id=user_id,
    )
    return changed > 0


def encrypt_again(db: Database, keyring: Keyring) -> None:
    """Put every TOTP secret under the active key."""
    for user_id in db.values("SELECT user_id FROM logins WHERE sealed IS NOT NULL"):
        save(db, keyring, user_id, find(db, keyring, user_id))


def spend_totp_step(db: Database, user_id: str, step: int) -> bool:
    """Use up a code. Return False if it, or a slightly later one, was used already.

    A stored step that lies far ahead came from a wrong clock, and locks nobody out.
    """
    changed = db.execute(
        """
        UPDATE logins
        SET totp_step = $step
        WHERE user_id = $user_id AND totp_step NOT BETWEEN $step AND $last_step
        """,
        user_id=user_id,
        step=step,
        last_step=step + _TOTP_STEPS_AHEAD,
    )
    return changed > 0


def issue_link(
    db: Database,
    keyring: Keyring,
    user_id: str,
    now_ms: int,
    lifetime_ms: int,
    issued_by: str | None = None,
) -> Token:
    """Return the token of a new one-time link, which replaces the user's earlier ones."""
    db.execute(
        "DELETE FROM credentials WHERE kind = 'link' AND user_id = $user_id", user_id=user_id
    )
    _, token = credential_records.issue(
        db,
        keyring,
        kind="link",
        name="link",
        user_id=user_id,
        assurance=Assurance.STRONG,
        created_at_ms=now_ms,
        expires_at_ms=now_ms + lifetime_ms,
    )
    db.execute(
        "UPDATE credentials SET issued_by = $issued_by WHERE credential_id = $credential_id",
        issued_by=issued_by,
        credential_id=token.credential_id,
    )
    return token


def unused_links(db: Database, now_ms: int) -> list[UnusedLink]:
    """Return everyone's links that are neither used, revoked nor expired."""
    rows = db.rows(
        f"""
        SELECT {columns(Credential)}, issued_by
        FROM credentials
        WHERE kind = 'link' AND revoked_at_ms IS NULL AND expires_at_ms > $now_ms
        ORDER BY credential_id
        """,
        now_ms=now_ms,
    )
    return [
        UnusedLink(credential=from_row(Credential, row), issued_by=row["issued_by"]) for row in rows
    ]


def forget_old_sessions(db: Database, now_ms: int) -> None:
    """Delete the sessions that expired long ago."""
    db.execute(
        "DELETE FROM credentials WHERE kind = 'session' AND expires_at_ms < $before_ms",
        before_ms=now_ms - _KEEP_EXPIRED_SESSIONS_MS,
    )


def count_try(db: Database, subject: str, now_ms: int, window_ms: int) -> int:
    """Count a try, and return how many the subject has made in its window, this one included."""
    until_ms = now_ms + window_ms
    db.execute(
        "DELETE FROM lockouts WHERE until_ms NOT BETWEEN $now_ms AND $until_ms",
        now_ms=now_ms,
        until_ms=until_ms,
    )
    count: int = db.value(
        """
        INSERT INTO lockouts (subject, tries, until_ms)
        VALUES ($subject, 1, $until_ms)
        ON CONFLICT (subject) DO UPDATE SET tries = lockouts.tries + 1
        RETURNING tries
        """,
        subject=subject,
        until_ms=until_ms,
    )
    return count


def tries(db: Database, subject: str, now_ms: int, window_ms: int) -> int:
    """Return how many tries the subject has made in its window."""
    count = db.value(
        """
        SELECT tries
        FROM lockouts
        WHERE subject = $subject AND until_ms BETWEEN $now_ms AND $until_ms
        """,
        subject=subject,
        now_ms=now_ms,
        until_ms=now_ms + window_ms,
    )
    return count or 0


def take_back_try(db: Database, subjects: list[str]) -> None:
    """Undo the count of one try, which turned out to be good."""
    db.execute(
        "UPDATE lockouts SET tries = tries - 1 WHERE subject {in_list:subjects}", subjects=subjects
    )


def forget_tries(db: Database, subject: str) -> None:
    """Forget all of a subject's tries."""
    db.execute("DELETE FROM lockouts WHERE subject = $subject", subject=subject)
