"""`ql3 deps`."""

import sys

import click

from ql3.cli import display, following
from ql3.cli.display import State
from ql3.cli.session import Group, Session, options
from ql3.model.packages import MANAGERS, Manager
from ql3.operations.operation import Operation, Request
from ql3.operations.runs import runs
from ql3.scripts.packages import operations
from ql3.scripts.packages.operations import ChangePackages, Installing

manager_argument = click.argument("manager", type=click.Choice(MANAGERS))
wait_option = click.option(
    "--wait/--no-wait", default=True, help="Show the log until it ends. By default, yes."
)
_change = options(
    manager_argument, click.argument("packages", nargs=-1, required=True), wait_option
)


@click.group(cls=Group)
def deps() -> None:
    """The pip and npm packages that QingLong scripts import. They are kept apart from ql3's own."""


def _run(
    session: Session,
    operation: Operation[ChangePackages, Installing],
    request: ChangePackages,
    wait: bool,
) -> None:
    started = session.call(operation, request)
    following.started(session, session.call(runs.show, runs.ShowRun(run_id=started.run_id)), wait)


@deps.command()
@_change
def add(session: Session, manager: Manager, packages: tuple[str], wait: bool) -> None:
    """Install packages, and keep them installed.

    \b
    ql3 deps add pip beautifulsoup4 'httpx>=0.27'
    ql3 deps add npm axios got@11
    """
    _run(
        session, operations.add, ChangePackages(manager=manager, packages=" ".join(packages)), wait
    )


@deps.command()
@_change
def remove(session: Session, manager: Manager, packages: tuple[str], wait: bool) -> None:
    """Uninstall packages."""
    _run(
        session,
        operations.remove,
        ChangePackages(manager=manager, packages=" ".join(packages)),
        wait,
    )


@deps.command()
@manager_argument
@wait_option
def install(session: Session, manager: Manager, wait: bool) -> None:
    """Try again whatever is listed and not installed."""
    _run(session, operations.add, ChangePackages(manager=manager, packages=""), wait)


@deps.command("list")
def list_packages(session: Session) -> None:
    """List packages, and whether each is installed."""
    found = session.call(operations.list_packages, Request())
    rows = ((each.manager, each.requirement, State(each.state), each.run_id) for each in found)
    headings = "MANAGER", "PACKAGE", "STATE", "RUN"
    session.show(
        found, lambda: display.table(headings, rows, "None. `ql3 deps add pip NAME` installs one.")
    )


@deps.command()
@manager_argument
@click.argument("url")
def mirror(session: Session, manager: Manager, url: str) -> None:
    """Install from another registry. '' returns to the usual one, and - reads the URL from standard input."""
    typed = sys.stdin.readline(8192) if url == "-" else url
    result = session.call(operations.set_mirror, operations.SetMirror(manager=manager, url=typed))
    session.show(
        result,
        f"{manager} now installs from {'that mirror' if typed.strip() else 'its usual registry'}.",
    )
