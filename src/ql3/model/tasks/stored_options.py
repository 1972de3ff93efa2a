"""The way between a Task's options and the stored Task, which follows from their table."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, UnsetType

from ql3.model.errors import Invalid, error_context
from ql3.model.tasks.command_text import calls_pull, calls_task
from ql3.model.tasks.commands import (
    DEFAULT_SHELL,
    ENV_PROGRAM,
    Argv,
    Command,
    Public,
    Secret,
    Shell,
)
from ql3.model.tasks.definitions import Schemas, Task
from ql3.model.tasks.folders import default_folders
from ql3.model.tasks.options import TASK_OPTIONS, TaskOptions
from ql3.model.tasks.sandboxing import uses_scripts
from ql3.model.tasks.working_directory import cwd_of, scripts_folder_of
from ql3.model.variables import SecretRef

_DEFAULTS = Command(command=Shell(command=""), overlap="skip")
"""What a Task gets for an option that is left out. Unlike QingLong's, its Runs do not overlap."""
_STORED_OPTIONS = {option.stored_as: option for option in TASK_OPTIONS.values() if option.stored_as}


def task_of(options: TaskOptions, project_id: str, task_id: str, enabled: bool) -> Task:
    """Return the Task that these options give, not yet numbered or normalized."""
    policy = _policy(options)
    command = Command(
        command=_program(options), environment=_environment(options, project_id), **policy
    )
    return Task(
        project_id=project_id,
        task_id=task_id,
        revision=1,
        name=options.name or task_id,
        description=options.description or UNSET,
        spec=command.spec(),
        labels=_without_removed(options.labels),
        enabled=enabled,
    )


def _policy(options: TaskOptions) -> dict[str, Any]:
    """Return the fields of `Command` that single options set."""
    policy: dict[str, Any] = {"overlap": _DEFAULTS.overlap}
    for field, option in _STORED_OPTIONS.items():
        value = getattr(options, option.name)
        if value is not UNSET and value is not None and value != "":
            with error_context(option.name):
                policy[field] = option.value.to_stored(value)
    if options.cwd and (scripts_folder := scripts_folder_of(options.cwd)):
        del policy["working_directory"]
        policy["scripts_folder"] = scripts_folder
    if options.qinglong is UNSET and options.command:
        if calls_task(options.command):
            policy["qinglong"] = True
            policy["variables"] = options.variables or ["*"]
        elif calls_pull(options.command):
            policy["qinglong"] = True
    if options.pull is UNSET and policy.get("qinglong") and calls_pull(options.command or ""):
        policy["pull"] = True
    return policy


def _program(options: TaskOptions) -> Argv | Shell:
    if not options.command:
        raise Invalid("command is missing; state what the Task runs")
    if isinstance(options.command, str):
        return Shell(command=options.command, shell=options.shell or None)
    if options.shell:
        raise Invalid("shell: no shell reads an argument list; give the command as one line")
    program, *arguments = options.command
    if program.startswith("/"):
        return Argv(file=program, args=arguments)
    return Argv(file=ENV_PROGRAM, args=[program, *arguments])


def _environment(options: TaskOptions, project_id: str) -> list[Public | Secret]:
    entries: list[Public | Secret] = []
    for name, value in _without_removed(options.env).items():
        entries.append(Public(name=name, value=value))
    for name, variable in _without_removed(options.secrets).items():
        is_reference = variable.startswith("qlsecret:")
        reference = variable if is_reference else str(SecretRef(project_id, variable))
        entries.append(Secret(name=name, secret_ref=reference))
    return entries


def options_of(task: Task, schemas: Schemas, scripts_paths: Sequence[str] = ()) -> TaskOptions:
    """Return the options of a stored Task. Those that have their default are left out."""
    command = schemas.commands.read(task.spec)
    env, secrets = _split_environment(command.environment or [])
    words = typed_command(command.command)
    options = TaskOptions(
        name=UNSET if task.name == task.task_id else task.name,
        description=task.description,
        command=words,
        env=env or UNSET,
        secrets=secrets or UNSET,
        labels={**task.labels} or UNSET,
    )
    if isinstance(command.command, Shell) and command.command.shell != DEFAULT_SHELL:
        options.shell = command.command.shell or UNSET
    for field, option in _STORED_OPTIONS.items():
        stored = getattr(command, field)
        if stored != getattr(_DEFAULTS, field):
            setattr(options, option.name, option.value.from_stored(stored))
    if command.scripts_folder:
        options.cwd = cwd_of(command.scripts_folder)
    # Left out, these would be implied by the command.
    if not command.qinglong and (calls_task(words) or calls_pull(words)):
        options.qinglong = False
    if command.qinglong and not command.pull and calls_pull(words):
        options.pull = False
    if not command.sandbox and (command.needs_job_user or uses_scripts(command, scripts_paths)):
        options.sandbox = False
    if command.confined and command.folders == default_folders(command, scripts_paths):
        options.folders = UNSET
    return options


def _without_removed(pairs: dict[str, str | None] | UnsetType) -> dict[str, str]:
    if not pairs:
        return {}
    return {key: value for key, value in pairs.items() if value is not None}


def typed_command(program: Argv | Shell) -> str | list[str]:
    """Return a stored program as someone would give it."""
    if isinstance(program, Shell):
        return program.command
    if program.file == ENV_PROGRAM and program.args and not program.args[0].startswith("/"):
        return program.args
    return program.argv


def _split_environment(
    entries: list[Public | Secret],
) -> tuple[dict[str, str | None], dict[str, str | None]]:
    """Return a stored environment as the options `env` and `secrets`."""
    env: dict[str, str | None] = {}
    secrets: dict[str, str | None] = {}
    for entry in entries:
        if isinstance(entry, Public):
            env[entry.name] = entry.value
        else:
            reference = SecretRef.parse(entry.secret_ref)
            secrets[entry.name] = entry.secret_ref if reference.version else reference.name
    return env, secrets
