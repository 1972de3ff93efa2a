"""`ql3 run` and `ql3 why`."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click
from msgspec.structs import replace

from ql3.cli import display, following, log_search, run_filters
from ql3.cli.completion import task_argument, task_ids
from ql3.cli.display import State
from ql3.cli.session import Command, Group, Session, note
from ql3.cli.task_display import reach_facts
from ql3.model import hints
from ql3.model.errors import NotFound, error_context
from ql3.model.fields import PAGE
from ql3.model.findings import Finding
from ql3.model.runs.exit_codes import format_exit_code
from ql3.model.runs.run import Attempt, Run
from ql3.model.schedules.timing import phrase
from ql3.model.tasks.command_text import command_line
from ql3.model.units import format_duration, format_size, parse_time
from ql3.operations.runs import explanations, runs
from ql3.operations.runs.runs import RunDetail

_LONGEST_RUN_ID = 15

optional_run = click.argument("name", metavar="[RUN]", required=False, shell_complete=task_ids)
required_run = click.argument("name", metavar="RUN", shell_complete=task_ids)
attempt_flag = click.option(
    "--attempt", type=click.IntRange(min=1), metavar="N", help="By default, the newest."
)


@click.group(cls=Group, commands=[log_search.search])
def run() -> None:
    """List Runs, read and search their logs, cancel and retry them.

    RUN is a Run's number, or a Task's id for its newest Run. Without it, the newest Run of all is
    meant.
    """


def _run_id(session: Session, name: str | None) -> int:
    """Return the Run that RUN stands for."""
    if name and name.isascii() and name.isdigit() and len(name) <= _LONGEST_RUN_ID:
        return int(name)
    newest = session.call(runs.list_runs, runs.ListRuns(task_id=name, limit=1)).items
    if newest:
        return newest[0].run_id
    if name:
        raise NotFound("{task} has no Run yet; see `ql3 why {task}`", task=name)
    raise NotFound("there is no Run yet")


def _detail(session: Session, run_id: int, attempt: int | None) -> RunDetail:
    request = runs.ShowRun(run_id=run_id, attempt=attempt, timezone=session.zone_name)
    return session.call(runs.show, request)


def _took(record: Run | Attempt, now_ms: int) -> str:
    if record.started_at_ms is None or record.state == "retry_wait":
        return ""
    until_ms = record.finished_at_ms or now_ms
    return format_duration(max(0, until_ms - record.started_at_ms), parts=2)


def _lateness(run: Run) -> str:
    if run.scheduled_for_ms and run.started_at_ms and run.attempt == 1:
        return format_duration(max(0, run.started_at_ms - run.scheduled_for_ms), parts=2)
    return ""


@run.command("list")
@run_filters.flags
@click.option(
    "--limit", "-n", type=click.IntRange(1, 10**12), default=50, metavar="N", help="By default, 50."
)
def list_runs(session: Session, limit: int, **filters: Any) -> None:
    """List Runs, newest first.

    \b
    ql3 run list --state failed --state timed_out --since 12h
    ql3 run list --since '2027-01-31 03:00' --until '2027-01-31 04:00'

    A Run is in the range if it waited or ran at any time in it, whatever its due time.
    """
    request = runs.ListRuns(**run_filters.fields(session, filters), limit=min(limit + 1, PAGE))
    listed = session.client.every(runs.list_runs, request)
    found = list(islice(listed, limit))
    headings = "RUN", "TASK", "STATE", "EXIT", "DUE", "LATE", "TOOK", "STARTED BY"
    rows = (
        (
            run.run_id,
            run.task_id,
            State(run.shown_state),
            format_exit_code(run.exit_code),
            session.time(run.due_at_ms),
            _lateness(run),
            _took(run, session.now_ms),
            run.asking_trigger_id or run.started_by,
        )
        for run in found
    )
    chosen = run_filters.described(session, filters)
    empty = f"No Runs match {chosen}." if chosen else "No Runs."
    session.show(found, lambda: display.table(headings, rows, empty))
    if not session.json and len(found) == limit and next(listed, None):
        note(f"These are the newest {limit:,}. --limit shows more.")


@run.command()
@optional_run
@attempt_flag
def show(session: Session, name: str | None, attempt: int | None) -> None:
    """Show a Run, its Attempts, and the exact revisions behind it.

    The sandbox and the script's origin are those of one Attempt.
    """
    detail = _detail(session, _run_id(session, name), attempt)

    def lines() -> Iterator[str]:
        yield from display.finding(detail.finding)
        yield ""
        yield from _run_facts(session, detail, detail.attempt_numbered(attempt))
        if detail.attempts:
            yield ""
            yield from _attempt_table(session, detail.attempts)
        for earlier in detail.attempts:
            if earlier.error and not _has_ended_run(earlier, detail):
                yield _end_report(earlier)
        yield from map(_late_report, (each for each in detail.attempts if each.late_state))
        for loss in detail.log_losses:
            yield f"Log of Attempt {loss.attempt}: {display.printable(loss.sentence)}"

    session.show(detail, lines)


def _run_facts(session: Session, detail: RunDetail, attempt: Attempt | None) -> Iterator[str]:
    def revision(name: str | None, number: int, digest: str) -> str:
        return f"{name}, revision {number}, digest {digest}"

    options = detail.task.options
    trigger = detail.trigger
    parameters = " ".join(f"{name}={value}" for name, value in detail.parameters.items())
    return display.facts(
        ("Due", session.time(detail.due_at_ms)),
        ("Cause", detail.cause),
        ("Started by", detail.started_by),
        ("Retry of" if detail.cause == "retry" else "Parent Run", detail.parent_run_id),
        ("Backfill", detail.backfill_id),
        ("Taken over by", detail.taken_over_by),
        ("Parameters", parameters),
        ("Locks", ", ".join(detail.locks)),
        ("Task", revision(detail.task_id, detail.task_revision, detail.task_content_digest)),
        ("Command", command_line(options.command or "") if options else None),
        *reach_facts(detail.reach),
        (
            "Trigger",
            revision(detail.trigger_id, trigger.revision, trigger.content_digest)
            if trigger
            else None,
        ),
        ("Script from", attempt.origin if attempt else None),
        ("Schedule", phrase(trigger.spec) if trigger and trigger.spec else None),
    )


def _attempt_table(session: Session, attempts: list[Attempt]) -> Iterator[str]:
    headings = "ATTEMPT", "STATE", "EXIT", "STARTED", "TOOK", "CPU", "MEMORY", "NODE", "VARIABLES"
    rows = (
        (
            attempt.number,
            State(attempt.state),
            format_exit_code(attempt.exit_code),
            session.time(attempt.started_at_ms),
            _took(attempt, session.now_ms),
            "" if attempt.cpu_ms is None else format_duration(attempt.cpu_ms, parts=2),
            format_size(attempt.peak_memory_bytes) if attempt.peak_memory_bytes else "",
            attempt.node,
            " ".join(f"{name}@{version}" for name, version in attempt.variables.items()),
        )
        for attempt in attempts
    )
    return display.table(headings, rows)


def _has_ended_run(attempt: Attempt, detail: RunDetail) -> bool:
    """Return whether the Run's own sentence tells how an Attempt ended."""
    return attempt.number == detail.attempt and detail.finished_at_ms is not None


