"""A subscription as people state it, and the way between that and its Task."""

from typing import Self

from msgspec import field

from ql3.model.fields import Record
from ql3.model.tasks.options import TaskOptions, command_line
from ql3.model.variables import check_pattern
from ql3.scripts.subscriptions.line import PullCommand, Secrets

TIMEOUT = "30m"


class Subscription(Record, kw_only=True):
    line: PullCommand
    name: str = ""
    before: str = ""
    after: str = ""
    """Shell commands around a pull."""
    variables: list[str] = field(default_factory=lambda: ["*"])
    """The names and patterns that its Tasks get."""

    def options(self, folder: str, secrets: list[str]) -> TaskOptions:
        """The options that it decides. `secrets` are the fields of Secrets that have a value."""
        self.line.check()
        for pattern in self.variables:
            check_pattern(pattern)
        return TaskOptions(
            name=self.name or folder,
            command=self.line.command(),
            qinglong=True,
            env={
                "sub_folder": folder,
                "sub_variables": " ".join(self.variables),
                "sub_before": self.before or None,
                "sub_after": self.after or None,
            },
            secrets={
                f"sub_{each}": variable_of(folder, each) if each in secrets else None
                for each in Secrets.__struct_fields__
            },
        )

    @classmethod
    def of(cls, options: TaskOptions) -> Self:
        env = options.env or {}
        return cls(
            line=PullCommand.of_command(command_line(options.command or "")),
            name=options.name or "",
            before=env.get("sub_before") or "",
            after=env.get("sub_after") or "",
            variables=variables_in(options),
        )


def variables_in(options: TaskOptions) -> list[str]:
    return ((options.env or {}).get("sub_variables", "*") or "").split()


def variable_of(folder: str, secret: str) -> str:
    """No pattern matches a name with a dot, so no script gets it."""
    return f"subscription.{folder}.{secret}"


def stored_secrets(options: TaskOptions) -> list[str]:
    return [name.removeprefix("sub_") for name in options.secrets or ()]
