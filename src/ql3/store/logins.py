"""What signing in needs: passwords, TOTP secrets, one-time links and lock-outs."""

from typing import NamedTuple

from ql3.model.access.credentials import Assurance
from ql3.model.access.tokens import Token
from ql3.model.units import DAY
from ql3.store import access
from ql3.store.database import Database
from ql3.store.keys import Ciphertext, Keyring


class Login(NamedTuple):
    password_hash: str | None = None
    totp_secret: str | None = None


def _place(user_id: str) -> str:
    return f"the second factor of {user_id}"


def find(db: Database, keyring: Keyring, user_id: str) -> Login:
    for password_hash, *sealed in db.query(
        "SELECT password_hash, key_id, sealed FROM logins WHERE user_id = ?", user_id
    ):
        return Login(
            password_hash,
            sealed[0] and keyring.decrypt(Ciphertext(*sealed), _place(user_id)).decode(),
        )
    return Login()


def save(db: Database, keyring: Keyring, user_id: str, login: Login) -> None:
    sealed = (
        keyring.encrypt(login.totp_secret.encode(), _place(user_id))
        if login.totp_secret
        else (None, None)
    )
    db.execute(
        "INSERT INTO logins (user_id, password_hash, key_id, sealed) VALUES (?, ?, ?, ?) ON CONFLICT (user_id)"
        " DO UPDATE SET password_hash = excluded.password_hash, key_id = excluded.key_id, sealed = excluded.sealed",
        *(user_id, login.password_hash, *sealed),
    )


def encrypt_again(db: Database, keyring: Keyring) -> None:
    for (user_id,) in db.query("SELECT user_id FROM logins WHERE sealed IS NOT NULL"):
        save(db, keyring, user_id, find(db, keyring, user_id))


def spend_totp_step(db: Database, user_id: str, step: int) -> bool:
    """False if this code, or a slightly later one, was used already. A step far ahead came from a wrong clock."""
    sql = "UPDATE logins SET totp_step = ? WHERE user_id = ? AND totp_step NOT BETWEEN ? AND ?"
    return bool(db.execute(sql, step, user_id, step, step + 2))


def issue_link(
    db: Database, keyring: Keyring, user_id: str, now_ms: int, lifetime_ms: int
) -> Token:
    db.execute("DELETE FROM credentials WHERE kind = 'link' AND user_id = ?", user_id)
    times = {"created_at_ms": now_ms, "expires_at_ms": now_ms + lifetime_ms}
    return access.issue(
        db,
        keyring,
        kind="link",
        name="link",
        user_id=user_id,
        assurance=int(Assurance.STRONG),
        **times,
    )[1]


def forget_old_sessions(db: Database, now_ms: int) -> None:
    db.execute(
        "DELETE FROM credentials WHERE kind = 'session' AND expires_at_ms < ?", now_ms - 90 * DAY
    )


def count_try(db: Database, subject: str, now_ms: int, window_ms: int) -> int:
    """How many tries this subject has made in its window, this one included."""
    db.execute(
        "DELETE FROM lockouts WHERE until_ms NOT BETWEEN ? AND ?", now_ms, now_ms + window_ms
    )
    sql = "INSERT INTO lockouts VALUES (?, 1, ?) ON CONFLICT (subject) DO UPDATE SET tries = lockouts.tries + 1"
    return int(db.value(f"{sql} RETURNING tries", subject, now_ms + window_ms))


def tries(db: Database, subject: str, now_ms: int, window_ms: int) -> int:
    sql = "SELECT tries FROM lockouts WHERE subject = ? AND until_ms BETWEEN ? AND ?"
    return db.value(sql, subject, now_ms, now_ms + window_ms) or 0


def take_back_try(db: Database, subjects: list[str]) -> None:
    db.execute("UPDATE lockouts SET tries = tries - 1 WHERE subject IN {texts}", subjects)


def forget_tries(db: Database, subject: str) -> None:
    db.execute("DELETE FROM lockouts WHERE subject = ?", subject)
