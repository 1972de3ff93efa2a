"""`ql3 run cancel` and `retry`."""

import click

from ql3.cli import display, queued_runs
from ql3.cli.run_arguments import required_run, run_id_of
from ql3.cli.session import Command, Session
from ql3.operations.runs import runs


@click.command(cls=Command)
@required_run
def cancel(session: Session, name: str) -> None:
    """Cancel a waiting Run, or stop a running one with TERM and then KILL."""
    result = session.call(runs.cancel, runs.RunWrite(run_id=run_id_of(session, name)))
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


@click.command(cls=Command)
@required_run
@click.option("--wait", is_flag=True, help="Stream the log, and exit with the job's code.")
def retry(session: Session, name: str, wait: bool) -> None:
    """Run a finished Run's Task again, with that due time and those parameters.

    It runs the current revision.
    """
    result = session.call(runs.retry, runs.RunWrite(run_id=run_id_of(session, name)))
    queued_runs.report(session, result.run, wait, result.warnings)
