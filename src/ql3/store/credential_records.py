"""Issues, finds and revokes credentials: tokens, apps, sessions, links and the console's."""

import os
from typing import NamedTuple

import msgspec

from ql3.model.access.credentials import Credential, CredentialKind
from ql3.model.access.roles import Role
from ql3.model.access.tokens import KEY_SIZE, Token
from ql3.model.fields import PAGE
from ql3.store.database import Database, columns, from_row
from ql3.store.keys import Keyring

_CREDENTIAL_ID_SIZE = 6


class LiveCredential(NamedTuple):
    """A credential that is still good, and the digest of its secret."""

    credential: Credential
    verifier: str


class _CredentialRow(Credential, kw_only=True):
    """A credential as it is stored."""

    verifier: str


def issue(
    db: Database,
    keyring: Keyring,
    token: Token | None = None,
    *,
    kind: CredentialKind,
    name: str,
    user_id: str,
    assurance: int,
    created_at_ms: int,
    expires_at_ms: int,
    project_id: str | None = None,
    role: Role | None = None,
    task_id: str | None = None,
    scopes: str | None = None,
    variables: str | None = None,
) -> tuple[Credential, Token]:
    """Store a new credential under the active pepper. Of its secret, only a verifier is kept."""
    if token is None:
        token = Token(
            credential_id=os.urandom(_CREDENTIAL_ID_SIZE).hex(), secret=os.urandom(KEY_SIZE)
        )
    credential = Credential(
        credential_id=token.credential_id,
        kind=kind,
        name=name,
        user_id=user_id,
        assurance=int(assurance),
        project_id=project_id,
        role=role,
        task_id=task_id,
        scopes=scopes,
        variables=variables,
        pepper_id=keyring.active("pepper"),
        created_at_ms=created_at_ms,
        expires_at_ms=expires_at_ms,
    )
    verifier = token.verifier(keyring.material(credential.pepper_id))
    row = _CredentialRow(**msgspec.structs.asdict(credential), verifier=verifier)
    db.insert("credentials", [row])
    if kind != "link":
        _mark_used(db, user_id)
    return credential, token


def _mark_used(db: Database, user_id: str) -> None:
    """Record that an account is in someone's hands, and no longer in its inviter's."""
    db.execute(
        """
        UPDATE users
        SET invited_by = NULL
        WHERE user_id = $user_id AND invited_by IS NOT NULL
        """,
        user_id=user_id,
    )


def live_credential(
    db: Database, credential_id: str, now_ms: int, *, lock: bool
) -> LiveCredential | None:
    """Return a credential if it, its user and its pepper are all still good.

    With `lock`, all three stay so until the commit.
    """
    if lock and db.ROW_LOCKS:
        _lock_credential(db, credential_id)
    stored = db.rows(
        f"""
        SELECT {columns(_CredentialRow, "c")}
        FROM credentials c
        JOIN users u ON u.user_id = c.user_id
        JOIN keys k ON k.key_id = c.pepper_id
        WHERE c.credential_id = $credential_id
            AND c.revoked_at_ms IS NULL AND c.expires_at_ms > $now_ms
            AND u.enabled AND k.state <> 'destroyed'
        """,
        credential_id=credential_id,
        now_ms=now_ms,
    )
    if not stored:
        return None
    (row,) = stored
    return LiveCredential(credential=from_row(Credential, row), verifier=row["verifier"])


def _lock_credential(db: Database, credential_id: str) -> None:
    """Lock a credential, its user and its pepper against change, in that order."""
    locked = db.rows(
        """
        SELECT user_id, pepper_id
        FROM credentials t
        WHERE credential_id = $credential_id
        {for_share}
        """,
        credential_id=credential_id,
    )
    if not locked:
        return
    (row,) = locked
    db.execute("SELECT 1 FROM users t WHERE user_id = $id {for_share}", id=row["user_id"])
    db.execute("SELECT 1 FROM keys t WHERE key_id = $id {for_share}", id=row["pepper_id"])


def credentials(
    db: Database,
    kinds: list[CredentialKind],
    now_ms: int,
    user_id: str | None,
    after: str = "",
    limit: int = PAGE,
) -> list[Credential]:
    """Return the credentials that are neither revoked nor expired: one user's, or everyone's."""
    return db.records(
        Credential,
        f"""
        SELECT {columns(Credential)}
        FROM credentials
        WHERE kind {{in_list:kinds}}
            AND revoked_at_ms IS NULL AND expires_at_ms > $now_ms
            AND user_id = coalesce($user_id, user_id)
            AND credential_id > $after
        ORDER BY credential_id
        LIMIT $limit
        """,
        kinds=kinds,
        now_ms=now_ms,
        user_id=user_id,
        after=after,
        limit=limit,
    )


def is_taken(db: Database, credential_id: str) -> bool:
    """Return whether any credential has this id, even a revoked one."""
    return bool(db.value("SELECT 1 FROM credentials WHERE credential_id = $id", id=credential_id))


def credentials_called(db: Database, name_or_id: str, now_ms: int) -> list[Credential]:
    """Return the credentials with this name or id that are neither revoked nor expired."""
    return db.records(
        Credential,
        f"""
        SELECT {columns(Credential)}
        FROM credentials
        WHERE $name_or_id IN (credential_id, name)
            AND revoked_at_ms IS NULL AND expires_at_ms > $now_ms
        """,
        name_or_id=name_or_id,
        now_ms=now_ms,
    )


def count_under_pepper(db: Database, pepper_id: str, now_ms: int) -> int:
    """Count the credentials that would stop working without this pepper."""
    count: int = db.value(
        """
        SELECT count(*)
        FROM credentials
        WHERE pepper_id = $pepper_id AND revoked_at_ms IS NULL AND expires_at_ms > $now_ms
        """,
        pepper_id=pepper_id,
        now_ms=now_ms,
    )
    return count


def revoke(db: Database, credential_id: str, now_ms: int) -> bool:
    """Revoke a credential. Return False if it was revoked already."""
    changed = db.execute(
        """
        UPDATE credentials
        SET revoked_at_ms = $now_ms
        WHERE credential_id = $credential_id AND revoked_at_ms IS NULL
        """,
        credential_id=credential_id,
        now_ms=now_ms,
    )
    return changed > 0
