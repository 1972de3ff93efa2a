"""A group that imports only the module of the command that is called."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import click

from ql3.cli.repeats import RefusesRepeats


class LazyGroup(RefusesRepeats, click.Group):
    """A group whose `modules` name the commands of each module of `ql3.cli`."""

    def __init__(self, *, modules: Mapping[str, Sequence[str]], **options: Any) -> None:
        super().__init__(**options)
        self._module_of = {name: module for module, names in modules.items() for name in names}

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the commands' names, in the order of the help."""
        return list(self._module_of)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import the module that has this command, and return its first one of that name."""
        if cmd_name not in self._module_of:
            return None
        module = import_module(f"ql3.cli.{self._module_of[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Find the command that was typed, and suggest another if it looks like a slip."""
        typed = args[0]
        if typed not in self._module_of and not ctx.resilient_parsing:
            from difflib import get_close_matches

            similar = get_close_matches(typed, self._module_of, n=1)
            if similar:
                ctx.fail(f"No such command {typed!r}. Did you mean {similar[0]!r}?")
        return super().resolve_command(ctx, args)
