"""`ql3 task enable`, `disable` and `archive`."""

import sys
from typing import Any

import click

from ql3.cli import display, task_selection
from ql3.cli.change_display import report
from ql3.cli.display import counted
from ql3.cli.session import Command, Session
from ql3.cli.task_selection import LISTED, Chosen
from ql3.operations.tasks import switches, tasks
from ql3.operations.tasks.selections import Selection
from ql3.operations.tasks.switches import SwitchResult


@click.command(cls=Command)
@task_selection.arguments
@click.option(
    "--repin/--no-repin",
    default=True,
    help="Repin the Triggers that disabling paused. By default, yes.",
)
def enable(session: Session, repin: bool, **given: Any) -> None:
    """Switch Tasks on again, all or none. An id also brings its Task back from the archive."""
    chosen = Chosen(**given)
    if task_id := chosen.single_id():
        report(session, session.call(tasks.enable, tasks.EnableTask(task_id=task_id, repin=repin)))
        return
    result = session.call(switches.enable, switches.EnableTasks(**chosen.fields(), repin=repin))
    _report(session, result, "enabled", dry_run=chosen.dry_run)


@click.command(cls=Command)
@task_selection.arguments
def disable(session: Session, **given: Any) -> None:
    """Switch Tasks off, all or none. Waiting Runs end, with any failure so far; running ones go on.

    \b
    ql3 task disable backup report
    ql3 task disable --label team=data --dry-run
    """
    chosen = Chosen(**given)
    if task_id := chosen.single_id():
        report(session, session.call(tasks.disable, tasks.TaskWrite(task_id=task_id)))
        return
    result = session.call(switches.disable, Selection(**chosen.fields()))
    _report(session, result, "disabled", dry_run=chosen.dry_run)


@click.command(cls=Command)
@task_selection.arguments
@click.option("--yes", "-y", is_flag=True, help="With --label on a terminal, do not ask.")
def archive(session: Session, yes: bool, **given: Any) -> None:
    """Switch Tasks off and hide them, all or none. Their history stays."""
    chosen = Chosen(**given)
    if task_id := chosen.single_id():
        report(session, session.call(tasks.archive, tasks.TaskWrite(task_id=task_id)))
        return
    if chosen.labels and sys.stdin.isatty() and not (yes or chosen.dry_run):
        chosen = _confirmed(session, chosen)
    result = session.call(switches.archive, Selection(**chosen.fields()))
    _report(session, result, "archived", dry_run=chosen.dry_run)


def _confirmed(session: Session, chosen: Chosen) -> Chosen:
    """Ask before archiving, and return the ids that were shown: labels may change meanwhile."""
    preview = Selection(**chosen._replace(dry_run=True).fields())
    task_ids = session.call(switches.archive, preview).task_ids
    click.echo(display.printable(", ".join(task_ids[:LISTED])), err=True)
    if len(task_ids) > LISTED:
        click.echo(f"And {len(task_ids) - LISTED:,} more, which --dry-run lists.", err=True)
    click.confirm(f"Archive {counted(len(task_ids), 'Task')}?", abort=True, err=True)
    return Chosen(task_ids=tuple(task_ids), labels=(), dry_run=False)


def _report(session: Session, result: SwitchResult, state: str, *, dry_run: bool) -> None:
    """Show the changes, and then account for every Task that was chosen."""
    report(session, result, listed=None if dry_run else LISTED)
    if session.json:
        return
    summary = f"{counted(len(result.task_ids), 'Task')} {'would be' if dry_run else 'now'} {state}"
    if result.already:
        summary += f", {len(result.already):,} of them already before"
    if dry_run and result.already:
        summary += f": {display.printable(', '.join(result.already))}"
    click.echo(f"{summary}. Nothing was written." if dry_run else f"{summary}.")
