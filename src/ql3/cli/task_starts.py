"""`ql3 task run`."""

from collections.abc import Iterator
from typing import Any

import click

from ql3.cli import display, parameter_flag, queued_runs, task_selection
from ql3.cli.display import counted
from ql3.cli.session import Command, Session, note, print_warnings
from ql3.cli.task_selection import LISTED, Chosen
from ql3.operations.runs import runs, starts
from ql3.operations.runs.starts import StartsResult


@click.command(cls=Command)
@task_selection.arguments
@click.option(
    "--for",
    "for_time",
    metavar="TIME",
    help="A past due time, or a day with only one, in the Task's zone.",
)
@parameter_flag.parameters
@click.option("--skip-disabled", is_flag=True, help="Of several Tasks, leave out disabled ones.")
@click.option(
    "--wait",
    is_flag=True,
    help="Stream the log, and exit with the job's code. With several: 1 unless all succeed.",
)
def run(
    session: Session,
    for_time: str | None,
    parameters: dict[str, str],
    skip_disabled: bool,
    wait: bool,
    **given: Any,
) -> None:
    """Start Tasks now, all or none. With --wait and no daemon, this command runs them.

    \b
    ql3 task run report --wait
    ql3 task run report --for 2027-01-31 --param REGION=eu
    ql3 task run --label team=data --skip-disabled --wait
    """
    chosen = Chosen(**given)
    stated: dict[str, Any] = {"parameters": parameters} if parameters else {}
    if for_time is not None:
        stated |= {"for_time": for_time, "timezone": session.zone_name}
    if task_id := chosen.single_id():
        started = session.call(runs.start, runs.StartRun(task_id=task_id, **stated))
        queued_runs.report(session, started.run, wait, started.warnings)
        return

    request = starts.StartRuns(**chosen.fields(), **stated, skip_disabled=skip_disabled)
    result = session.call(starts.start_many, request)
    _warn(result)
    if chosen.dry_run:
        session.show(result, lambda: _would_start(result))
    elif wait:
        from ql3.cli import following

        following.wait_for_all(session, result.runs)
    else:
        session.show(result, lambda: _queued(session, result, with_times=for_time is not None))


def _warn(result: StartsResult) -> None:
    print_warnings(result.warnings, LISTED)
    if result.skipped:
        note(f"Disabled, and left out: {display.printable(', '.join(result.skipped))}.")


def _would_start(result: StartsResult) -> Iterator[str]:
    yield from map(display.printable, result.task_ids)
    yield f"{counted(len(result.task_ids), 'Task')} would start. Nothing was written."


def _queued(session: Session, result: StartsResult, *, with_times: bool) -> Iterator[str]:
    rows = (
        (f"Run {run.run_id}", run.task_id, session.time(run.due_at_ms) if with_times else "")
        for run in result.runs[:LISTED]
    )
    yield from display.table((), rows)
    if len(result.runs) > LISTED:
        yield f"And {len(result.runs) - LISTED:,} more."
    yield f"Queued {counted(len(result.runs), 'Run')}."
