"""`ql3 outages`."""

from collections.abc import Iterator

import click

from ql3.cli import display
from ql3.cli.session import Command, Session
from ql3.model.errors import error_context
from ql3.model.units import parse_time
from ql3.operations.health import outages


@click.command("outages", cls=Command)
@click.option("--until", metavar="TIME", help="Only those that began before this time.")
def list_outages(session: Session, until: str | None) -> None:
    """List the times in which a daemon could not work, and why.

    The newest come first. For trouble that still lasts, see `ql3 status`.
    """
    with error_context("--until"):
        until_ms = None if until is None else parse_time(until, session.now_ms, session.zone)
    request = outages.OutagesRequest(until_ms=until_ms, timezone=session.zone_name)
    page = session.call(outages.list_outages, request)

    def lines() -> Iterator[str]:
        for outage in page.items:
            yield display.printable(outage.finding.sentence)
        if not page.items:
            yield "No Outage is recorded."
        if page.next:
            yield "There are older ones; see them with --until."

    session.show(page, lines)
