"""`ql3 import`."""

import gc
from collections.abc import Iterator

import click

from ql3.cli import display
from ql3.cli.display import State
from ql3.cli.session import Group, Session, options
from ql3.deployment import settings
from ql3.importers import crontab as crontabs
from ql3.importers.adopting import carry_out
from ql3.model.errors import error_context
from ql3.operations.tasks.adoptions import Choices, Report
from ql3.qinglong.v2.adoption import installation, moving, tables

_flow = options(
    click.argument("path", type=click.Path(allow_dash=True, readable=False)),
    click.option(
        "--apply",
        "publish",
        is_flag=True,
        help="Create the Tasks, with their Triggers switched off.",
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
        help="Adopt a row that needs a decision, as the report says.",
    ),
)


@click.group("import", cls=Group)
def adopt() -> None:
    """Adopt a crontab or a QingLong 2.x installation.

    Without --apply it only reports. Stop the old scheduler before you add --activate.
    """


@adopt.command()
@_flow
@click.option(
    "--tz", required=True, metavar="ZONE", help="The zone that cron ran in: see /etc/timezone."
)
@click.option(
    "--system",
    is_flag=True,
    help="Each line has a user column, as in /etc/crontab and /etc/cron.d.",
)
def crontab(
    session: Session,
    path: str,
    publish: bool,
    active: bool | None,
    accept: tuple[str],
    tz: str,
    system: bool,
) -> None:
    """Adopt a crontab file, standard input (-) or a folder of them.

    \b
    crontab -l > my.cron
    ql3 import crontab my.cron --tz Europe/Berlin
    ql3 import crontab my.cron --tz Europe/Berlin --apply
    crontab -r && ql3 import crontab my.cron --tz Europe/Berlin --activate
    """
    gc.disable()
    source = crontabs.read(
        path, crontabs.Format(tz, system, local=not session.settings.server), session.now_ms
    )
    with session.progress(len(source.tasks), "Adopting"):
        report = carry_out(
            session.client, source, Choices(accept=list(accept), active=active), publish=publish
        )
    _show(session, report, publish, active)


@adopt.command()
@_flow
@click.option("--tz", metavar="ZONE", help="By default, the zone in QingLong's settings.")
def qinglong(
    session: Session,
    path: str,
    publish: bool,
    active: bool | None,
    accept: tuple[str],
    tz: str | None,
) -> None:
    """Adopt QingLong 2.11 to 2.21 from its data folder, its database.sqlite or a data.tgz.

    \b
    ql3 import qinglong /srv/ql/data
    ql3 import qinglong /srv/ql/data --apply
    docker stop qinglong && ql3 import qinglong /srv/ql/data --activate
    """
    gc.disable()
    with error_context(path), installation.opened(path) as found:
        source, concurrency = tables.read(found, tz, session.now_ms)
        choices = Choices(accept=list(accept), active=active)
        with session.progress(
            len(source.tasks) + len(found.files) * publish, "Adopting"
        ) as advance:
            report = moving.move(
                session.client, found, source, choices, publish=publish, progress=lambda: advance(1)
            )
    if concurrency and report.first_time:
        report.notes.append(_carry_limit(session, concurrency, publish))
    _show(session, report, publish, active)


def _carry_limit(session: Session, concurrency: int, publish: bool) -> str:
    if (
        publish
        and not session.settings.server
        and settings.add_to_file(session.deployment.root, "concurrency", concurrency)
    ):
        return f"The setting concurrency is now {concurrency}, from the daemon's next start."
    return moving.limit_note(concurrency)


def _show(session: Session, report: Report, published: bool, active: bool | None) -> None:
    def lines() -> Iterator[str]:
        # In a long report, the rows that need nothing would bury those that do.
        shown = [
            line for line in report.lines if len(report.lines) <= 500 or line.fate == "left_out"
        ]
        fates = {
            "new": "created" if published else "",
            "adopted": "adopted before",
            "left_out": "left out",
        }
        rows = (
            (line.row, State(line.verdict), line.id, fates[line.fate], line.schedule)
            for line in shown
        )
        table = display.table(
            ("ROW", "CLASS", "BECOMES", "RESULT", "SCHEDULE"),
            rows,
            "Only rows that are left out are listed." if report.lines else "It holds no job.",
        )
        yield next(table)
        for line, text in zip(shown, table, strict=True):
            yield text
            yield from (
                click.style(f"    {display.printable(reason)}", dim=True) for reason in line.reasons
            )
        words = {
            "exact": "exact",
            "translated": "translated",
            "decision": "needing a decision",
            "broken": "broken",
        }
        yield (
            "\n"
            + ", ".join(
                f"{report.counts.get(verdict, 0):,} {word}" for verdict, word in words.items()
            )
            + "."
        )
        yield from map(display.printable, report.notes)
        yield _next_step(report, published, active)

    session.wrote = bool(active and report.switched)
    session.show(report, lines)


def _next_step(report: Report, published: bool, active: bool | None) -> str:
    if active is not None:
        waiting = " Add --apply for the rows that are not adopted yet." * bool(
            report.counts.get("new") and not published
        )
        return f"Switched {'on' if active else 'off'} the Triggers of {report.switched:,} Tasks.{waiting}"
    if not published:
        return "Nothing was written. --apply adopts all but the rows that are left out; --accept ROW adds a decided one."
    if report.status == "unchanged":
        return "Nothing to change."
    return "The new Triggers are switched off. Stop the old scheduler, then run this again with --activate."
