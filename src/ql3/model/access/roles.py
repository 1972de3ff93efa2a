"""Projects, users, and the roles that give a user permissions in a Project."""

from typing import Literal, get_args

from ql3.model.fields import Record

DEFAULT_PROJECT = "default"

Role = Literal["viewer", "operator", "admin", "owner"]
ROLES: tuple[Role, ...] = get_args(Role)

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
    "deployment.manage": "owner",  # Held in the default Project, whichever Project a request names.
}


class Project(Record):
    project_id: str
    name: str
    archived: bool
    version: int


class User(Record):
    user_id: str
    enabled: bool
    created_at_ms: int


class Binding(Record):
    project_id: str
    user_id: str
    role: Role | None
    """None once revoked."""
    version: int
