"""A Task as people state it, in flags, files and forms, and the way between that and its specs."""

import shlex
from typing import Any, Self

import msgspec
from msgspec import UNSET, UnsetType

from ql3.model.errors import Invalid, error_context
from ql3.model.schedules.timing import Timing, TriggerOptions, bounded_duration
from ql3.model.tasks.commands import (
    Argv,
    Command,
    Notify,
    Overlap,
    Public,
    Secret,
    Shell,
    ShellPath,
)
from ql3.model.tasks.definitions import Schemas, Task
from ql3.model.units import DAY, YEAR, format_duration
from ql3.model.variables import SecretRef

SCRIPT_ENDINGS = (".js", ".mjs", ".py", ".pyc", ".ts", ".sh")
_SEARCH_PATH = "/usr/bin/env"

# The options that Command holds under another name or in another unit.
_DURATIONS = {"timeout": "timeout_ms", "retry_delay": "retry_delay_ms", "delay": "delay_ms"}
_PLAIN = {
    name: name
    for name in ("overlap", "retries", "variables", "user", "node", "notify", "qinglong", "manage")
}
_PLAIN["cwd"] = "working_directory"


class TaskOptions(Timing, kw_only=True):
    """In an edit, null restores an option's default, and removes a key of `env`, `secrets` or `labels`."""

    name: str | UnsetType | None = UNSET
    description: str | UnsetType | None = UNSET
    command: str | list[str] | UnsetType = UNSET
    shell: ShellPath | UnsetType | None = UNSET
    cwd: str | UnsetType | None = UNSET
    env: dict[str, str | None] | UnsetType = UNSET
    variables: list[str] | UnsetType = UNSET
    secrets: dict[str, str | None] | UnsetType = UNSET
    timeout: str | UnsetType | None = UNSET
    overlap: Overlap | UnsetType = UNSET
    retries: int | UnsetType = UNSET
    retry_delay: str | UnsetType | None = UNSET
    delay: str | UnsetType | None = UNSET
    user: str | UnsetType | None = UNSET
    node: str | UnsetType | None = UNSET
    notify: Notify | UnsetType = UNSET
    qinglong: bool | UnsetType = UNSET
    manage: bool | UnsetType = UNSET
    labels: dict[str, str | None] | UnsetType = UNSET
    enabled: bool | UnsetType = UNSET
    triggers: dict[str, TriggerOptions] | UnsetType = UNSET

    def task(self, project_id: str, task_id: str, enabled: bool) -> Task:
        """Not yet numbered or normalized."""
        policy: dict[str, Any] = {"overlap": "skip"}
        policy |= {
            field: value for option, field in _PLAIN.items() if (value := getattr(self, option))
        }
        if self.qinglong is UNSET and calls_task(self.command or ""):
            policy = {"variables": ["*"], "qinglong": True} | policy
        elif self.qinglong is UNSET and calls_pull(self.command or ""):
            policy["qinglong"] = True
        for option, field in _DURATIONS.items():
            if text := getattr(self, option):
                with error_context(option):
                    policy[field] = (
                        bounded_duration(text, 1, YEAR)
                        if option == "timeout"
                        else bounded_duration(text, 0, DAY)
                    )
        environment: list[Public | Secret] = [Public(*each) for each in _present(self.env).items()]
        for name, ref in _present(self.secrets).items():
            environment.append(
                Secret(
                    name, ref if ref.startswith("qlsecret:") else str(SecretRef(project_id, ref))
                )
            )
        return Task(
            project_id=project_id,
            task_id=task_id,
            revision=1,
            name=self.name or task_id,
            description=self.description or UNSET,
            spec=Command(self._program(), environment, **policy).spec(),
            labels=_present(self.labels),
            enabled=enabled,
        )

    def _program(self) -> Argv | Shell:
        if not self.command:
            raise Invalid("command is missing; state what the Task runs")
        if isinstance(self.command, str):
            return Shell(self.command, self.shell or None)
        if self.shell:
            raise Invalid("shell: no shell reads an argument list; give the command as one line")
        file, *args = (
            self.command if self.command[0].startswith("/") else [_SEARCH_PATH, *self.command]
        )
        return Argv(file, args)

    @classmethod
    def of_task(cls, task: Task, schemas: Schemas) -> Self:
        """Only what differs from the defaults."""
        command = schemas.commands.read(task.spec)
        program = command.command
        plain = Command(program, overlap="skip")
        stated: dict[str, Any] = {}
        for option, field in (_PLAIN | _DURATIONS).items():
            if (value := getattr(command, field)) != getattr(plain, field):
                stated[option] = format_duration(value) if option in _DURATIONS else value
        if isinstance(program, Shell):
            stated |= {
                "command": program.command,
                "shell": (program.shell != "/bin/sh" and program.shell) or UNSET,
            }
        else:
            searched = (
                program.file == _SEARCH_PATH
                and program.args
                and not program.args[0].startswith("/")
            )
            stated["command"] = program.args if searched else program.argv
        for entry in command.environment or ():
            if isinstance(entry, Public):
                stated.setdefault("env", {})[entry.name] = entry.value
            else:
                ref = SecretRef.parse(entry.secret_ref)
                stated.setdefault("secrets", {})[entry.name] = (
                    entry.secret_ref if ref.version else ref.name
                )
        if not command.qinglong and (
            calls_task(stated["command"]) or calls_pull(stated["command"])
        ):
            stated["qinglong"] = False
        name = UNSET if task.name == task.task_id else task.name
        return cls(
            name=name, description=task.description, labels={**task.labels} or UNSET, **stated
        )

    def edited(self, edit: "TaskOptions") -> "TaskOptions":
        changes = {
            name: value
            for name, value in msgspec.structs.asdict(edit).items()
            if value is not UNSET
        }
        for name in changes.keys() & {"env", "secrets", "labels"}:
            changes[name] = (getattr(self, name) or {}) | changes[name]
        if isinstance(edit.command, list):
            changes.setdefault("shell", None)
        return msgspec.structs.replace(self, **changes)

    def differences(self, other: "TaskOptions") -> list[str]:
        names = zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True)
        return [key for name, key in names if getattr(self, name) != getattr(other, name)]


def _present(mapping: dict[str, str | None] | UnsetType) -> dict[str, str]:
    return {key: value for key, value in (mapping or {}).items() if value is not None}


def calls_task(command: str | list[str]) -> bool:
    """Whether it reads like `task x.py`. Taskwarrior's `task sync` does not."""
    words = command.split() if isinstance(command, str) else command
    return words[:1] == ["task"] and any(
        word.strip("'\";").endswith(SCRIPT_ENDINGS) for word in words[1:5]
    )


def calls_pull(command: str | list[str]) -> bool:
    return (command.split() if isinstance(command, str) else command)[:2] in (
        ["ql", "repo"],
        ["ql", "raw"],
    )


def command_line(command: str | list[str]) -> str:
    return command if isinstance(command, str) else shlex.join(command)
