"""`ql3 why`."""

from collections.abc import Iterator

import click
from msgspec.structs import replace

from ql3.cli import display
from ql3.cli.completion import task_argument
from ql3.cli.session import Command, Session
from ql3.model.errors import error_context
from ql3.model.findings import Finding
from ql3.model.units import parse_time
from ql3.operations.runs import explanations


@click.command(cls=Command)
@task_argument
@click.option("--at", metavar="TIME", help="Explain the last due time up to this one.")
def why(session: Session, task_id: str, at: str | None) -> None:
    """Say why a Task ran, waits or did not run.

    \b
    ql3 why backup
    ql3 why backup --at 03:00
    ql3 why backup --at '2027-01-31 03:00'
    """
    zone = session.zone
    with error_context("--at"):
        at_ms = None if at is None else parse_time(at, session.now_ms, zone)
    request = explanations.WhyRequest(task_id=task_id, at_ms=at_ms, timezone=session.zone_name)
    explanation = session.call(explanations.why, request)

    def lines() -> Iterator[str]:
        if at_ms is not None:  # The schedule's zone may not be the one that --at was read in.
            yield f"Up to {session.time(at_ms)}:"
        yield from _finding_lines(session, explanation.findings)

    session.show(explanation, lines)


def _finding_lines(session: Session, findings: list[Finding]) -> Iterator[str]:
    """Yield each Finding with its due time. Neighbours with one remedy show it once."""
    for finding, following_one in zip(findings, [*findings[1:], None], strict=True):
        if following_one and following_one.remedy == finding.remedy:
            finding = replace(finding, remedy=None)
        is_dated = finding.due_at_ms and finding.code != "upcoming"
        prefix = f"Due {session.time(finding.due_at_ms)}: " if is_dated else ""
        yield from display.finding(finding, prefix=prefix)
