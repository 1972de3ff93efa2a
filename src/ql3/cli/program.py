"""The `ql3` command. A subcommand's module is imported only when it is called."""

import os
import sys
from typing import NoReturn

import click

from ql3 import __version__
from ql3.cli import display
from ql3.cli.lazy_group import LazyGroup
from ql3.cli.session import Session, common_options
from ql3.model.errors import Ql3Error
from ql3.model.json_text import error_to_json, to_json

_COMMANDS_BY_MODULE = {
    "serving": ("serve", "login"),
    "service": ("service",),
    "status": ("status",),
    "deployment": ("init",),
    "verification": ("verify",),
    "backups": ("backup", "restore"),
    "tasks": ("task",),
    "triggers": ("trigger",),
    "runs": ("run",),
    "why": ("why",),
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


@click.group(
    cls=LazyGroup,
    modules=_COMMANDS_BY_MODULE,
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


def run() -> None:
    """Run the command, and report an expected failure without a traceback."""
    session = Session()
    try:
        try:
            ql3(prog_name="ql3", obj=session)
        finally:
            session.close()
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
