"""Credentials: what a caller is known by, and what limits it carries."""

from enum import IntEnum
from typing import Literal, get_args

from ql3.model.access.roles import Role
from ql3.model.fields import Record
from ql3.model.variables import selects

CredentialKind = Literal["console", "token", "session", "link", "app", "job"]

JOB_PREFIX = "run:"
"""The id of a job's credential is this prefix, with the numbers of its Run and its Attempt."""

Scope = Literal[
    "envs", "crons", "subscriptions", "scripts", "configs", "dependencies", "logs", "system"
]
SCOPES: tuple[Scope, ...] = get_args(Scope)

MANAGING_SCOPES = frozenset({"crons", "subscriptions", "scripts", "configs", "dependencies"})
"""The scopes that change what runs."""


class Assurance(IntEnum):
    """How well the caller is known."""

    WEAK = 0
    DELEGATED = 1
    """A token that a strong User minted with `--manage`."""
    STRONG = 2
    """The local console, or a sign-in by one-time link or with a second factor."""


class Credential(Record, kw_only=True):
    """What a caller is known by. It acts for a user, and never has more rights than that user."""

    credential_id: str
    kind: CredentialKind
    name: str
    user_id: str
    assurance: int
    project_id: str | None = None
    role: Role | None = None
    task_id: str | None = None
    scopes: str | None = None
    """An app's or a job's scopes, separated by spaces. It can call only their operations."""
    variables: str | None = None
    """The names and patterns of the only Variables that it reaches, separated by spaces."""
    pepper_id: str
    created_at_ms: int
    expires_at_ms: int
    revoked_at_ms: int | None = None

    @property
    def is_personal(self) -> bool:
        """Whether its user acts through it, and not an app or a job."""
        return self.kind not in ("app", "job")

    @property
    def is_unattended(self) -> bool:
        """Whether it is a job's, or a token for one Task, as a webhook has."""
        return self.kind == "job" or self.task_id is not None

    @property
    def is_managing_job(self) -> bool:
        """Whether it is of a job with `--manage`. One that only pulls lacks the scope."""
        has_scope = "crons" in (self.scopes or "").split()
        return self.kind == "job" and has_scope and self.assurance >= Assurance.DELEGATED

    def reaches(self, variable: str, *, shared: bool) -> bool:
        """Return whether the credential may see a Variable. An app's default is `*`."""
        if self.variables is None:
            return shared or self.is_personal
        selectors = self.variables.split()
        return any(selects(selector, variable, shared=shared) for selector in selectors)


class App(Record):
    """A program that calls QingLong 2.x's Open API."""

    name: str
    client_id: str
    client_secret: str
    scopes: list[Scope]
