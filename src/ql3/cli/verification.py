"""`ql3 verify`."""

import sys

import click

from ql3.cli import display
from ql3.cli.session import Command, Session
from ql3.operations.health import status
from ql3.operations.operation import Request


@click.command(cls=Command)
def verify(session: Session) -> None:
    """Check every digest, pin, revision chain and audit row."""
    result = session.call(status.verify, Request())
    count = len(result.problems)
    problems = "1 problem" if count == 1 else f"{count or 'no'} problems"
    summary = f"Checked {result.checked:,} revisions: {problems}."
    history = [f"History: {sentence}" for sentence in result.damaged_history]
    session.show(result, lambda: [*map(display.printable, [*result.problems, *history]), summary])
    sys.exit(1 if result.problems else 0)
