"""`ql3 task stop`."""

import click

from ql3.cli.completion import task_argument
from ql3.cli.session import Command, Session, note
from ql3.operations.runs import stops
from ql3.operations.tasks import tasks


@click.command(cls=Command)
@task_argument
def stop(session: Session, task_id: str) -> None:
    """Stop a Task's running Runs, and cancel its waiting ones. Its schedule goes on."""
    result = session.call(stops.stop, tasks.TaskWrite(task_id=task_id))
    lines = [f"Run {run_id} has been asked to stop." for run_id in result.stopping_run_ids]
    lines += [f"Run {run_id} will not start." for run_id in result.cancelled_run_ids]
    session.show(result, "\n".join(lines) or f"{task_id} has no Run under way.")
    for warning in result.warnings:
        note(warning)
