"""Projects, users, and the roles that give a user permissions in a Project."""

from typing import Literal, get_args

from ql3.model.fields import Record

DEFAULT_PROJECT = "default"

Role = Literal["viewer", "operator", "admin", "owner"]
ROLES: tuple[Role, ...] = get_args(Role)
"""From the weakest to the strongest. Each has the permissions of those before it."""

LEAST_ROLE: dict[str, Role] = {
    "project.read": "viewer",
    "task.read": "viewer",
    "run.read": "viewer",
    "task.create": "operator",
    "task.update": "operator",
    "run.start": "operator",
    "run.stop": "operator",
    "run.retry": "operator",
    "secret.use": "operator",
    "task.delete": "admin",
    "secret.manage": "admin",
    "policy.manage": "admin",
    "project.manage": "owner",
    # This one is held in the default Project, whichever Project a request names.
    "deployment.manage": "owner",
}
"""The weakest role that has each permission."""


def rank(role: Role) -> int:
    """Return a number that is higher for a stronger role."""
    return ROLES.index(role)


def up_to(role: Role | None) -> tuple[Role, ...]:
    """Return a role and the weaker ones, which are those that its holder can give."""
    return ROLES[: rank(role) + 1] if role else ()


class Project(Record):
    """The unit of access."""

    project_id: str
    name: str
    archived: bool
    version: int


class User(Record):
    """A person, who may have a role in any number of Projects."""

    user_id: str
    enabled: bool
    created_at_ms: int
    invited_by: str | None = None
    """Who created the account. It is None for good once anyone has had the use of it."""


class Binding(Record):
    """A user's role in a Project."""

    project_id: str
    user_id: str
    role: Role | None
    """None once it is revoked."""
    version: int
