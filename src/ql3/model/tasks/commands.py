"""What a Task runs: `qinglong/command@v1`, and `ql3/command@v1`, which adds an execution policy."""

import posixpath
import re
from enum import IntEnum
from functools import partial
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, UnsetType, field

from ql3.model import routing, zones
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import Record, RowId, check_id, check_size, check_slug, convert, whole_numbers
from ql3.model.packages import Manager, name_of
from ql3.model.specs import TASK_BUDGET, Config, Descriptor, Registry, Spec, to_config
from ql3.model.tasks import locks
from ql3.model.tasks.parameters import check_declared
from ql3.model.tasks.working_directory import TOP
from ql3.model.units import DAY, HOUR, MINUTE, SECOND, YEAR
from ql3.model.variables import SecretRef, check_env_name, check_pattern

QINGLONG = "qinglong/command@v1"
QL3 = "ql3/command@v1"

Overlap = Literal["skip", "queue", "replace", "allow"]
Notify = Literal["problems", "always", "output", "never"]
ShellPath = Literal["/bin/sh", "/bin/bash"]

DEFAULT_SHELL: ShellPath = "/bin/sh"
ENV_PROGRAM = "/usr/bin/env"
"""Runs a program that is named without its full path, as a shell would find it."""
MAX_PATH_SIZE = 4096
TIMEOUT_BOUNDS = Meta(ge=1, le=YEAR)
DELAY_BOUNDS = Meta(ge=0, le=DAY)
RETRIES_BOUNDS = Meta(ge=0, le=100)
MEMORY_BOUNDS = Meta(ge=1 << 20, le=1 << 44)
CPU_TIME_BOUNDS = Meta(ge=SECOND, le=YEAR)
CATCH_UP_BOUNDS = Meta(ge=MINUTE, le=YEAR)
EXPECTATION_BOUNDS = Meta(ge=SECOND, le=2 * YEAR)
NICE_BOUNDS = Meta(ge=0, le=19)
EXIT_CODE_BOUNDS = Meta(ge=0, le=255)

MAX_SANDBOX_PATHS = 64

WORK = "ql-work"
"""Among the scripts: where the sandbox runs copies of the files at the top."""
_RESERVED_FOLDERS = ("ql-config", WORK, "projects", "node_modules", "..")
_MAX_NAME_BYTES = 255
_ACCOUNT_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,63}"


class Power(IntEnum):
    """How much a job can reach, and so who may choose what it runs. The numbers are stored."""

    SANDBOX = 0
    JOB_USER = 1
    """All that the account `job_user` can, which is kept from the keys."""
    OWNER = 2


class Argv(Record, tag_field="kind", tag="argv"):
    """A program and its arguments, which no shell reads."""

    file: str
    args: list[str]

    @property
    def argv(self) -> list[str]:
        """Return the words to execute."""
        return [self.file, *self.args]


class Shell(Record, tag_field="kind", tag="shell"):
    """A line for a shell."""

    command: str
    shell: ShellPath | None = None

    @property
    def argv(self) -> list[str]:
        """Return the words to execute."""
        return [self.shell or DEFAULT_SHELL, "-c", self.command]


class Public(Record, tag_field="kind", tag="public"):
    """An environment variable whose value stands in the spec."""

    name: str
    value: str


class Secret(Record, tag_field="kind", tag="secret"):
    """An environment variable whose value is a Variable's."""

    name: str
    secret_ref: str


class SubscriptionSettings(Record, kw_only=True):
    """What makes a Task the subscription of a folder. Its command says what it pulls."""

    folder: str
    before: str = ""
    """A shell command to run before each pull."""
    after: str = ""
    """A shell command to run after each pull."""
    variables: list[str] = field(default_factory=lambda: ["*"])
    """The names and patterns of the Variables that its members get."""
    timezone: str | UnsetType = UNSET
    """The zone of new members' schedules, unless a schedule of the Task itself has one."""


class ListedPackage(Record, kw_only=True):
    """A requirement, with its id in QingLong 2.x's Open API."""

    id: RowId
    requirement: str


class PackageList(Record, kw_only=True):
    """What makes a Task the one that installs a manager's packages."""

    manager: Manager
    items: list[ListedPackage] = []


class QingLongCommand(Record, omit_defaults=True):
    """The config of `qinglong/command@v1`."""

    command: Argv | Shell
    environment: list[Public | Secret] | None = None
    working_directory: str | UnsetType = UNSET
    timeout_ms: Annotated[int, TIMEOUT_BOUNDS] | UnsetType = UNSET


_QINGLONG_KEYS = frozenset(QingLongCommand.__struct_encode_fields__)


