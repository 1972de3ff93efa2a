"""`ql3 backfill`."""

import sys
import time
from collections.abc import Iterator

import click

from ql3.cli import display, parameter_flag
from ql3.cli.completion import task_argument, task_ids
from ql3.cli.session import Group, Session, note
from ql3.client import following
from ql3.model import hints, zones
from ql3.model.errors import Ql3Error
from ql3.model.fields import MAX_INTEGER, PAGE
from ql3.model.units import format_time
from ql3.operations.runs import backfills
from ql3.operations.runs.backfill_plans import BackfillPreview
from ql3.operations.runs.backfills import BackfillDetail

_INTERRUPTED = 130


def _backfill_ids(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Return the ids of recent Backfills that start with what was typed."""
    try:
        session = context.ensure_object(Session)
        page = session.call(backfills.list_backfills, backfills.ListBackfills())
    except (Ql3Error, OSError):
        return []
    ids = [str(view.backfill_id) for view in page.items]
    return [text for text in ids if text.startswith(typed)]


_backfill_argument = click.argument(
    "backfill_id",
    metavar="BACKFILL",
    type=click.IntRange(1, MAX_INTEGER),
    shell_complete=_backfill_ids,
)
_wait_option = click.option(
    "--wait", is_flag=True, help="Show progress until it ends, and exit with 1 unless it succeeds."
)


@click.group(cls=Group)
def backfill() -> None:
    """Run the past due times of a Task."""


@backfill.command()
@task_argument
@click.option("--from", "from_text", metavar="TIME", required=True, help="The first day or time.")
@click.option("--to", "to_text", metavar="TIME", required=True, help="The last day or time.")
@click.option("--all", "run_all", is_flag=True, help="Run those that succeeded or are unknown too.")
@click.option(
    "--parallel",
    type=click.IntRange(1, backfills.MAX_PARALLEL),
    default=1,
    metavar="N",
    help="Let so many of its Runs overlap each other.",
)
@parameter_flag.parameters
@click.option("--dry-run", is_flag=True, help="Say what would run, and start nothing.")
@_wait_option
@click.option("--yes", is_flag=True, help="Do not ask before a very large Backfill.")
def start(
    session: Session,
    task_id: str,
    from_text: str,
    to_text: str,
    run_all: bool,
    parallel: int,
    parameters: dict[str, str],
    dry_run: bool,
    wait: bool,
    yes: bool,
) -> None:
    """Run the due times of a range that have no success, oldest first.

    Both ends are included, and a date is that whole day in the Task's zone.

    \b
    ql3 backfill start etl --from 2027-01-01 --to yesterday
    """
    request = backfills.StartBackfill(
        task_id=task_id,
        from_text=from_text,
        to_text=to_text,
        timezone=session.zone_name,
        all=run_all,
        parallel=parallel,
        parameters=parameters,
        confirmed=yes,
    )
    if dry_run:
        preview = session.call(backfills.preview, request.range())
        session.show(preview, lambda: _dry_run_lines(preview))
        return
    if not yes and not session.json and sys.stdin.isatty():
        request.confirmed = _confirm_if_large(session, request)

    result = session.call(backfills.start, request)
    lines = [display.printable(sentence) for sentence in result.preview.sentences]
    if result.backfill is None:
        session.show(result, lambda: [*lines, "Nothing to run."])
        return
    backfill_id = result.backfill.backfill_id
    if result.status == "unchanged":
        lines = [f"Backfill {backfill_id} is running that range already."]
    else:
        lines.append(f"Started Backfill {backfill_id}.")
    if wait:
        click.echo("\n".join(lines), err=True)
        _follow(session, backfill_id)
        return
    command = hints.command("ql3 backfill show {backfill} --wait", backfill=backfill_id)
    session.show(result, lambda: [*lines, f"`{command}` follows it."])


def _dry_run_lines(preview: BackfillPreview) -> Iterator[str]:
    yield from map(display.printable, preview.sentences)
    for due_ms in preview.first_times:
        yield f"  {format_time(due_ms, zones.rules(preview.zone))}"
    if more := preview.to_run - len(preview.first_times):
        yield f"  and {more:,} more"


def _confirm_if_large(session: Session, request: backfills.StartBackfill) -> bool:
    """Ask before a very large Backfill, and tell whether the question was asked and affirmed."""
    preview = session.call(backfills.preview, request.range())
    if not preview.needs_confirmation:
        return False
    question = (
        f"This starts {preview.to_run:,} Runs of {display.printable(preview.task_id)}. Go on?"
    )
    return click.confirm(question, abort=True, err=True)


@backfill.command("list")
@click.argument("task_id", metavar="[ID]", required=False, shell_complete=task_ids)
@click.option("--limit", type=click.IntRange(1, PAGE), default=20, metavar="N", help="How many.")
@click.option("--after", default="", metavar="BACKFILL", help="Only those older than this one.")
def list_backfills(session: Session, task_id: str | None, limit: int, after: str) -> None:
    """List the Backfills of the Project or of one Task, newest first."""
    request = backfills.ListBackfills(
        task_id=task_id, limit=limit, after=after, timezone=session.zone_name
    )
    page = session.call(backfills.list_backfills, request)

    def lines() -> Iterator[str]:
        rows = [
            (
                view.backfill_id,
                view.task_id,
                display.State(view.state),
                session.time(view.from_ms),
                session.time(view.to_ms),
                f"{view.succeeded:,} of {view.planned:,}",
                f"{view.failed:,}",
            )
            for view in page.items
        ]
        headings = ("BACKFILL", "TASK", "STATE", "FROM", "TO", "SUCCEEDED", "FAILED")
        yield from display.table(headings, rows, empty="No Backfills.")
        if page.next:
            yield f"There are older ones; see them with --after {page.next}."

    session.show(page, lines)


@backfill.command()
@_backfill_argument
@_wait_option
@click.option("--after", default="", metavar="RUN", help="List only its Runs older than this one.")
def show(session: Session, backfill_id: int, wait: bool, after: str) -> None:
    """Show a Backfill's progress, its failures and its newest Runs."""
    if wait:
        _follow(session, backfill_id)
        return
    request = backfills.ShowBackfill(
        backfill_id=backfill_id, after=after, timezone=session.zone_name
    )
    detail = session.call(backfills.show, request)

    def lines() -> Iterator[str]:
        yield from _summary_lines(session, detail)
        yield ""
        yield from display.facts(
            ("Range", f"{session.time(detail.from_ms)} to {session.time(detail.to_ms)}"),
            ("Started by", detail.started_by or "catch-up"),
            ("Parallel", detail.parallel),
            *((f"Parameter {name}", value) for name, value in detail.parameters.items()),
        )
        rows = [
            (run.run_id, run.task_id, session.time(run.due_at_ms), display.State(run.state))
            for run in detail.runs.items
        ]
        if rows:
            yield ""
            yield from display.table(("RUN", "TASK", "FOR", "STATE"), rows)
        if detail.runs.next:
            yield f"There are older ones; see them with --after {detail.runs.next}."

    session.show(detail, lines)


def _summary_lines(session: Session, detail: BackfillDetail) -> Iterator[str]:
    """Yield how a Backfill stands, what it left out, and what is to be done about the rest."""
    yield display.printable(detail.finding.sentence)
    for finding in detail.details:
        yield from display.finding(finding)
    yield from detail.left_out
    for failure in detail.failures:
        due = session.time(failure.due_at_ms)
        yield f"{display.printable(failure.task_id)} failed for {due}, as Run {failure.run_id}."
        if failure.task_id != detail.task_id:
            # Repeating the Backfill would pass over this time, for which its own Task succeeded.
            yield display.advice(hints.command("ql3 run retry {run}", run=failure.run_id))
    if more := detail.standing_failures - len(detail.failures):
        yield f"And {more:,} more failures."
    if detail.again:
        yield display.advice(detail.again)


def _follow(session: Session, backfill_id: int) -> None:
    """Print a Backfill's progress until it has finished, and exit by its result."""
    session.wrote = False  # Its progress says so if no daemon serves.
    try:
        detail = _await_end(session, backfill_id)
    except KeyboardInterrupt:
        command = hints.command("ql3 backfill cancel {backfill}", backfill=backfill_id)
        note(f"Backfill {backfill_id} goes on. `{command}` cancels it.")
        sys.exit(_INTERRUPTED)
    session.show(detail, lambda: _summary_lines(session, detail))
    if detail.state != "succeeded":
        sys.exit(1)


def _await_end(session: Session, backfill_id: int) -> BackfillDetail:
    last_line = ""
    for detail in following.watch_backfill(session, backfill_id, session.zone_name, time.sleep):
        line = following.backfill_progress(detail)
        if detail.finished_at_ms is None and line != last_line:
            click.echo(display.printable(line), err=True)
            last_line = line
    return detail


@backfill.command()
@_backfill_argument
@click.option("--stop", is_flag=True, help="Stop its running Runs too.")
def cancel(session: Session, backfill_id: int, stop: bool) -> None:
    """Start no more Runs of a Backfill. Those that are running go on to their end."""
    request = backfills.CancelBackfill(backfill_id=backfill_id, stop=stop)
    result = session.call(backfills.cancel, request)
    session.wrote = False  # It takes effect without a daemon.
    if result.status == "unchanged":
        outcome = f"Backfill {backfill_id} had ended already."
    else:
        outcome = display.printable(result.backfill.finding.sentence)
    session.show(result, lambda: [outcome, *result.warnings])


@backfill.command()
@_backfill_argument
def dismiss(session: Session, backfill_id: int) -> None:
    """Take a Backfill's failures and its early end out of `status`. History keeps them."""
    result = session.call(backfills.dismiss, backfills.BackfillWrite(backfill_id=backfill_id))
    session.wrote = False
    session.show(result, "Nothing to dismiss." if result.status == "unchanged" else "Dismissed.")
