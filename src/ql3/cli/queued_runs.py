"""What a command does once it has queued a Run."""

from collections.abc import Sequence

from ql3.cli.session import Session, print_warnings
from ql3.model import hints
from ql3.model.runs.run import Run


def report(session: Session, run: Run, wait: bool, warnings: Sequence[str] = ()) -> None:
    """Say that a Run is queued. With `wait`, print its log instead, and exit as its job did."""
    print_warnings(warnings, listed=None)
    if wait:
        from ql3.cli import following  # It takes as many modules again as queuing did.

        following.wait_for(session, run.run_id)
        return
    command = hints.command("ql3 run logs {run} -f", run=run.run_id)
    queued = f"Queued Run {run.run_id}"
    if run.due_at_ms != run.created_at_ms:
        queued += f" for {session.time(run.due_at_ms)}"
    session.show(run, f"{queued}. `{command}` follows it.")