class Command(QingLongCommand, omit_defaults=True):
    """The config of `ql3/command@v1`.

    Each default is what `qinglong/command@v1` does, so this reads both schemas. Defaults are left
    out of the spec, so a new field changes no Task's digest.
    """

    overlap: Overlap = "allow"
    retries: Annotated[int, RETRIES_BOUNDS] = 0
    retry_delay_ms: Annotated[int, DELAY_BOUNDS] = 10 * SECOND
    delay_ms: Annotated[int, DELAY_BOUNDS] = 0
    idle_exit: Annotated[int, EXIT_CODE_BOUNDS] = 0
    """Unless it is 0, the exit code by which the job says that it had nothing to do."""
    variables: list[str] = []
    user: str | None = None
    node: str | None = None
    notify: Notify = "problems"
    channels: list[str] = []
    """The channels that hear of the Task, whatever their labels."""
    expect_success_ms: Annotated[int, EXPECTATION_BOUNDS] | None = None
    """The longest that the Task may go without a success before that is reported."""
    expect_duration_ms: Annotated[int, EXPECTATION_BOUNDS] | None = None
    """The longest that a Run may take before that is reported. Nothing is stopped."""
    qinglong: bool = False
    """Gives the job the `task` command and the rest of what a QingLong 2.x script expects."""
    manage: bool = False
    """Lets the job change Tasks through `QLAPI`."""
    pull: bool = False
    """Lets the job add and withdraw the members of a folder, as `ql repo` and `ql raw` do."""
    subscription: SubscriptionSettings | None = None
    packages: PackageList | None = None
    scripts_folder: str | None = None
    """The working directory, as a path from the Project's scripts, wherever those are."""
    memory_bytes: Annotated[int, MEMORY_BOUNDS] | None = None
    cpu_time_ms: Annotated[int, CPU_TIME_BOUNDS] | None = None
    nice: Annotated[int, NICE_BOUNDS] = 0
    parameters: dict[str, str] = {}
    """The names that whoever starts a Run may set, each with its default."""
    locks: list[str] = []
    catch_up_ms: Annotated[int, CATCH_UP_BOUNDS] | None = None
    same_node: bool = False
    """Whether a follower's Run goes to the node of the Run that it follows."""
    sandbox: bool = False
    needs_job_user: bool = False
    """Keeps a job that is outside the sandbox in it after all, wherever no `job_user` applies."""
    folders: list[str] = []
    """The job's own among the scripts: names at their top, or `.` for the files that lie there."""
    read: list[str] = []
    """Further paths that the job may read in the sandbox."""
    write: list[str] = []
    """Further paths that the job may read and write in the sandbox."""

    @property
    def confined(self) -> bool:
        """Whether the job runs in the sandbox, at least where no `job_user` applies."""
        return self.sandbox or self.needs_job_user

    @property
    def power(self) -> Power:
        """How much the job can reach."""
        if self.read or self.write or self.user:
            return Power.OWNER
        if self.sandbox:
            return Power.SANDBOX
        return Power.JOB_USER if self.needs_job_user else Power.OWNER

    @property
    def privileged(self) -> bool:
        """Whether the job has more power than the plain sandbox gives."""
        return self.power > Power.SANDBOX

    def spec(self) -> Spec:
        """Return the command as a spec, in QingLong's schema wherever that can say it."""
        config = to_config(self)
        schema = QINGLONG if config.keys() <= _QINGLONG_KEYS else QL3
        return Spec(schema=schema, config=config)

    def backoff_ms(self, failures: int) -> int:
        """Return the pause before the next try. It doubles with each failure, up to an hour."""
        doubled_ms = self.retry_delay_ms << (failures - 1)
        longest_ms = max(HOUR, self.retry_delay_ms)
        return min(doubled_ms, longest_ms)


class TaskContext(NamedTuple):
    """What a Task's schema may know of the Task."""

    project_id: str
    kind: str


def _normalize(shape: type[QingLongCommand], config: Config, task: TaskContext) -> Config:
    if task.kind != "command":
        raise Invalid("kind must be command for this schema")
    try:
        command = convert(config, shape)
    except Invalid:
        # A whole number may be written like `6e4`. That is rare, and looking for it takes a copy.
        command = convert(whole_numbers(config), shape)
    _normalize_program(command.command)
    if command.working_directory is not UNSET:
        _check_path("workingDirectory", command.working_directory)
    command.environment = _normalize_environment(command.environment or [], task.project_id)
    if isinstance(command, Command):
        _normalize_policy(command)
    return to_config(command)


def _normalize_program(program: Argv | Shell) -> None:
    if isinstance(program, Shell):
        check_size("command", program.command, TASK_BUDGET.string)
        program.shell = program.shell or DEFAULT_SHELL
    else:
        _check_path("command.file", program.file)


def _check_path(key: str, path: str) -> None:
    check_size(key, path, MAX_PATH_SIZE)
    if not path.startswith("/"):
        raise Invalid("{field} must be an absolute path", field=key)


