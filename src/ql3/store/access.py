"""Projects, users, role bindings and credentials."""

import os

import msgspec

from ql3.model.access.credentials import Credential, CredentialKind
from ql3.model.access.rights import Rights
from ql3.model.access.roles import Binding, Project, Role, User
from ql3.model.access.tokens import Token
from ql3.model.fields import PAGE
from ql3.store.database import Database, build, columns
from ql3.store.keys import Keyring


def live_credential(
    db: Database, credential_id: str, now_ms: int, *, lock: bool
) -> tuple[Credential, str] | None:
    """A credential and its verifier, if it, its user and its pepper are all still good."""
    share = "{for_share}" * lock
    rows = db.query(
        f"SELECT {columns(Credential)}, verifier FROM credentials t"
        f" WHERE credential_id = ? AND revoked_at_ms IS NULL AND expires_at_ms > ? {share}",
        credential_id,
        now_ms,
    )
    if not rows:
        return None
    credential = build(Credential, rows[0])
    user = db.value(
        f"SELECT 1 FROM users t WHERE user_id = ? AND enabled {share}", credential.user_id
    )
    pepper = db.value(
        f"SELECT 1 FROM keys t WHERE key_id = ? AND state <> 'destroyed' {share}",
        credential.pepper_id,
    )
    return (credential, rows[0][-1]) if user and pepper else None


def rights(db: Database, credential: Credential, project_id: str, *, lock: bool = False) -> Rights:
    return Rights(
        credential,
        project(db, project_id, lock=lock),
        binding(db, project_id, credential.user_id, lock=lock),
    )


def project(db: Database, project_id: str, *, lock: bool = False) -> Project | None:
    return db.first(
        Project, "FROM projects t WHERE project_id = ? " + "{for_share}" * lock, project_id
    )


def save_project(db: Database, project: Project) -> None:
    db.upsert("projects", "project_id", [project])


def projects_of(db: Database, user_id: str, after: str, limit: int) -> list[tuple[Project, Role]]:
    rows = db.query(
        f"SELECT {columns(Project, 'p')}, b.role FROM projects p JOIN bindings b USING (project_id)"
        " WHERE b.user_id = ? AND b.role IS NOT NULL AND p.project_id > ? ORDER BY p.project_id LIMIT ?",
        *(user_id, after, limit),
    )
    return [(build(Project, row), row[-1]) for row in rows]


def user(db: Database, user_id: str) -> User | None:
    return db.first(User, "FROM users t WHERE user_id = ?", user_id)


def save_user(db: Database, user: User) -> None:
    db.upsert("users", "user_id", [user])


def members(db: Database, project_id: str, after: str, limit: int) -> list[tuple[User, Role]]:
    rows = db.query(
        f"SELECT {columns(User, 'u')}, b.role FROM users u JOIN bindings b USING (user_id)"
        " WHERE b.project_id = ? AND b.role IS NOT NULL AND u.user_id > ? ORDER BY u.user_id LIMIT ?",
        *(project_id, after, limit),
    )
    return [(build(User, row), row[-1]) for row in rows]


def binding(db: Database, project_id: str, user_id: str, *, lock: bool = False) -> Binding | None:
    rest = "FROM bindings t WHERE project_id = ? AND user_id = ? " + "{for_share}" * lock
    return db.first(Binding, rest, project_id, user_id)


def bind_role(db: Database, project_id: str, user_id: str, role: Role | None) -> None:
    db.execute(
        "INSERT INTO bindings VALUES (?, ?, ?, 1)"
        " ON CONFLICT (project_id, user_id) DO UPDATE SET role = excluded.role, version = bindings.version + 1",
        *(project_id, user_id, role),
    )


def owners(db: Database, project_id: str) -> list[str]:
    """The enabled owners, oldest first."""
    rows = db.query(
        "SELECT user_id FROM bindings JOIN users USING (user_id)"
        " WHERE project_id = ? AND role = 'owner' AND enabled ORDER BY created_at_ms, user_id",
        project_id,
    )
    return [user_id for (user_id,) in rows]


def issue(
    db: Database, keyring: Keyring, token: Token | None = None, /, **fields: object
) -> tuple[Credential, Token]:
    """Store a new credential under the active pepper. Only its verifier is kept."""
    token = token or Token(os.urandom(6).hex(), os.urandom(32))
    credential = Credential(
        credential_id=token.credential_id,
        pepper_id=keyring.active("pepper"),
        **fields,  # type: ignore[arg-type]
    )
    verifier = token.verifier(keyring.material(credential.pepper_id))
    db.insert_rows(
        "credentials",
        f"{columns(Credential)}, verifier",
        [(*msgspec.structs.astuple(credential), verifier)],
    )
    return credential, token


def credentials(
    db: Database,
    kinds: list[CredentialKind],
    now_ms: int,
    user_id: str | None,
    after: str = "",
    limit: int = PAGE,
) -> list[Credential]:
    """Those that are neither revoked nor expired: one user's, or everyone's."""
    return db.select(
        Credential,
        "FROM credentials t WHERE kind IN {texts} AND revoked_at_ms IS NULL AND expires_at_ms > ?"
        " AND user_id = coalesce(?, user_id) AND credential_id > ? ORDER BY credential_id LIMIT ?",
        *(kinds, now_ms, user_id, after, limit),
    )


def is_taken(db: Database, credential_id: str) -> bool:
    return bool(db.value("SELECT 1 FROM credentials WHERE credential_id = ?", credential_id))


def credentials_called(db: Database, name_or_id: str, now_ms: int) -> list[Credential]:
    rest = "FROM credentials t WHERE ? IN (credential_id, name) AND revoked_at_ms IS NULL AND expires_at_ms > ?"
    return db.select(Credential, rest, name_or_id, now_ms)


def count_under_pepper(db: Database, pepper_id: str, now_ms: int) -> int:
    sql = "SELECT count(*) FROM credentials WHERE pepper_id = ? AND revoked_at_ms IS NULL AND expires_at_ms > ?"
    return int(db.value(sql, pepper_id, now_ms))


def revoke(db: Database, credential_id: str, now_ms: int) -> bool:
    sql = (
        "UPDATE credentials SET revoked_at_ms = ? WHERE credential_id = ? AND revoked_at_ms IS NULL"
    )
    return bool(db.execute(sql, now_ms, credential_id))
