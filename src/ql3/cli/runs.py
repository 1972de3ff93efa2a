"""`ql3 run` and `ql3 why`."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import get_args

import click
from msgspec.structs import replace

from ql3.cli import display, following
from ql3.cli.completion import task_argument, task_ids
from ql3.cli.display import State
from ql3.cli.session import Command, Group, Session, note
from ql3.model.errors import NotFound, error_context
from ql3.model.fields import PAGE
from ql3.model.runs.run import Attempt, Run, RunState
from ql3.model.schedules.timing import phrase
from ql3.model.tasks.options import command_line
from ql3.model.units import format_duration, format_size, parse_time
from ql3.operations.runs import explanations, runs

run_argument = click.argument("name", metavar="[RUN]", required=False, shell_complete=task_ids)


@click.group(cls=Group)
def run() -> None:
    """List Runs, read their logs, cancel and retry them.

    RUN is a Run's number, or a Task's id for its newest Run. Without it, the newest Run of all is meant.
    """


def _run_id(session: Session, name: str | None) -> int:
    if name and name.isascii() and name.isdigit() and len(name) < 16:
        return int(name)
    for newest in session.call(runs.list_runs, runs.ListRuns(task_id=name, limit=1)).items:
        return newest.run_id
    raise NotFound(
        f"{name} has no Run yet; see `ql3 why {name}`" if name else "there is no Run yet"
    )


def _took(record: Run | Attempt, now_ms: int) -> str:
    if record.started_at_ms is None or record.state == "retry_wait":
        return ""
    return format_duration(max(0, (record.finished_at_ms or now_ms) - record.started_at_ms), 2)


@run.command("list")
@click.option("--task", "task_id", metavar="ID", shell_complete=task_ids, help="Only this Task's.")
@click.option("--state", type=click.Choice(get_args(RunState)))
@click.option(
    "--limit", "-n", type=click.IntRange(1, 10**12), default=50, metavar="N", help="By default, 50."
)
def list_runs(session: Session, task_id: str | None, state: RunState | None, limit: int) -> None:
    """List Runs, newest first."""
    request = runs.ListRuns(task_id=task_id, state=state, limit=min(limit, PAGE))
    found = list(islice(session.client.every(runs.list_runs, request), limit))

    def row(each: Run) -> tuple[object, ...]:
        due, began = each.scheduled_for_ms, each.started_at_ms
        late = (
            format_duration(max(0, began - due), 2) if due and began and each.attempt == 1 else ""
        )
        timing = session.time(due or each.created_at_ms), late, _took(each, session.now_ms)
        return (
            each.run_id,
            each.task_id,
            State(each.state),
            each.exit_code,
            *timing,
            each.trigger_id or each.started_by,
        )

    headings = "RUN", "TASK", "STATE", "EXIT", "DUE", "LATE", "TOOK", "STARTED BY"
    session.show(found, lambda: display.table(headings, map(row, found), "No Runs."))


@run.command()
@run_argument
def show(session: Session, name: str | None) -> None:
    """Show a Run, its Attempts, and the exact revisions behind it."""
    detail = session.call(
        runs.show, runs.ShowRun(run_id=_run_id(session, name), timezone=session.zone_name)
    )

    def row(each: Attempt) -> tuple[object, ...]:
        cpu = each.cpu_ms is not None and format_duration(each.cpu_ms, 2)
        usage = (
            _took(each, session.now_ms),
            cpu or "",
            each.peak_memory_bytes and format_size(each.peak_memory_bytes),
        )
        variables = " ".join(
            f"{variable}@{version}" for variable, version in each.variables.items()
        )
        return (
            each.number,
            State(each.state),
            each.exit_code,
            session.time(each.started_at_ms),
            *usage,
            each.node,
            variables,
        )

    def lines() -> Iterator[str]:
        options, trigger = detail.task.options, detail.trigger
        yield from display.finding(detail.finding)
        yield ""
        yield from display.facts(
            ("Due", session.time(detail.scheduled_for_ms)),
            ("Started by", detail.started_by),
            ("Retry of", detail.retry_of),
            (
                "Task",
                f"{detail.task_id}, revision {detail.task_revision}, digest {detail.task_content_digest}",
            ),
            ("Command", options and command_line(options.command or "")),
            (
                "Trigger",
                trigger
                and f"{detail.trigger_id}, revision {trigger.revision}, digest {trigger.content_digest}",
            ),
            ("Script from", detail.attempts[-1].origin if detail.attempts else None),
            ("Schedule", trigger and trigger.spec and phrase(trigger.spec)),
        )
        if detail.attempts:
            yield ""
            headings = (
                "ATTEMPT",
                "STATE",
                "EXIT",
                "STARTED",
                "TOOK",
                "CPU",
                "MEMORY",
                "NODE",
                "VARIABLES",
            )
            yield from display.table(headings, map(row, detail.attempts))
        for each in detail.attempts:
            if each.late_state:
                code = (
                    "" if each.late_exit_code is None else f", with exit code {each.late_exit_code}"
                )
                yield f"After it was given up, {each.node} reported Attempt {each.number} as {each.late_state}{code}."

    session.show(detail, lines)


@run.command()
@run_argument
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the Run ends.")
@click.option("--attempt", type=click.IntRange(min=1), metavar="N", help="By default, the newest.")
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
    run_id, printed = _run_id(session, name), False
    if follow and session.unserved:
        note(
            "No daemon is running, so a Run that has not ended yet is not seen to end until `ql3 serve` runs."
        )
    pieces = following.pieces(session, run_id, attempt, offset, time.sleep if follow else None)
    if session.json:
        session.show({"runId": run_id, "text": "".join(pieces)}, "")
        return
    for text in filter(None, pieces):
        following.write(text)
        printed = True
    if not printed:
        detail = session.call(runs.show, runs.ShowRun(run_id=run_id, timezone=session.zone_name))
        note(f"No output. {display.printable(detail.finding.sentence)}")


@run.command()
@click.argument("name", metavar="RUN", shell_complete=task_ids)
def cancel(session: Session, name: str) -> None:
    """Cancel a waiting Run, or stop a running one with TERM and then KILL."""
    result = session.call(runs.cancel, runs.RunWrite(run_id=_run_id(session, name)))
    found, already = result.run, "had already" if result.status == "unchanged" else "has"
    said = "is being stopped" if found.state == "running" else f"{already} ended as {found.state}"
    session.show(found, f"Run {found.run_id} {said}.")


@run.command()
@click.argument("name", metavar="RUN", shell_complete=task_ids)
@click.option("--wait", is_flag=True, help="Stream the log, and exit with the job's code.")
def retry(session: Session, name: str, wait: bool) -> None:
    """Start a finished Run's Task again, at its current revision."""
    following.started(
        session, session.call(runs.retry, runs.RunWrite(run_id=_run_id(session, name))).run, wait
    )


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
    answer = session.call(
        explanations.why,
        explanations.WhyRequest(task_id=task_id, at_ms=at_ms, timezone=session.zone_name),
    )

    def lines() -> Iterator[str]:
        if at_ms is not None:  # The schedule's zone may not be the one that --at was read in.
            yield f"Up to {session.time(at_ms)}:"
        for each, following_one in zip(answer.findings, [*answer.findings[1:], None], strict=True):
            repeated = following_one and following_one.remedy == each.remedy
            dated = each.due_at_ms and each.code != "upcoming"
            yield from display.finding(
                replace(each, remedy=None) if repeated else each,
                f"Due {session.time(each.due_at_ms)}: " if dated else "",
            )

    session.show(answer, lines)
