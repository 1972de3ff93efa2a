"""Printing a Run's log as it grows, and running that one Run when no daemon does."""

import select
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from ql3.cli import display
from ql3.cli.log_printing import pieces
from ql3.cli.session import Session, note
from ql3.client import following
from ql3.client.local import LocalClient
from ql3.client.waiting import Pause
from ql3.model import hints
from ql3.operations.runs import run_details, runs
from ql3.operations.runs.starts import StartedRun

_NO_FAILURE = ("succeeded", "idle")
_CODES_WITH_REMEDY = ("denied_", "missing_")
"""How the codes start whose remedy is more than a look at the log, which was just printed."""


def wait_for(session: Session, run_id: int) -> None:
    """Print a Run's log, and exit as its job did."""
    detail = _follow(session, run_id, _Canceller(session, [run_id]))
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
            display.write(text, err=session.json)
            last_text = text or last_text
    if ends_line and not last_text.endswith("\n"):
        display.write("\n", err=session.json)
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
    # With --server there is nothing to dispatch.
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
