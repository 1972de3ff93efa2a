"""The `ql3` command. A subcommand's module is imported only when it is called."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from ql3 import __version__
from ql3.cli import display
from ql3.cli.session import Session, common_options
from ql3.model.errors import Ql3Error
from ql3.model.json_text import to_json

_MODULES = {
    "serving": ("serve", "login"),
    "service": ("service",),
    "deployment": ("init", "status", "verify", "backup", "restore"),
    "tasks": ("task",),
    "triggers": ("trigger",),
    "runs": ("run", "why"),
    "schedules": ("next",),
    "manifests": ("apply", "export"),
    "adoption": ("import",),
    "variables": ("var",),
    "channels": ("notify",),
    "subscriptions": ("subscription",),
    "packages": ("deps",),
    "apps": ("app",),
    "access": ("project", "user", "token", "credential", "pepper", "audit"),
    "cluster": ("cluster",),
    "completion": ("completion",),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _MODULES.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in _MODULES.items():
            if cmd_name in names:
                found = vars(importlib.import_module(f"ql3.cli.{module}")).values()
                return next(
                    each
                    for each in found
                    if isinstance(each, click.Command) and each.name == cmd_name
                )
        return None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in (names := self.list_commands(ctx)) and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for close in get_close_matches(args[0], names, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close!r}?")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands,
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
    gc.freeze()  # Modules are no garbage. Scanning them, above all at the exit, takes a sixth of a command's time.
    session = Session()
    try:
        try:
            ql3(prog_name="ql3", obj=session)
        finally:
            session.close()
            gc.freeze()
    except Ql3Error as error:
        _fail(session, error.code, str(error))
    except OSError as error:
        _fail(
            session,
            "FAILED",
            f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error),
        )


def _fail(session: Session, code: str, message: str) -> NoReturn:
    message = display.printable(message.encode(errors="replace").decode())
    text = (
        to_json({"code": code, "message": message}).decode() if session.json else f"ql3: {message}"
    )
    click.echo(text, err=True)
    sys.exit(1)
