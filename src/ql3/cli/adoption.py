"""`ql3 import`."""

import gc
from collections.abc import Iterator
from typing import get_args

import click

from ql3.cli import display
from ql3.cli.display import State
from ql3.cli.session import Group, Session, options
from ql3.deployment import settings
from ql3.importers import crontab as crontabs
from ql3.importers.adopting import adopt_source
from ql3.model.adoption import DialectName
from ql3.model.errors import error_context
from ql3.operations.tasks.adoption_reports import Choices, Report, ReportLine
from ql3.qinglong.v2.adoption import installation, moving, tables

_MAX_LISTED_ROWS = 500
_VERDICT_WORDS = {
    "exact": "exact",
    "translated": "translated",
    "incomplete": "incomplete",
    "decision": "needing a decision",
    "broken": "broken",
}

_adoption_options = options(
    click.argument("path", type=click.Path(allow_dash=True, readable=False)),
    click.option(
        "--apply",
        "publish",
        is_flag=True,
        help="Create the Tasks, with their Triggers switched off, or take changes over.",
    ),
    click.option(
        "--activate/--deactivate",
        "active",
        default=None,
        help="Switch the adopted Triggers on, or off again.",
    ),
    click.option(
        "--accept",
        multiple=True,
        metavar="ROW",
        help="Adopt a row that needs a decision, or settle its conflict, as the report says.",
    ),
    click.option(
        "--node",
        metavar="NAME",
        help="In a cluster: the name or label of the node for the new Tasks, or any.",
    ),
)


@click.group("import", cls=Group)
def adopt() -> None:
    """Adopt a crontab or a QingLong 2.x installation.

    Without --apply it only reports. Stop the old scheduler before you add --activate.
    """


@adopt.command()
@_adoption_options
@click.option(
    "--tz", required=True, metavar="ZONE", help="The zone that cron ran in: see /etc/timezone."
)
@click.option(
    "--system",
    is_flag=True,
    help="Each line has a user column, as in /etc/crontab and /etc/cron.d.",
)
@click.option(
    "--dialect",
    type=click.Choice(get_args(DialectName), case_sensitive=False),
    help="The cron that ran it. Without this, a row needs a decision where crons differ.",
)
def crontab(
    session: Session,
    path: str,
    publish: bool,
    active: bool | None,
    accept: tuple[str, ...],
    node: str | None,
    tz: str,
    system: bool,
    dialect: DialectName | None,
) -> None:
    """Adopt a crontab file, standard input (-) or a folder of them.

    \b
    crontab -l > my.cron
    ql3 import crontab my.cron --tz Europe/Berlin
    ql3 import crontab my.cron --tz Europe/Berlin --apply
    crontab -r && ql3 import crontab my.cron --tz Europe/Berlin --activate
    """
    # Nothing here makes cycles, and scanning a large Source again and again takes time.
    gc.disable()
    is_local = not session.settings.server
    form = crontabs.Format(timezone=tz, system=system, local=is_local, dialect=dialect)
    source = crontabs.read(path, form, session.now_ms, packed=True)
    choices = Choices(accept=list(accept), active=active, node=node)
    with session.progress(len(source.tasks), "Adopting"):
        report = adopt_source(session.client, source, choices, publish=publish)
    _show(session, report, published=publish, active=active)


@adopt.command()
@_adoption_options
@click.option("--tz", metavar="ZONE", help="By default, the zone in QingLong's settings.")
def qinglong(
    session: Session,
    path: str,
    publish: bool,
    active: bool | None,
    accept: tuple[str, ...],
    node: str | None,
    tz: str | None,
) -> None:
    """Adopt QingLong 2.11 to 2.21 from its data folder, its database.sqlite or a data.tgz.

    \b
    ql3 import qinglong /srv/ql/data
    ql3 import qinglong /srv/ql/data --apply
    docker stop qinglong && ql3 import qinglong /srv/ql/data --apply --activate

    A later backup brings its changes, and keeps what was edited here.
    """
    # Nothing here makes cycles, and scanning a large Source again and again takes time.
    gc.disable()
    choices = Choices(accept=list(accept), active=active, node=node)
    with error_context(path), installation.opened(path) as old_installation:
        source, concurrency = tables.read(old_installation, tz, session.now_ms, packed=True)
        steps = len(source.tasks)
        if publish:
            steps += len(old_installation.files)
        with session.progress(steps, "Adopting") as advance:
            report = moving.move(
                session.client,
                old_installation,
                source,
                choices,
                publish=publish,
                progress=lambda: advance(1),
            )
    if concurrency and report.first_time:
        report.notes.append(_adopt_concurrency(session, concurrency, publish=publish))
    _show(session, report, published=publish, active=active)


