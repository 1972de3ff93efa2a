"""`ql3 run list`."""

from itertools import islice
from typing import Any

import click

from ql3.cli import display, run_filters
from ql3.cli.display import State
from ql3.cli.session import Command, Session, note
from ql3.model.fields import PAGE
from ql3.model.runs.exit_codes import format_exit_code
from ql3.model.runs.run import Attempt, Run
from ql3.model.units import format_duration
from ql3.operations.runs import run_lists


def took(record: Run | Attempt, now_ms: int) -> str:
    if record.started_at_ms is None or record.state == "retry_wait":
        return ""
    until_ms = record.finished_at_ms or now_ms
    return format_duration(max(0, until_ms - record.started_at_ms), parts=2)


def _lateness(run: Run) -> str:
    if run.scheduled_for_ms and run.started_at_ms and run.attempt == 1:
        return format_duration(max(0, run.started_at_ms - run.scheduled_for_ms), parts=2)
    return ""


@click.command("list", cls=Command)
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
    request = run_lists.ListRuns(**run_filters.fields(session, filters), limit=min(limit + 1, PAGE))
    listed = session.client.every(run_lists.list_runs, request)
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
            took(run, session.now_ms),
            run.asking_trigger_id or run.started_by,
        )
        for run in found
    )
    chosen = run_filters.described(session, filters)
    empty = f"No Runs match {chosen}." if chosen else "No Runs."
    session.show(found, lambda: display.table(headings, rows, empty))
    if not session.json and len(found) == limit and next(listed, None):
        note(f"These are the newest {limit:,}. --limit shows more.")
