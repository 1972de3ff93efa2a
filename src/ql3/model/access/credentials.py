"""Credentials: what a caller is known by, and what limits it carries."""

from enum import IntEnum
from fnmatch import fnmatchcase
from typing import Literal, get_args

from ql3.model.access.roles import Role
from ql3.model.fields import Record

CredentialKind = Literal["console", "token", "session", "link", "app", "job"]
JOB_PREFIX = "run:"
"""With a Run's and an Attempt's number, the id of that job's credential."""

Scope = Literal[
    "envs", "crons", "subscriptions", "scripts", "configs", "dependencies", "logs", "system"
]
SCOPES: tuple[Scope, ...] = get_args(Scope)
MANAGING_SCOPES = frozenset({"crons", "subscriptions", "scripts", "configs", "dependencies"})
"""Those that change what runs."""


class Assurance(IntEnum):
    """How well the caller is known."""

    WEAK = 0
    DELEGATED = 1
    """A token that a strong User minted with `--manage`."""
    STRONG = 2
    """The local console, or a sign-in by one-time link or with a second factor."""


class Credential(Record, kw_only=True):
    """A token acts for the user who minted it, and never has more rights than that user has now."""

    credential_id: str
    kind: CredentialKind
    name: str
    user_id: str
    assurance: int
    project_id: str | None = None
    role: Role | None = None
    task_id: str | None = None
    scopes: str | None = None
    """Of an app or a job, separated by spaces. It can call only the operations that belong to one."""
    variables: str | None = None
    """Likewise, the names and patterns of the only Variables that it reaches."""
    pepper_id: str
    created_at_ms: int
    expires_at_ms: int
    revoked_at_ms: int | None = None

    def reaches(self, variable: str) -> bool:
        return self.variables is None or any(
            fnmatchcase(variable, pattern) for pattern in self.variables.split()
        )


class App(Record):
    name: str
    client_id: str
    client_secret: str
    scopes: list[Scope]
