"""`ql3 blackout`."""

from collections.abc import Iterator

import click

from ql3.cli import completion, display
from ql3.cli.labels import parse_labels
from ql3.cli.session import Group, Session, note
from ql3.importers import text
from ql3.model import hints
from ql3.model.blackouts.blackout import Window
from ql3.model.blackouts.options import MAX_DATES_SIZE, BlackoutOptions
from ql3.model.errors import Ql3Error, error_context
from ql3.model.units import format_duration
from ql3.operations.blackouts import blackouts
from ql3.operations.blackouts.blackouts import BlackoutView


def _names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Return the names that start with what was typed, or none if they cannot be read."""
    session = context.ensure_object(Session)
    try:
        page = session.call(blackouts.list_blackouts, blackouts.ListBlackouts())
    except (Ql3Error, OSError):
        return []
    return [view.name for view in page.items if view.name.startswith(typed)]


def _labels(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    return parse_labels(pairs, advice="add two Blackouts")


@click.group(cls=Group)
def blackout() -> None:
    """Keep Tasks from starting on schedule for a while."""


@blackout.command()
@click.argument("name")
@click.option("--from", "start", metavar="TIME", help="By default, now.")
@click.option("--until", metavar="TIME", help="When it ends. A bare date is included.")
@click.option("--lasting", metavar="DURATION", help="How long it, or each window, lasts.")
@click.option("--cron", metavar="EXPR", help="When each window begins.")
@click.option(
    "--dates",
    type=click.Path(allow_dash=True, readable=False),
    help="An iCalendar file, or a date or FIRST..LAST on each line.",
)
@click.option("--tz", metavar="ZONE", help="The zone of these times. By default, this machine's.")
@click.option(
    "--task",
    "task_ids",
    metavar="ID",
    multiple=True,
    shell_complete=completion.task_ids,
    help="Cover this Task. Without --task and --label, it covers all.",
)
@click.option(
    "--label",
    "labels",
    metavar="K=V",
    multiple=True,
    callback=_labels,
    help="Cover the Tasks that have all of these labels.",
)
@click.option("--reason", metavar="TEXT", default="", help="What `ql3 why` will tell.")
@click.option("--replace", is_flag=True, help="Take the place of the Blackout with this name.")
def add(
    session: Session,
    name: str,
    start: str | None,
    until: str | None,
    lasting: str | None,
    cron: str | None,
    dates: str | None,
    tz: str | None,
    task_ids: tuple[str, ...],
    labels: dict[str, str],
    reason: str,
    replace: bool,
) -> None:
    """Add a Blackout: once, recurring, or on the dates of a file.

    Due times inside are skipped. Queued Runs, retries, followers and Backfills wait for its end.
    Running jobs go on, and a start by hand goes ahead.

    \b
    ql3 blackout add stop --lasting 2h --reason 'database failover'
    ql3 blackout add patching --cron '0 2 * * SUN' --lasting 3h --label env=prod
    ql3 blackout add holidays --dates holidays.ics --task payroll
    """
    options = BlackoutOptions(
        start=start,
        until=until,
        lasting=lasting,
        cron=cron,
        timezone=tz or session.zone_name,
        tasks=list(task_ids),
        labels=labels,
        reason=reason,
    )
    if dates is not None:
        with error_context("standard input" if dates == "-" else dates):
            options.dates = text.read(dates, MAX_DATES_SIZE)
    request = blackouts.AddBlackout(name=name, options=options, replace=replace)
    added = session.call(blackouts.add, request)

    def lines() -> Iterator[str]:
        if added.status == "unchanged":
            yield "Nothing to change."
        yield from _facts(session, added.blackout)
        for job in added.running:
            cancel = hints.command("ql3 run cancel {run}", run=job.run_id)
            proviso = " if it has started" if job.may_be_unstarted else ""
            yield display.printable(
                f"Run {job.run_id} of {job.task_id} goes on{proviso}. To stop it: {cancel}"
            )

    session.show(added, lines)
    for warning in added.warnings:
        note(f"Warning: {display.printable(warning)}")


@blackout.command("list")
@click.option("--all", "with_past", is_flag=True, help="Include those that are over.")
def list_blackouts(session: Session, with_past: bool) -> None:
    """List the Blackouts that are active or still to come."""
    views: list[BlackoutView] = []
    after: str | None = ""
    while after is not None:
        request = blackouts.ListBlackouts(after=after, all=with_past)
        page = session.call(blackouts.list_blackouts, request)
        views += page.items
        after = page.next
    headings = ("BLACKOUT", "STATE", "WINDOW", "COVERS", "AUTHOR", "REASON")
    rows = (
        (view.name, view.state, _when(session, view), _scope(view), view.author, view.reason)
        for view in views
    )
    session.show(views, lambda: display.table(headings, rows, empty="No Blackouts."))


@blackout.command()
@click.argument("name", shell_complete=_names)
def show(session: Session, name: str) -> None:
    """Show a Blackout, with its next ten windows and its earlier versions."""
    detail = session.call(blackouts.show, blackouts.ShowBlackout(name=name))

    def lines() -> Iterator[str]:
        yield from _facts(session, detail)
        if len(detail.windows) > 1:
            yield "\nNext windows:"
            yield from (f"  {_span(session, window)}" for window in detail.windows)
        for version in detail.earlier:
            yield ""
            yield from _facts(session, version)

    session.show(detail, lines)


@blackout.command()
@click.argument("name", shell_complete=_names)
def end(session: Session, name: str) -> None:
    """End a Blackout, with all its coming windows. The Runs that it held start.

    The due times that it skipped stay skipped; `ql3 gaps` lists them.
    """
    result = session.call(blackouts.end, blackouts.EndBlackout(name=name))
    is_news = result.status != "unchanged"
    session.show(result, f"Ended {name}." if is_news else f"{name} is over already.")


def _facts(session: Session, view: BlackoutView) -> Iterator[str]:
    recurrence = None
    if view.cron and view.lasting_ms:
        recurrence = f"{view.cron} ({view.timezone}), for {format_duration(view.lasting_ms)}"
    ending = session.time(view.over_at_ms)
    if view.ended_by:
        ending += f" by {view.ended_by}"
    return display.facts(
        ("Blackout", f"{view.name}, version {view.version}: {view.state}"),
        ("Window", _span(session, view.window)),
        ("Recurs", recurrence),
        ("Covers", _scope(view)),
        ("Reason", view.reason),
        ("Made", f"{session.time(view.made_at_ms)} by {view.author}"),
        ("Source", view.source),
        (
            "Ends" if view.window else "Ended",
            ending,
        ),
    )


def _span(session: Session, window: Window | None) -> str:
    if window is None:
        return ""
    return f"{session.time(window.from_ms)} to {session.time(window.until_ms)}"


def _when(session: Session, view: BlackoutView) -> str:
    """Return a Blackout's present or next window, or else when it ended."""
    if view.state in ("ended", "over"):
        return f"until {session.time(view.over_at_ms)}"
    return _span(session, view.window)


def _scope(view: BlackoutView) -> str:
    parts = list(view.task_ids)
    if view.labels:
        parts.append(" and ".join(f"{key}={value}" for key, value in view.labels.items()))
    return ", ".join(parts) or "all Tasks"