def _end_report(attempt: Attempt) -> str:
    report = f"Attempt {attempt.number} ended as {attempt.state}"
    if attempt.exit_code is not None:
        report += f", with exit code {format_exit_code(attempt.exit_code)}"
    if attempt.error:
        report += f": {display.printable(attempt.error)}"
    return f"{report}."


def _late_report(attempt: Attempt) -> str:
    reported = f"{attempt.node} reported Attempt {attempt.number} as {attempt.late_state}"
    if attempt.late_exit_code is not None:
        reported += f", with exit code {format_exit_code(attempt.late_exit_code)}"
    return f"After it was given up, {reported}."


@run.command()
@optional_run
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the Run ends.")
@attempt_flag
@click.option(
    "--offset",
    type=int,
    default=0,
    metavar="BYTES",
    help="Where to start. Negative counts from the end.",
)
def logs(
    session: Session, name: str | None, follow: bool, attempt: int | None, offset: int
) -> None:
    """Print what a Run's job printed.

    \b
    ql3 run logs backup
    ql3 run logs 42 -f
    ql3 run logs 42 --offset -2000
    """
    run_id = _run_id(session, name)
    if follow and session.unserved:
        note(
            hints.sentence(
                "No daemon is running, so a Run that has not ended yet is not seen to end "
                "until `ql3 serve` runs."
            )
        )
    pause = time.sleep if follow else None
    pieces = following.pieces(session, run_id, attempt=attempt, offset=offset, pause=pause)
    if session.json:
        text = "".join(pieces)
        loss = _end_of_log(session, run_id, attempt).loss
        session.show({"runId": run_id, "text": text, "loss": loss}, "")
        return
    printed = False
    for text in filter(None, pieces):
        following.write(text)
        printed = True
    if not printed:
        _explain_empty_log(session, run_id, attempt)


def _end_of_log(session: Session, run_id: int, attempt: int | None) -> runs.LogPage:
    return session.call(runs.read_log, runs.ReadLog(run_id=run_id, attempt=attempt, offset=-1))


def _explain_empty_log(session: Session, run_id: int, attempt: int | None) -> None:
    """Say why nothing was printed, and how the Attempt stands. A loss has been named already."""
    page = _end_of_log(session, run_id, attempt)
    detail = _detail(session, run_id, attempt)
    chosen = detail.attempt_numbered(attempt)
    if chosen and chosen.number != detail.attempt:
        finding = _end_report(chosen)
    else:
        finding = display.printable(detail.finding.sentence)
    if page.loss:
        note(finding)
    elif page.end:
        note(f"The log ends at byte {page.end:,}. {finding}")
    elif page.attempt and not page.complete:
        note(f"Nothing is in the log yet. {finding}")
    else:
        note(f"No output. {finding}")


@run.command()
@required_run
def cancel(session: Session, name: str) -> None:
    """Cancel a waiting Run, or stop a running one with TERM and then KILL."""
    result = session.call(runs.cancel, runs.RunWrite(run_id=_run_id(session, name)))
    run = result.run
    if run.state == "running" and run.error:
        cause = display.printable(run.error)
        session.show(run, f"Run {run.run_id} cannot be stopped: {cause}.")
    elif run.state == "running":
        session.show(run, f"Run {run.run_id} is being stopped.")
    elif result.status == "unchanged":
        session.show(run, f"Run {run.run_id} had already ended as {run.state}.")
    else:
        session.show(run, f"Run {run.run_id} has ended as {run.state}.")


@run.command()
@required_run
@click.option("--wait", is_flag=True, help="Stream the log, and exit with the job's code.")
def retry(session: Session, name: str, wait: bool) -> None:
    """Run a finished Run's Task again, with that due time and those parameters.

    It runs the current revision.
    """
    result = session.call(runs.retry, runs.RunWrite(run_id=_run_id(session, name)))
    following.started(session, result.run, wait, result.warnings)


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
