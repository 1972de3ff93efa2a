"""`ql3 deps`."""

import sys

import click

from ql3.cli import display, queued_runs
from ql3.cli.display import State
from ql3.cli.session import Group, Session, note, options
from ql3.model import hints
from ql3.model.packages import MANAGERS, Manager
from ql3.operations.operation import Request
from ql3.operations.runs import run_details
from ql3.scripts.packages import mirrors, operations
from ql3.scripts.packages.operations import ChangePackages, Installing

_MAX_URL_LENGTH = 8192

_manager_argument = click.argument("manager", type=click.Choice(MANAGERS))
_wait_option = click.option(
    "--wait/--no-wait", default=True, help="Show the log until it ends. By default, yes."
)
_change_options = options(
    _manager_argument, click.argument("packages", nargs=-1, required=True), _wait_option
)


@click.group(cls=Group)
def deps() -> None:
    """The pip and npm packages that QingLong scripts import.

    They are kept apart from ql3's own.
    """


@deps.command()
@_change_options
def add(session: Session, manager: Manager, packages: tuple[str, ...], wait: bool) -> None:
    """Install packages, and keep them installed.

    \b
    ql3 deps add pip beautifulsoup4 'httpx>=0.27'
    ql3 deps add npm axios got@11
    """
    request = ChangePackages(manager=manager, packages=" ".join(packages))
    _follow(session, session.call(operations.add, request), wait=wait)
    if wait:
        _exit_if_failed(session, request)


@deps.command()
@_change_options
def remove(session: Session, manager: Manager, packages: tuple[str, ...], wait: bool) -> None:
    """Uninstall packages. One that another needs stays until that one goes."""
    request = ChangePackages(manager=manager, packages=" ".join(packages))
    _follow(session, session.call(operations.remove, request), wait=wait)


@deps.command()
@_manager_argument
@_wait_option
def install(session: Session, manager: Manager, wait: bool) -> None:
    """Check the listed packages, repair broken ones, and try failed ones again."""
    request = ChangePackages(manager=manager, packages="")
    _follow(session, session.call(operations.add, request), wait=wait)


@deps.command("list")
def list_packages(session: Session) -> None:
    """List packages, and whether each is installed."""
    packages = session.call(operations.list_packages, Request())
    headings = ("MANAGER", "PACKAGE", "STATE", "RUN")
    rows = (
        (package.manager, package.requirement, State(package.state), package.run_id)
        for package in packages
    )
    if_empty = hints.sentence("None. `ql3 deps add pip NAME` installs one.")
    session.show(packages, lambda: display.table(headings, rows, if_empty))


@deps.command()
@_manager_argument
@click.argument("url")
def mirror(session: Session, manager: Manager, url: str) -> None:
    """Install from another registry.

    '' returns to the usual one, and - reads the URL from standard input.
    """
    if url == "-":
        url = sys.stdin.readline(_MAX_URL_LENGTH)
    result = session.call(mirrors.set_mirror, mirrors.SetMirror(manager=manager, url=url))
    registry = "that mirror" if url.strip() else "its usual registry"
    session.show(result, f"{manager} now installs from {registry}.")


def _follow(session: Session, installing: Installing, *, wait: bool) -> None:
    """Report the Run of an install, and with `wait` show its log until it ends."""
    run = session.call(run_details.show, run_details.ShowRun(run_id=installing.run_id))
    queued_runs.report(session, run, wait)


def _exit_if_failed(session: Session, request: ChangePackages) -> None:
    """Exit with 1 if a named package has failed again, which a Run with other work forgives."""
    named = operations.split(request.packages)
    failed = [
        package.requirement
        for package in session.call(operations.list_packages, Request())
        if package.manager == request.manager
        and package.requirement in named
        and package.state == "failed"
    ]
    if failed:
        note(f"Could not install {', '.join(failed)}.")
        sys.exit(1)
