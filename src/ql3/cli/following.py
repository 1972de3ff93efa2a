"""Printing a Run's log as it grows, and running that one Run when no daemon does."""

import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ql3.cli import display
from ql3.cli.session import Session, note
from ql3.client.local import LocalClient
from ql3.model.runs.run import Run
from ql3.operations.runs import runs

Pause = Callable[[float], None]


def started(session: Session, run: Run, wait: bool) -> None:
    if not wait:
        session.show(run, f"Queued Run {run.run_id}. `ql3 run logs {run.run_id} -f` follows it.")
        return
    session.wrote = interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, interrupt)
    with _runner(session, run) as work:

        def pause(seconds: float) -> None:
            nonlocal interrupted
            if interrupted:
                interrupted = False
                session.client.call(runs.cancel, runs.RunWrite(run_id=run.run_id))
                note(f"Cancelling Run {run.run_id}. Interrupt again to stop waiting.")
            work(seconds)

        for text in pieces(session, run.run_id, pause=pause):
            write(text, err=session.json)
    detail = session.call(runs.show, runs.ShowRun(run_id=run.run_id))
    session.show(detail, list)
    if detail.state != "succeeded":
        note(display.printable(detail.finding.sentence))
        if "package" in detail.finding.values:
            note(f"  → {display.printable(detail.finding.remedy)}")
        sys.exit(detail.exit_code or 1)


@contextmanager
def _runner(session: Session, run: Run) -> Iterator[Pause]:
    """What to do between looks at the log: sleep, or stand in for the daemon whenever there is none."""
    if not isinstance(session.client, LocalClient):
        yield time.sleep
        return
    from ql3.daemon.dispatcher import Dispatcher
    from ql3.daemon.loop import this_node
    from ql3.qinglong.v2 import runtime

    service = session.client.service
    runtime.install(session.deployment)
    session.settings.timezone = session.zone_name
    node = this_node(session.deployment, session.now_ms)
    dispatcher = Dispatcher(service.db, session.deployment, service.schemas, node, only=run.run_id)

    def work(seconds: float) -> None:
        if not (session.unserved and dispatcher.step()):
            dispatcher.supervisor.receive()
            select.select([*filter(None, [dispatcher.supervisor.replies])], [], [], seconds)

    try:
        yield work
    finally:
        dispatcher.supervisor.close()


def write(text: str, *, err: bool = False) -> None:
    stream = (sys.stderr if err else sys.stdout).buffer
    stream.write(text.encode())
    stream.flush()


def pieces(
    session: Session,
    run_id: int,
    attempt: int | None = None,
    offset: int = 0,
    pause: Pause | None = None,
) -> Iterator[str]:
    """An Attempt's log. With `pause`, also all that follows, through any retries, until the Run ends."""
    request, quiet, told = runs.ReadLog(run_id=run_id, attempt=attempt, offset=offset), 0.0, ""
    while True:
        page = session.call(runs.read_log, request)
        if page.expired:
            note("This log is no longer kept.")
        if 0 <= request.offset < page.offset - 3:
            yield f"\n[ql3: {page.offset - request.offset:,} bytes dropped here, to keep the log in its limit]\n"
        yield page.text
        advanced = page.next_offset > request.offset
        request.attempt, request.offset = page.attempt or None, page.next_offset
        if advanced and page.next_offset < page.end:
            continue
        if not pause or (page.complete and attempt):
            return
        if page.complete or not page.attempt:
            detail = session.call(
                runs.show, runs.ShowRun(run_id=run_id, timezone=session.zone_name)
            )
            if page.attempt and detail.attempt > page.attempt:
                request.attempt, request.offset = page.attempt + 1, 0
                continue
            if page.complete and detail.finished_at_ms is not None:
                return
            if quiet > 0.5 and detail.finding.sentence != told and detail.state != "running":
                note(display.printable(told := detail.finding.sentence))
        quiet = 0 if page.text else quiet
        pause(step := min(0.2, 0.01 + quiet / 10))
        quiet += step
