"""Printing a Run's log as it grows, and running that one Run when no daemon does."""

import select
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from ql3.cli import display
from ql3.cli.session import Session, note
from ql3.client import following
from ql3.client.following import Pause
from ql3.client.local import LocalClient
from ql3.model import hints
from ql3.model.runs.run import Run
from ql3.operations.runs import run_details, runs
from ql3.operations.runs.starts import StartedRun

_NO_FAILURE = ("succeeded", "idle")
_CODES_WITH_REMEDY = ("denied_", "missing_")
"""How the codes start whose remedy is more than a look at the log, which was just printed."""


def started(session: Session, run: Run, wait: bool, warnings: Sequence[str] = ()) -> None:
    """Say that a Run is queued. With `wait`, print its log instead, and exit as its job did."""
    for warning in warnings:
        note(f"Warning: {display.printable(warning)}")
    if not wait:
        command = hints.command("ql3 run logs {run} -f", run=run.run_id)
        queued = f"Queued Run {run.run_id}"
        if run.due_at_ms != run.created_at_ms:
            queued += f" for {session.time(run.due_at_ms)}"
        session.show(run, f"{queued}. `{command}` follows it.")
        return
    detail = _follow(session, run.run_id, _Canceller(session, [run.run_id]))
    session.show(detail, list)
    if detail.state != "succeeded":
        _explain_end(session, detail)
    if detail.shown_state not in _NO_FAILURE:
        sys.exit(detail.exit_code or 1)


def wait_for_all(session: Session, started_runs: Sequence[StartedRun]) -> None:
    """Print the logs of several Runs one after another, and exit with 1 if any fails."""
    canceller = _Canceller(session, [run.run_id for run in started_runs])
    details = []
    for run in started_runs:
        click.secho(display.printable(f"==> {run.task_id}, Run {run.run_id}"), bold=True, err=True)
        detail = _follow(session, run.run_id, canceller, ends_line=True)
        if detail.state != "succeeded":
            _explain_end(session, detail)
        details.append(detail)
    session.show(details, list)
    failed_ids = [detail.task_id for detail in details if detail.shown_state not in _NO_FAILURE]
    idle = sum(detail.shown_state == "idle" for detail in details)
    summary = f"{len(details) - len(failed_ids) - idle:,} of {len(details):,} succeeded."
    if idle:
        summary = f"{idle:,} had nothing to do. {summary}"
    if failed_ids:
        note(display.printable(f"{summary} These did not: {', '.join(failed_ids)}."))
        sys.exit(1)
    click.echo(summary, err=True)


def _follow(
    session: Session, run_id: int, canceller: "_Canceller", *, ends_line: bool = False
) -> run_details.RunDetail:
    """Print a Run's log until it ends, and return it or the Run that took over from it.

    `ends_line` completes an unfinished last line, so that the next log starts on its own.
    """
    session.wrote = False
    last_text = "\n"
    with _standing_in_for_daemon(session, run_id) as work:

        def pause(seconds: float) -> None:
            canceller.cancel_if_interrupted()
            work(seconds)

        for text in pieces(session, run_id, from_first_attempt=True, pause=pause):
            write(text, err=session.json)
            last_text = text or last_text
    if ends_line and not last_text.endswith("\n"):
        write("\n", err=session.json)
    canceller.forget(run_id)
    return following.current_run(session, run_id, session.zone_name)


class _Canceller:
    """Makes the first Ctrl-C cancel the Runs. The second ends the command as usual."""

    def __init__(self, session: Session, run_ids: list[int]) -> None:
        self._session = session
        self._run_ids = set(run_ids)
        self._interrupted = False
        signal.signal(signal.SIGINT, self._interrupt)

    def forget(self, run_id: int) -> None:
        """Note that a Run has ended."""
        self._run_ids.remove(run_id)

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def cancel_if_interrupted(self) -> None:
        """Send the cancel. The handler cannot, since it may run in the middle of another call."""
        if self._interrupted:
            self._interrupted = False
            # The last go first, or one of them would start in the slot that another leaves.
            for run_id in sorted(self._run_ids, reverse=True):
                self._session.client.call(runs.cancel, runs.RunWrite(run_id=run_id))
            first_id, *others = sorted(self._run_ids)
            named = f"Run {first_id} and {len(others):,} more" if others else f"Run {first_id}"
            note(f"Cancelling {named}. Interrupt again to stop waiting.")


def _explain_end(session: Session, detail: run_details.RunDetail) -> None:
    """Say why a Run did not succeed."""
    note(display.printable(detail.finding.sentence))
    if detail.finding.remedy and detail.finding.code.startswith(_CODES_WITH_REMEDY):
        remedy = hints.aimed(detail.finding.remedy)
        note(f"  → {display.printable(remedy)}")


@contextmanager
def _standing_in_for_daemon(session: Session, run_id: int) -> Iterator[Pause]:
    """Yield a Pause that dispatches one Run whenever no daemon serves the local deployment."""
    if not isinstance(session.client, LocalClient):
        yield time.sleep
        return
    # Most commands that import this module never dispatch.
    from ql3.daemon.dispatcher import Dispatcher
    from ql3.daemon.node import this_node
    from ql3.qinglong.v2 import runtime

    service = session.client.service
    runtime.install(session.deployment)
    session.settings.timezone = session.zone_name
    node = this_node(session.deployment, session.now_ms)
    dispatcher = Dispatcher(service.db, session.deployment, service.schemas, node, only=run_id)
    runner = dispatcher.runner

    def work(seconds: float) -> None:
        if not session.unserved:
            # A daemon that has started meanwhile records the outcome, but only we can finish
            # handing our job over, and empty the runner's descriptors.
            runner.collect([])
        elif dispatcher.step():
            return
        select.select(runner.readers, runner.writers, [], seconds)

    try:
        yield work
    finally:
        runner.close()


def write(text: str, *, err: bool = False) -> None:
    """Print text at once and as UTF-8, whatever the locale."""
    stream = sys.stderr.buffer if err else sys.stdout.buffer
    stream.write(text.encode())
    stream.flush()


def pieces(
    session: Session,
    run_id: int,
    *,
    attempt: int | None = None,
    offset: int = 0,
    from_first_attempt: bool = False,
    pause: Pause | None = None,
) -> Iterator[str]:
    """Yield the text of a log as `following.read_log` reads it, and print its remarks."""
    events = following.read_log(
        session,
        run_id,
        session.zone_name if pause else "UTC",  # Only the remarks of a wait hold times.
        attempt=attempt,
        offset=offset,
        from_first_attempt=from_first_attempt,
        pause=pause,
    )
    for event in events:
        if isinstance(event, following.Output | following.Dropped):
            yield event.text
        else:
            note(display.printable(event.sentence))