def _adopt_concurrency(session: Session, concurrency: int, *, publish: bool) -> str:
    """Put QingLong's limit into the settings file if possible. Return a note for the report."""
    may_write = publish and not session.settings.server
    if may_write and settings.add_to_file(session.deployment.root, "concurrency", concurrency):
        return f"The setting concurrency is now {concurrency}, from the daemon's next start."
    return moving.limit_note(concurrency)


def _show(session: Session, report: Report, *, published: bool, active: bool | None) -> None:
    def lines() -> Iterator[str]:
        yield from _table(report, published=published)
        yield f"\n{_totals(report)}"
        yield from map(display.printable, report.notes)
        yield from _next_steps(report, published=published, active=active)

    session.wrote = bool(active and report.switched)
    session.show(report, lines)


def _table(report: Report, *, published: bool) -> Iterator[str]:
    """Yield the table of a report's rows, each with its reasons below it."""
    # In a long report, the rows that need nothing would bury those that do.
    is_long = len(report.lines) > _MAX_LISTED_ROWS

    def listed() -> Iterator[ReportLine]:
        return (line for line in report.lines if line.needs_attention or not is_long)

    results = {
        "new": "created" if published else "",
        "adopted": "adopted before",
        "left_out": "left out",
        "changed": "updated" if published else "to update",
        "conflict": "CONFLICT",
        "removed": "removed" if published else "to remove",
    }
    headings = ("ROW", "CLASS", "BECOMES", "RESULT", "SCHEDULE")
    rows = (
        (line.row, State(line.verdict), line.id, results[line.fate], line.schedule)
        for line in listed()
    )
    if_empty = "Only rows that need attention are listed." if report.lines else "It holds no job."
    table = display.table(headings, rows, if_empty)
    yield next(table)
    for line, text in zip(listed(), table, strict=True):
        yield text
        for reason in line.reasons:
            yield click.style(f"    {display.printable(reason)}", dim=True)


def _totals(report: Report) -> str:
    counts = [
        f"{report.counts.get(verdict, 0):,} {words}"
        for verdict, words in _VERDICT_WORDS.items()
        if verdict != "incomplete" or verdict in report.counts
    ]
    return ", ".join(counts) + "."


def _next_steps(report: Report, *, published: bool, active: bool | None) -> Iterator[str]:
    """Yield the report's last lines, which say what happened and what to do next."""
    if conflicts := report.counts.get("conflict"):
        yield (
            f"Conflicts, in which ql3's side is kept: {conflicts:,}. To take the source's, add "
            "--apply --accept ROW, or --accept 'file:*' for all files that differ."
        )
    if active is not None:
        direction = "on" if active else "off"
        yield f"Switched {direction} the Triggers of {report.switched:,} Tasks."
        if report.offers_changes and not published:
            yield "Add --apply for the rows and changes that are not adopted yet."
    elif not published:
        yield (
            "Nothing was written. --apply adopts all but the rows that are left out; "
            "--accept ROW adds a decided one."
        )
    elif report.status == "unchanged":
        yield "Nothing was changed." if conflicts else "Nothing to change."
    elif report.status == "created" or report.first_time:
        yield (
            "The new Triggers are switched off. "
            "Stop the old scheduler, then run this again with --activate."
        )
    else:
        yield "The changes are taken over."
