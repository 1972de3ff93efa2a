"""Which Tasks run in the sandbox: a job has no more power than whoever wrote what it runs."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from ql3.model.access.rights import Rights
from ql3.model.errors import Forbidden, Invalid, Unsupported
from ql3.model.specs import Config
from ql3.model.tasks.commands import Command, Power, Secret
from ql3.model.tasks.definitions import Schemas, Task
from ql3.model.tasks.folders import default_folders, local_sources, named_folders

HARMLESS_FIELDS = (
    "timeout_ms",
    "overlap",
    "retries",
    "retry_delay_ms",
    "delay_ms",
    "notify",
    "channels",  # It picks among the channels that an owner made, as a label does.
    "expect_success_ms",
    "expect_duration_ms",
    "memory_bytes",
    "cpu_time_ms",
    "nice",
    "locks",
    "catch_up_ms",
)
"""What changes neither what a job runs nor what it receives. A new field counts as doing so."""


class Writer(NamedTuple):
    """Whoever writes a Task, as far as the sandbox is concerned."""

    power: Power
    """The most that a job may have if they choose what it runs."""
    scripts_paths: Sequence[str] = ()
    """The ways in which they may spell the path of the Project's scripts."""


def power_of(rights: Rights, *, job_user: str) -> Power:
    """Return a caller's power. An app or a job has the least, whomever it acts for."""
    if not rights.credential.is_personal:
        return Power.SANDBOX
    return power_of_person(is_owner=rights.allows("project.manage"), job_user=job_user)


def power_of_person(*, is_owner: bool, job_user: str) -> Power:
    """Return a person's power, given the setting `job_user`."""
    if is_owner:
        return Power.OWNER
    return Power.SANDBOX if job_user in ("", "root") else Power.JOB_USER


def command_of(task: Task | None, schemas: Schemas) -> Command | None:
    """Return what a Task runs, or None if there is no Task or this version cannot tell."""
    if task is None:
        return None
    try:
        return schemas.commands.read(task.spec)
    except Unsupported:
        return None


def does_the_same(command: Command, other: Command | None) -> bool:
    """Return whether two commands run the same, receive the same and reach the same."""
    if other is None:
        return False
    return replace(command, **{name: getattr(other, name) for name in HARMLESS_FIELDS}) == other


def uses_scripts(command: Command, scripts_paths: Sequence[str]) -> bool:
    """Return whether a command runs, or may run, something other than its writer's own words."""
    if command.qinglong or command.pull or command.scripts_folder or command.folders:
        return True
    return bool(named_folders(command, scripts_paths))


def has_inputs(command: Command, scripts_paths: Sequence[str]) -> bool:
    """Return whether a job depends on scripts or Variables, which others might change."""
    has_secrets = any(isinstance(entry, Secret) for entry in command.environment or ())
    return has_secrets or bool(command.variables) or uses_scripts(command, scripts_paths)


def default_keys(
    command: Command,
    writer: Writer,
    *,
    sandbox: bool | UnsetType,
    old: Command | None,
    was_archived: bool = False,
) -> Config:
    """Return the config keys that complete a command, given what its writer said of `sandbox`.

    `old` is what the Task ran before. Null removes a key.
    """
    depends_on_work = was_archived or sandbox is False or command.pull
    keeps_work = depends_on_work and old is not None and _keeps_work(command, old, writer)
    if was_archived and not keeps_work:
        old = None  # To its writer, this is a new Task that happens to have a used id.
    if sandbox is UNSET:
        place = _unstated_place(command, old, writer)
    elif sandbox:
        place = Power.SANDBOX
    else:
        place = _place_outside(command, old if keeps_work else None, writer)

    if place != Power.SANDBOX and (command.read or command.write):
        raise Invalid(
            "read and write widen the sandbox, and this Task runs outside it; "
            "add --sandbox, or clear them with --read '' --write ''"
        )
    keys: Config = {}
    if command.sandbox != (place == Power.SANDBOX):
        keys["sandbox"] = place == Power.SANDBOX or None
    if command.needs_job_user != (place == Power.JOB_USER):
        keys["needsJobUser"] = place == Power.JOB_USER or None
    if place != Power.OWNER and not command.folders:
        folders = default_folders(command, writer.scripts_paths)
        if folders:
            keys["folders"] = folders
    if place == Power.SANDBOX and (sources := _sources_to_read(command, old, keeps_work)):
        keys["read"] = sorted({*command.read, *sources})
    return keys


def is_sandboxed_by_default(command: Command, writer: Writer) -> bool:
    """Return whether a new Task with this command is sandboxed, if its writer does not say."""
    return _unstated_place(command, None, writer) == Power.SANDBOX


def _sources_to_read(command: Command, old: Command | None, keeps_work: bool) -> list[str]:
    """Return the paths on this machine that a pull needs. One that is unchanged gains none."""
    sources = [path for path in local_sources(command) if path not in command.read]
    if old and keeps_work:
        return [path for path in sources if path in old.read]
    return sources


def _place_of(command: Command) -> Power:
    """Return whether a command runs in the sandbox, outside it under `job_user`, or outside it."""
    if command.sandbox:
        return Power.SANDBOX
    return Power.JOB_USER if command.needs_job_user else Power.OWNER


def _keeps_work(command: Command, old: Command, writer: Writer) -> bool:
    """Return whether a command would do the same as the old one, if it ran in the same place."""
    placed = replace(command, sandbox=old.sandbox, needs_job_user=old.needs_job_user)
    if old.folders and not command.folders:
        placed.folders = default_folders(command, writer.scripts_paths)
    if old.read:
        placed.read = sorted({*command.read, *local_sources(command)})
    return does_the_same(placed, old)


def _unstated_place(command: Command, old: Command | None, writer: Writer) -> Power:
    """Return where a Task runs if its writer does not say. That never takes one out."""
    if old and old.sandbox:
        return Power.SANDBOX
    if uses_scripts(command, writer.scripts_paths):
        was_exempt = old is not None and uses_scripts(old, writer.scripts_paths)
        if not was_exempt:
            return Power.SANDBOX
    if old:
        return _place_of(old)
    if writer.power < Power.OWNER:
        return Power.SANDBOX
    return Power.JOB_USER if command.needs_job_user else Power.OWNER


def _place_outside(command: Command, same_work: Command | None, writer: Writer) -> Power:
    """Return where a Task runs that is to be outside the sandbox."""
    if command.needs_job_user:
        return Power.JOB_USER
    if writer.power != Power.JOB_USER:
        return Power.OWNER
    if same_work and not same_work.sandbox:
        return _place_of(same_work)
    return Power.JOB_USER


def check_power(task_id: str, command: Command, old: Command | None, power: Power) -> None:
    """Refuse a writer who would choose what a job with more power than theirs runs or receives."""
    if command.power <= power or does_the_same(command, old):
        return
    if command.user:
        raise Forbidden(
            "{task} runs as {user}, so only an owner (project.manage) may choose what it runs "
            "or receives; ask one",
            task=task_id,
            user=command.user,
        )
    if command.sandbox:
        raise Forbidden(
            "only an owner may widen the sandbox of {task}, or choose what it runs or receives "
            "while it is widened; ask one, or clear its paths with --read '' --write ''",
            task=task_id,
        )
    if old is None or old.sandbox:
        raise Forbidden(
            "only an owner may take {task} out of the sandbox; ask one, or use --sandbox",
            task=task_id,
        )
    raise Forbidden(
        "{task} runs outside the sandbox, so only an owner may change what it runs or receives; "
        "ask one, or add --sandbox (in a file, `sandbox: true`)",
        task=task_id,
    )
