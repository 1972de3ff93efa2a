"""`ql3 run show`."""

from collections.abc import Iterator

import click

from ql3.cli import display
from ql3.cli.display import State
from ql3.cli.run_arguments import attempt_flag, optional_run, run_id_of
from ql3.cli.run_lists import took
from ql3.cli.session import Command, Session
from ql3.model.runs.exit_codes import format_exit_code
from ql3.model.runs.run import Attempt
from ql3.model.schedules.timing import phrase
from ql3.model.tasks.command_text import command_line
from ql3.model.units import format_duration, format_size
from ql3.operations.runs import run_details
from ql3.operations.runs.run_details import RunDetail


def detail_of(session: Session, run_id: int, attempt: int | None) -> RunDetail:
    request = run_details.ShowRun(run_id=run_id, attempt=attempt, timezone=session.zone_name)
    return session.call(run_details.show, request)


@click.command(cls=Command)
@optional_run
@attempt_flag
def show(session: Session, name: str | None, attempt: int | None) -> None:
    """Show a Run, its Attempts, and the exact revisions behind it.

    The sandbox and the script's origin are those of one Attempt.
    """
    detail = detail_of(session, run_id_of(session, name), attempt)

    def lines() -> Iterator[str]:
        yield from display.finding(detail.finding)
        yield ""
        yield from _run_facts(session, detail, detail.attempt_numbered(attempt))
        if detail.attempts:
            yield ""
            yield from _attempt_table(session, detail.attempts)
        for earlier in detail.attempts:
            if earlier.error and not _has_ended_run(earlier, detail):
                yield end_report(earlier)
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
        *display.reach_facts(detail.reach),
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
            took(attempt, session.now_ms),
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


def end_report(attempt: Attempt) -> str:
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
