"""Projects, users and role bindings."""

from typing import TYPE_CHECKING

from ql3.model.access.credentials import Credential
from ql3.model.access.rights import Rights
from ql3.model.access.roles import Binding, Project, Role, User
from ql3.model.fields import UNLIMITED
from ql3.store.database import Database, from_row

if TYPE_CHECKING:
    from ql3.model.hints import Target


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
