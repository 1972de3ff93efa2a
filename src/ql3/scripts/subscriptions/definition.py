"""A subscription's settings, and their conversion to and from the options of its Task."""

from typing import Self

from msgspec import UnsetType, field

from ql3.model.fields import Record
from ql3.model.tasks.command_text import command_line
from ql3.model.tasks.commands import SubscriptionSettings
from ql3.model.tasks.options import TaskOptions
from ql3.model.variables import check_pattern
from ql3.scripts.subscriptions.line import PullCommand, Secrets

TIMEOUT = "30m"
"""How long a new subscription's pull may take."""
LEFT_OVER_KEYS = ("sub_folder", "sub_variables", "sub_before", "sub_after")
"""Release 0.1.0 kept a subscription's settings in these keys of its environment."""


class Subscription(Record, kw_only=True):
    """What a subscription pulls, and what its Tasks may see."""

    line: PullCommand
    name: str = ""
    before: str = ""
    """A shell command to run before each pull."""
    after: str = ""
    """A shell command to run after each pull."""
    variables: list[str] = field(default_factory=lambda: ["*"])
    """The names and patterns of the Variables that its Tasks get."""

    def options(self, folder: str, secrets: list[str], timezone: str | UnsetType) -> TaskOptions:
        """Check the settings, and return the options that they give the subscription's Task.

        `secrets` names the fields of Secrets that have a stored value. `timezone` is kept for the
        scripts' schedules, since an interval holds none.
        """
        self.line.check()
        for pattern in self.variables:
            check_pattern(pattern)
        return TaskOptions(
            name=self.name or folder,
            command=self.line.command(),
            qinglong=True,
            pull=True,
            subscription=SubscriptionSettings(
                folder=folder,
                before=self.before,
                after=self.after,
                variables=self.variables,
                timezone=timezone,
            ),
            secrets={
                f"sub_{name}": variable_of(folder, name) if name in secrets else None
                for name in Secrets.__struct_fields__
            },
        )

    @classmethod
    def from_options(cls, options: TaskOptions, settings: SubscriptionSettings) -> Self:
        """Read the settings from a Task's options. Raise Invalid if its command is no pull."""
        return cls(
            line=PullCommand.from_command(command_line(options.command or "")),
            name=options.name or "",
            before=settings.before,
            after=settings.after,
            variables=settings.variables,
        )


def variable_of(folder: str, secret: str) -> str:
    """Return the name of the Variable that holds one of a subscription's secrets.

    No pattern matches a name with a dot, so no script gets it.
    """
    return f"subscription.{folder}.{secret}"


def stored_secrets(options: TaskOptions) -> list[str]:
    """Return the fields of Secrets that have a value, given the options of the Task."""
    return [name.removeprefix("sub_") for name in options.secrets or ()]
