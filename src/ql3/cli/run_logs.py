"""`ql3 run logs`."""

import time

import click

from ql3.cli import display, log_printing
from ql3.cli.run_arguments import attempt_flag, optional_run, run_id_of
from ql3.cli.session import Command, Session, note
from ql3.model import hints
from ql3.operations.runs import run_logs


@click.command(cls=Command)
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
    run_id = run_id_of(session, name)
    if follow and session.unserved:
        note(
            hints.sentence(
                "No daemon is running, so a Run that has not ended yet is not seen to end "
                "until `ql3 serve` runs."
            )
        )
    pause = time.sleep if follow else None
    pieces = log_printing.pieces(session, run_id, attempt=attempt, offset=offset, pause=pause)
    if session.json:
        text = "".join(pieces)
        loss = _end_of_log(session, run_id, attempt).loss
        session.show({"runId": run_id, "text": text, "loss": loss}, "")
        return
    printed = False
    for text in filter(None, pieces):
        display.write(text)
        printed = True
    if not printed:
        from ql3.cli import empty_logs  # It needs all of `run show`.

        empty_logs.explain(session, run_id, attempt, _end_of_log(session, run_id, attempt))


def _end_of_log(session: Session, run_id: int, attempt: int | None) -> run_logs.LogPage:
    return session.call(
        run_logs.read_log, run_logs.ReadLog(run_id=run_id, attempt=attempt, offset=-1)
    )
