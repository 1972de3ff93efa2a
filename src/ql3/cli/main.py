"""The `ql3` command. A subcommand's module is imported only when it is called."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from ql3 import __version__
from ql3.cli import display
from ql3.cli.repeats import RefusesRepeats
from ql3.cli.session import Session, common_options
from ql3.model.errors import Ql3Error
from ql3.model.json_text import error_to_json, to_json

_COMMANDS_BY_MODULE = {
    "serving": ("serve", "login"),
    "service": ("service",),
    "status": ("status",),
    "deployment": ("init", "verify"),
    "backups": ("backup", "restore"),
    "tasks": ("task",),
    "triggers": ("trigger",),
    "runs": ("run", "why"),
    "gaps": ("gaps",),
    "blackouts": ("blackout",),
    "chains": ("chain",),
    "backfills": ("backfill",),
    "locks": ("lock",),
    "outages": ("outages",),
    "schedules": ("next",),
    "validation": ("validate",),
    "manifests": ("apply",),
    "exports": ("export",),
    "schema": ("schema",),
    "adoption": ("import",),
    "variables": ("var",),
    "channels": ("notify",),
    "scripts": ("script",),
    "subscriptions": ("subscription",),
    "packages": ("deps",),
    "apps": ("app",),
    "access": ("project", "user", "audit"),
    "credentials": ("token", "credential", "pepper"),
    "cluster": ("cluster",),
    "completion": ("completion",),
}


class _LazyGroup(RefusesRepeats, click.Group):
    """The top-level commands, each imported on use."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the commands' names, in the order of the help."""
        return [name for names in _COMMANDS_BY_MODULE.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import the module that has this command, and return the command."""
        for module_name, names in _COMMANDS_BY_MODULE.items():
            if cmd_name in names:
                return _commands_in(module_name)[cmd_name]
        return None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Find the command that was typed, and suggest another if it looks like a slip."""
        typed = args[0]
        names = self.list_commands(ctx)
        if typed not in names and not ctx.resilient_parsing:
            from difflib import get_close_matches

            similar = get_close_matches(typed, names, n=1)
            if similar:
                ctx.fail(f"No such command {typed!r}. Did you mean {similar[0]!r}?")
        return super().resolve_command(ctx, args)


def _commands_in(module_name: str) -> dict[str | None, click.Command]:
    """Return a module's commands by name. Of two with one name, the first counts."""
    # Imports leave no garbage, but make so many objects that the collector would keep looking.
    gc.disable()
    try:
        module = importlib.import_module(f"ql3.cli.{module_name}")
    finally:
        gc.enable()
    commands: dict[str | None, click.Command] = {}
    for value in vars(module).values():
        if isinstance(value, click.Command):
            commands.setdefault(value.name, value)
    return commands


@click.group(
    cls=_LazyGroup,
    params=common_options(hidden=False),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="ql3 %(version)s")
def ql3() -> None:
    """Run commands on schedules, and say for every due time what happened and why.

    \b
    ql3 serve
    ql3 task add backup --cron '0 3 * * *' -- restic backup /srv
    ql3 run list
    ql3 why backup

    The options below work on every command, before or after its name.
    """


def main() -> None:
    """Run the command, and report an expected failure without a traceback."""
    # Modules are no garbage. Scanning them, above all at exit, takes a sixth of a command's time.
    gc.freeze()
    session = Session()
    try:
        try:
            ql3(prog_name="ql3", obj=session)
        finally:
            session.close()
            gc.freeze()
    except Ql3Error as error:
        _fail(session, error)
    except OSError as error:
        _fail(session, _from_os_error(error))
    except MemoryError as error:
        error.__traceback__ = None  # Its frames hold all that was read, and printing needs room.
        error.__context__ = None
        shortage = Ql3Error(
            "there is not enough memory for this; split the input, or give ql3 more memory",
            code="OUT_OF_MEMORY",
        )
        _fail(session, shortage)


def _from_os_error(error: OSError) -> Ql3Error:
    """Word a failure of the system, with the file that it concerns."""
    if error.filename:
        return Ql3Error("{path}: {cause}", path=os.fsdecode(error.filename), cause=error.strerror)
    return Ql3Error("{cause}", cause=error.strerror or str(error))


def _fail(session: Session, error: Ql3Error) -> NoReturn:
    """Print an error on standard error, and exit."""
    document = error_to_json(error)
    message = display.printable(document["message"])
    if session.json:
        click.echo(to_json(document | {"message": message}).decode(), err=True)
    else:
        click.echo(f"ql3: {message}", err=True)
    sys.exit(session.failure_code)
