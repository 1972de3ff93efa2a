"""Task and Trigger revisions, and their digests.

A revision is stored as the very bytes that are hashed, so checking one costs a single SHA-256.
The fields stand in QingLong 3's hashing order, which makes the digests byte-compatible.
"""

import re
from hashlib import sha256
from typing import ClassVar, Literal, NamedTuple, Self

import msgspec
from msgspec import UNSET, UnsetType

from ql3.model.errors import Damaged, Invalid
from ql3.model.fields import MAX_REVISION, Record, check_id, check_slug, check_text
from ql3.model.schedules.schedule import Schedule
from ql3.model.schedules.schedule_kinds import SCHEDULES
from ql3.model.specs import TASK_BUDGET, TRIGGER_BUDGET, Registry, Spec, canonical
from ql3.model.tasks.commands import COMMANDS, Command, TaskContext

Kind = Literal["script", "command", "workflow", "agent", "tool"]

_SEGMENT = r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?"
_LABEL = re.compile(f"{_SEGMENT}(/{_SEGMENT})?")


class Schemas(NamedTuple):
    commands: Registry[Command] = COMMANDS
    schedules: Registry[Schedule] = SCHEDULES


class HashedContent(NamedTuple):
    content: bytes
    digest: str


class Definition(Record):
    NOUN: ClassVar[str]
    DIGEST_PREFIX: ClassVar[bytes]

    def identity(self) -> tuple[str, str, int]:
        raise NotImplementedError

    def hashed(self) -> HashedContent:
        content = msgspec.json.encode(self)
        return HashedContent(content, sha256(self.DIGEST_PREFIX + content).hexdigest())

    @classmethod
    def from_stored(cls, content: bytes, digest: str, *identity: object) -> Self:
        """The revision that was stored under this Project, id and number, or `Damaged`."""
        if sha256(cls.DIGEST_PREFIX + content).hexdigest() == digest:
            try:
                definition = msgspec.json.decode(content, type=cls)
                if definition.identity() == identity:
                    return definition
            except (msgspec.DecodeError, UnicodeDecodeError):
                pass
        raise Damaged(
            f"revision {identity[2]} of {cls.NOUN} {identity[1]} does not match its digest; run `ql3 verify`"
        )

    def check_identity(self) -> None:
        project_id, own_id, revision = self.identity()
        check_slug("projectId", project_id)
        check_id(f"{self.NOUN.lower()}Id", own_id)
        if revision > MAX_REVISION:
            raise Invalid("there is no revision after this one")


class Task(Definition, kw_only=True):
    NOUN = "Task"
    DIGEST_PREFIX = b""

    project_id: str
    task_id: str
    revision: int
    name: str
    description: str | UnsetType = UNSET
    kind: Kind = "command"
    spec: Spec
    labels: dict[str, str]
    enabled: bool

    def identity(self) -> tuple[str, str, int]:
        return self.project_id, self.task_id, self.revision

    def check(self) -> None:
        """Everything that holds whatever the schema."""
        try:
            self._check_fields()
            TASK_BUDGET.check(self.spec)
        except Invalid as error:
            raise Invalid(str(error), "TASK_DEFINITION_INVALID") from None

    def normalized(self, schemas: Schemas) -> Self:
        self._check_fields()
        spec = schemas.commands.normalize(self.spec, TaskContext(self.project_id, self.kind))
        return msgspec.structs.replace(self, spec=spec, labels=canonical(self.labels))

    def _check_fields(self) -> None:
        self.check_identity()
        check_text("name", self.name, 255)
        if self.description is not UNSET:
            check_text("description", self.description, 4096)
        if len(self.labels) > 32:
            raise Invalid("labels: a Task takes at most 32")
        for key, value in self.labels.items():
            if not _LABEL.fullmatch(key):
                raise Invalid(f"labels: write {key[:40]!r} in lower-case letters, digits and . _ -")
            check_text(f"labels.{key}", value, 256)


class Trigger(Definition, kw_only=True):
    NOUN = "Trigger"
    DIGEST_PREFIX = b"qinglong.trigger-definition.v1\0"

    project_id: str
    trigger_id: str
    revision: int
    task_id: str
    task_revision: int
    task_content_digest: str
    spec: Spec
    enabled: bool

    def identity(self) -> tuple[str, str, int]:
        return self.project_id, self.trigger_id, self.revision

    def check(self) -> None:
        """Everything that holds whatever the schema."""
        try:
            self.check_identity()
            check_id("taskId", self.task_id)
            TRIGGER_BUDGET.check(self.spec)
        except Invalid as error:
            raise Invalid(str(error), "TRIGGER_INVALID") from None

    def normalized(self, schemas: Schemas, now_ms: int) -> Self:
        self.check_identity()
        return msgspec.structs.replace(self, spec=schemas.schedules.normalize(self.spec, now_ms))
