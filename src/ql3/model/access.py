"""Who may do what: roles, credentials, and the decision between them."""

import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from enum import IntEnum
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Literal, NamedTuple, get_args

from ql3.model.errors import Forbidden, Unauthenticated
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

CredentialKind = Literal["console", "token", "session", "link", "app", "job"]
JOB_PREFIX = "run:"
"""With a Run's and an Attempt's number, the id of that job's credential."""

Scope = Literal["envs", "crons", "subscriptions", "scripts", "configs", "dependencies", "logs", "system"]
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
        return self.variables is None or any(fnmatchcase(variable, pattern) for pattern in self.variables.split())


class App(Record):
    name: str
    client_id: str
    client_secret: str
    scopes: list[Scope]


class Rights(NamedTuple):
    """Everything that a decision rests on. If any of it differs at commit, the write is refused."""

    credential: Credential
    project: Project | None
    binding: Binding | None

    @property
    def role(self) -> Role | None:
        credential = self.credential
        if not self.binding or not self.binding.role or credential.project_id not in (None, self.binding.project_id):
            return None
        return min(self.binding.role, credential.role or "owner", key=ROLES.index)

    def allows(self, permission: str) -> bool:
        return self.role is not None and ROLES.index(self.role) >= ROLES.index(LEAST_ROLE[permission])

    def require(self, permission: str, assurance: Assurance = Assurance.WEAK) -> None:
        if self.role is None:
            raise Forbidden(
                "you have no role in this Project, or it does not exist; see `ql3 project list`",
                reason="subject_unbound" if self.project else "project_not_found",
            )
        if not self.allows(permission):
            raise Forbidden(f"this needs the role {LEAST_ROLE[permission]} ({permission}), and yours is {self.role}")
        self.require_assurance(assurance)

    def require_assurance(self, assurance: Assurance) -> None:
        if self.credential.assurance < assurance:
            also = ", or a token made with --manage" if assurance == Assurance.DELEGATED else ""
            needs = {"job": "a Task that was given --manage", "app": "an app with a scope that changes what runs"}.get(
                self.credential.kind, f"the local console, a sign-in by link or with a second factor{also}"
            )
            raise Forbidden(
                f"this needs {needs}", "STRONG_AUTHENTICATION_REQUIRED", reason="strong_authentication_required"
            )


def encode_key(key: bytes) -> str:
    return urlsafe_b64encode(key).decode().rstrip("=")


def decode_key(text: str) -> bytes | None:
    """The 32 bytes that have exactly this spelling."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{43}", text):
        return None
    key = urlsafe_b64decode(text + "=")
    return key if encode_key(key) == text else None


def fingerprint(key: bytes) -> str:
    return sha256(b"qinglong.local-owner-pepper.summary.v1\0" + encode_key(key).encode()).hexdigest()


class Token(NamedTuple):
    """A credential as its holder presents it, in QingLong 3's format."""

    credential_id: str
    secret: bytes

    @classmethod
    def parse(cls, text: str) -> "Token":
        found = re.fullmatch(r"ql3c_([A-Za-z0-9][A-Za-z0-9._:-]{0,63})_(.{43})", text)
        if not found or not (secret := decode_key(found[2])):
            raise Unauthenticated("that is not a ql3 token; `ql3 token add` makes one")
        return cls(found[1], secret)

    def text(self) -> str:
        return f"ql3c_{self.credential_id}_{encode_key(self.secret)}"

    def verifier(self, pepper: bytes) -> str:
        message = b"qinglong-api-credential-v1\0" + self.credential_id.encode() + b"\0" + self.secret
        return hmac.new(pepper, message, sha256).hexdigest()
