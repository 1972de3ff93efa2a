"""Projects, users, role bindings and credentials."""

import os
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from ql3.model.access.credentials import Credential, CredentialKind
from ql3.model.access.rights import Rights
from ql3.model.access.roles import Binding, Project, Role, User
from ql3.model.access.tokens import KEY_SIZE, Token
from ql3.model.fields import PAGE, UNLIMITED
from ql3.store.database import Database, columns, from_row
from ql3.store.keys import Keyring

if TYPE_CHECKING:
    from ql3.model.hints import Target

_CREDENTIAL_ID_SIZE = 6


class LiveCredential(NamedTuple):
    """A credential that is still good, and the digest of its secret."""

    credential: Credential
    verifier: str


class _CredentialRow(Credential, kw_only=True):
    """A credential as it is stored."""

    verifier: str


def rights(db: Database, credential: Credential, project_id: str, *, lock: bool = False) -> Rights:
    """Return a credential's rights in a Project. With `lock` they hold until the commit."""
    return Rights(
        credential=credential,
        project=project(db, project_id, lock=lock),
        binding=binding(db, project_id, credential.user_id, lock=lock),
    )


def project(db: Database, project_id: str, *, lock: bool = False) -> Project | None:
    """Return a Project. With `lock` it cannot change until the commit."""
    if lock:
        sql = """
            SELECT project_id, name, archived, version
            FROM projects t
            WHERE project_id = $project_id
            {for_share}
        """
    else:
        sql = """
            SELECT project_id, name, archived, version
            FROM projects
            WHERE project_id = $project_id
        """
    return db.record(Project, sql, project_id=project_id)


def hint_target(db: Database, project_id: str) -> "Target":
    """Return what hints act on for a reader whose shell is unknown, and may choose any Project."""
    from ql3.model.hints import Target  # The daemon words no hints.

    count = db.value("SELECT count(*) FROM (SELECT 1 FROM projects LIMIT 2) some_projects")
    return Target(project_id, names_default=count > 1)


def save_project(db: Database, project: Project) -> None:
    """Create or replace a Project."""
    db.upsert("projects", "project_id", [project])


def projects_of(
    db: Database, user_id: str, after: str = "", limit: int = UNLIMITED
) -> list[tuple[Project, Role]]:
    """Return the Projects in which a user has a role, each with that role."""
    rows = db.rows(
        """
        SELECT p.project_id, p.name, p.archived, p.version, b.role
        FROM projects p
        JOIN bindings b USING (project_id)
        WHERE b.user_id = $user_id AND b.role IS NOT NULL AND p.project_id > $after
        ORDER BY p.project_id
        LIMIT $limit
        """,
        user_id=user_id,
        after=after,
        limit=limit,
    )
    return [(from_row(Project, row), row["role"]) for row in rows]


def user(db: Database, user_id: str) -> User | None:
    """Return a user, enabled or not."""
    return db.record(
        User,
        """
        SELECT user_id, enabled, created_at_ms, invited_by
        FROM users
        WHERE user_id = $user_id
        """,
        user_id=user_id,
    )


def save_user(db: Database, user: User) -> None:
    """Create or replace a user."""
    db.upsert("users", "user_id", [user])


def users_with_a_role(db: Database) -> list[str]:
    """Return the ids of the users who have a role in any Project."""
    return db.values(
        """
        SELECT DISTINCT user_id
        FROM bindings
        WHERE role IS NOT NULL
        ORDER BY user_id
        """
    )


def members(db: Database, project_id: str, after: str, limit: int) -> list[tuple[User, Role]]:
    """Return the users who have a role in a Project, each with that role."""
    rows = db.rows(
        """
        SELECT u.user_id, u.enabled, u.created_at_ms, u.invited_by, b.role
        FROM users u
        JOIN bindings b USING (user_id)
        WHERE b.project_id = $project_id AND b.role IS NOT NULL AND u.user_id > $after
        ORDER BY u.user_id
        LIMIT $limit
        """,
        project_id=project_id,
        after=after,
        limit=limit,
    )
    return [(from_row(User, row), row["role"]) for row in rows]


def binding(db: Database, project_id: str, user_id: str, *, lock: bool = False) -> Binding | None:
    """Return a user's binding in a Project. With `lock` it cannot change until the commit."""
    if lock:
        sql = """
            SELECT project_id, user_id, role, version
            FROM bindings t
            WHERE project_id = $project_id AND user_id = $user_id
            {for_share}
        """
    else:
        sql = """
            SELECT project_id, user_id, role, version
            FROM bindings
            WHERE project_id = $project_id AND user_id = $user_id
        """
    return db.record(Binding, sql, project_id=project_id, user_id=user_id)


def bind_role(db: Database, project_id: str, user_id: str, role: Role | None) -> None:
    """Give a user a role, or with None revoke it. Either makes a new version of the binding."""
    db.execute(
        """
        INSERT INTO bindings (project_id, user_id, role, version)
        VALUES ($project_id, $user_id, $role, 1)
        ON CONFLICT (project_id, user_id)
        DO UPDATE SET role = excluded.role, version = bindings.version + 1
        """,
        project_id=project_id,
        user_id=user_id,
        role=role,
    )


def mark_removed(db: Database, project_id: str, user_id: str) -> None:
    """Record that nothing which a user has written in a Project so far acts for their name."""
    db.execute(
        """
        UPDATE bindings
        SET removed_at_sequence = (SELECT max(sequence) FROM audit)
        WHERE project_id = $project_id AND user_id = $user_id
        """,
        project_id=project_id,
        user_id=user_id,
    )


def was_removed_since(db: Database, project_id: str, user_id: str, sequence: int) -> bool:
    """Return whether a user has been removed from a Project since this event of the audit log."""
    found = db.value(
        """
        SELECT 1
        FROM bindings
        WHERE project_id = $project_id AND user_id = $user_id AND removed_at_sequence >= $sequence
        """,
        project_id=project_id,
        user_id=user_id,
        sequence=sequence,
    )
    return bool(found)


def tasks_acting_for(db: Database, project_id: str, user_id: str) -> list[str]:
    """Return the ids of the Tasks whose content a user chose last, without archived ones."""
    return db.values(
        """
        SELECT t.task_id
        FROM tasks t
        JOIN bindings b ON b.project_id = t.project_id AND b.user_id = $user_id
        WHERE t.project_id = $project_id AND NOT t.archived AND (
            SELECT e.user_id = b.user_id AND e.sequence > b.removed_at_sequence
            FROM task_revisions d
            {lookup: audit e ON e.event_id = d.mutation_id}
            WHERE d.project_id = t.project_id AND d.task_id = t.task_id
                AND e.operation IN ('task.create', 'task.update')
            ORDER BY d.revision DESC
            LIMIT 1
        )
        ORDER BY t.task_id
        """,
        project_id=project_id,
        user_id=user_id,
    )


def owners(db: Database, project_id: str) -> list[str]:
    """Return the ids of a Project's enabled owners, oldest first."""
    return db.values(
        """
        SELECT user_id
        FROM bindings
        JOIN users USING (user_id)
        WHERE project_id = $project_id AND role = 'owner' AND enabled
        ORDER BY created_at_ms, user_id
        """,
        project_id=project_id,
    )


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
