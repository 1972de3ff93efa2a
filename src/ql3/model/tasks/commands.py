"""What a Task runs: `qinglong/command@v1`, and `ql3/command@v1`, which adds an execution policy."""

import re
from functools import partial
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ql3.model.errors import Invalid
from ql3.model.fields import Record, check_size, check_slug, convert, whole_numbers
from ql3.model.specs import TASK_BUDGET, Config, Descriptor, Registry, Spec
from ql3.model.units import DAY, HOUR, SECOND, YEAR
from ql3.model.variables import SecretRef, check_env_name, check_pattern

QINGLONG = "qinglong/command@v1"
QL3 = "ql3/command@v1"

Overlap = Literal["skip", "queue", "replace", "allow"]
Notify = Literal["problems", "always", "output", "never"]
ShellPath = Literal["/bin/sh", "/bin/bash"]


class Argv(Record, tag_field="kind", tag="argv"):
    file: str
    args: list[str]

    @property
    def argv(self) -> list[str]:
        return [self.file, *self.args]


class Shell(Record, tag_field="kind", tag="shell"):
    command: str
    shell: ShellPath | None = None

    @property
    def argv(self) -> list[str]:
        return [self.shell or "/bin/sh", "-c", self.command]


class Public(Record, tag_field="kind", tag="public"):
    name: str
    value: str


class Secret(Record, tag_field="kind", tag="secret"):
    name: str
    secret_ref: str


class QingLongCommand(Record, omit_defaults=True):
    command: Argv | Shell
    environment: list[Public | Secret] | None = None
    working_directory: str | UnsetType = UNSET
    timeout_ms: Annotated[int, Meta(ge=1, le=YEAR)] | UnsetType = UNSET


class Command(QingLongCommand, omit_defaults=True):
    """Each default is what `qinglong/command@v1` does, so this reads both schemas."""

    overlap: Overlap = "allow"
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    retry_delay_ms: Annotated[int, Meta(ge=0, le=DAY)] = 10 * SECOND
    delay_ms: Annotated[int, Meta(ge=0, le=DAY)] = 0
    variables: list[str] = []
    user: str | None = None
    node: str | None = None
    notify: Notify = "problems"
    qinglong: bool = False
    """Gives the job the `task` command and the rest of what a QingLong 2.x script expects."""
    manage: bool = False
    """Lets the job change Tasks through `QLAPI`."""

    def spec(self) -> Spec:
        """In QingLong's schema wherever that can say it."""
        config = msgspec.to_builtins(self)
        return Spec(
            QINGLONG if config.keys() <= {*QingLongCommand.__struct_encode_fields__} else QL3,
            config,
        )

    def backoff_ms(self, failures: int) -> int:
        return min(self.retry_delay_ms << (failures - 1), max(HOUR, self.retry_delay_ms))


class TaskContext(NamedTuple):
    """What a Task's schema may know of the Task."""

    project_id: str
    kind: str


def _normalize(shape: type[QingLongCommand], config: Config, owner: TaskContext) -> Config:
    if owner.kind != "command":
        raise Invalid("kind must be command for this schema")
    parsed = convert(whole_numbers(config), shape)
    if isinstance(parsed.command, Shell):
        check_size("command", parsed.command.command, TASK_BUDGET.string)
        parsed.command.shell = parsed.command.shell or "/bin/sh"
    else:
        _check_path("command.file", parsed.command.file)
    if parsed.working_directory is not UNSET:
        _check_path("workingDirectory", parsed.working_directory)
    parsed.environment = _environment(parsed.environment or [], owner.project_id)
    if isinstance(parsed, Command):
        _check_policy(parsed)
    normal: Config = msgspec.to_builtins(parsed)
    return normal


def _check_path(field: str, path: str) -> None:
    check_size(field, path, 4096)
    if not path.startswith("/"):
        raise Invalid(f"{field} must be an absolute path")


def _environment(entries: list[Public | Secret], project_id: str) -> list[Public | Secret]:
    for entry in entries:
        check_env_name(entry.name)
        if isinstance(entry, Secret) and SecretRef.parse(entry.secret_ref).project_id != project_id:
            raise Invalid(f"environment: {entry.name} refers to a Variable of another Project")
    if len({entry.name for entry in entries}) < len(entries):
        raise Invalid("environment: a name appears twice")
    # ICU's root collation: `_` before digits before letters, and case only as a tie-break, lower first.
    return sorted(
        entries, key=lambda entry: (entry.name.lower().replace("_", " "), entry.name.swapcase())
    )


def _check_policy(command: Command) -> None:
    for pattern in command.variables:
        check_pattern(pattern)
    command.variables = sorted(set(command.variables))
    if command.user is not None and not re.fullmatch(
        r"[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,63}", command.user
    ):
        raise Invalid("user must be the name of an account on the machine")
    if command.node is not None:
        check_slug("node", command.node)


def _read(config: Config) -> Command:
    return convert(config, Command)


BUILT_IN = (
    Descriptor(QINGLONG, partial(_normalize, QingLongCommand), _read),
    Descriptor(QL3, partial(_normalize, Command), _read),
)
COMMANDS = Registry("TASK", TASK_BUDGET, BUILT_IN)