def _normalize_environment(
    entries: list[Public | Secret], project_id: str
) -> list[Public | Secret]:
    if not entries:
        return []
    for entry in entries:
        check_env_name(entry.name)
        if isinstance(entry, Secret) and SecretRef.parse(entry.secret_ref).project_id != project_id:
            raise Invalid(
                "environment: {name} refers to a Variable of another Project", name=entry.name
            )
    if len({entry.name for entry in entries}) < len(entries):
        raise Invalid("environment: a name appears twice")
    return sorted(entries, key=_collation_key)


def _collation_key(entry: Public | Secret) -> tuple[str, str]:
    """Sort names as ICU's root collation does, since QingLong hashes them in that order.

    `_` comes before digits, and digits before letters. Case only breaks ties, lower case first.
    """
    return entry.name.lower().replace("_", " "), entry.name.swapcase()


def _normalize_policy(command: Command) -> None:
    for pattern in command.variables:
        check_pattern(pattern)
    command.variables = sorted(set(command.variables))
    if command.parameters:
        environment_names = [entry.name for entry in command.environment or ()]
        check_declared(command.parameters, taken=[*environment_names, *command.variables])
        command.parameters = dict(sorted(command.parameters.items()))
    if command.user is not None and not re.fullmatch(_ACCOUNT_NAME, command.user):
        raise Invalid("user must be the name of an account on the machine")
    if command.node is not None:
        check_slug("node", command.node)
    if command.locks:
        command.locks = locks.normalized_names(command.locks)
    if command.channels:
        command.channels = routing.normalized_names(command.channels)
    if command.subscription and command.packages:
        raise Invalid("a Task takes either subscription or packages")
    if command.subscription:
        _normalize_subscription(command.subscription)
    if command.packages:
        _normalize_packages(command.packages)
    if command.scripts_folder is not None:
        if command.working_directory is not UNSET:
            raise Invalid("a Task takes either workingDirectory or scriptsFolder")
        command.scripts_folder = _normalized_scripts_folder(command.scripts_folder)
    if command.folders:
        command.folders = _normalized_folders(command.folders)
    if command.read or command.write:
        command.read = _normalized_paths("read", command.read)
        command.write = _normalized_paths("write", command.write)


def is_folder_name(name: str) -> bool:
    """Return whether a name at the top of the scripts may be among a Task's `folders`."""
    is_one_name = 0 < len(name.encode(errors="replace")) <= _MAX_NAME_BYTES and "/" not in name
    is_reserved = name in _RESERVED_FOLDERS or name.startswith(".ql3")
    return is_one_name and "\0" not in name and not is_reserved


def _normalized_folders(folders: list[str]) -> list[str]:
    names = sorted({folder.removesuffix("/") for folder in folders})
    for name in names:
        if not is_folder_name(name):
            raise Invalid(
                "folders: {name!r} cannot be a job's own; give one name at the top of the scripts, "
                "or {top} for the files there, and none that ql3 keeps for itself",
                name=name[:_MAX_NAME_BYTES],
                top=TOP,
            )
    return names


def _normalized_paths(key: str, paths: list[str]) -> list[str]:
    if len(paths) > MAX_SANDBOX_PATHS:
        raise Invalid("{field} takes at most {limit} paths", field=key, limit=MAX_SANDBOX_PATHS)
    for path in paths:
        _check_path(key, path)
    # POSIX lets a path start with two slashes, which `normpath` therefore keeps.
    return sorted({posixpath.normpath("/" + path.lstrip("/")) for path in paths})


def _normalized_scripts_folder(folder: str) -> str:
    check_size("scriptsFolder", folder, MAX_PATH_SIZE)
    if folder.startswith("/") or ".." in folder.split("/"):
        raise Invalid("{folder} is no folder among the scripts, since it leads out", folder=folder)
    return posixpath.normpath(folder)


def _normalize_subscription(settings: SubscriptionSettings) -> None:
    check_id("subscription.folder", settings.folder)
    if "/" in settings.folder or settings.folder.startswith("."):
        raise Invalid("subscription.folder must be one name, which does not start with a dot")
    if not is_folder_name(settings.folder):
        raise Invalid(
            "{folder} holds ql3's own files; choose another folder", folder=settings.folder
        )
    for pattern in settings.variables:
        check_pattern(pattern)
    if settings.timezone is not UNSET:
        with error_context("subscription.timezone"):
            settings.timezone = zones.canonical(settings.timezone)


def _normalize_packages(packages: PackageList) -> None:
    for item in packages.items:
        name_of(packages.manager, item.requirement)  # This refuses a malformed requirement.
    if len({item.id for item in packages.items}) < len(packages.items):
        raise Invalid("packages: an id appears twice")
    packages.items.sort(key=lambda item: item.id)


def _read(config: Config) -> Command:
    return convert(config, Command)


BUILT_IN = (
    Descriptor(schema=QINGLONG, normalize=partial(_normalize, QingLongCommand), read=_read),
    Descriptor(schema=QL3, normalize=partial(_normalize, Command), read=_read),
)
COMMANDS = Registry("TASK", TASK_BUDGET, BUILT_IN)
