"""Following a Run or a Backfill to its end, for the commands and for programs alike."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ql3.client.waiting import SHORTEST_PAUSE, Caller, Pause
from ql3.operations.runs import run_details

if TYPE_CHECKING:
    from ql3.operations.runs.backfills import BackfillDetail


_LONGEST_PAUSE = 1.0


def current_run(caller: Caller, run_id: int, timezone: str) -> run_details.RunDetail:
    """Return the Run that holds the state of a Run's work: itself, or one that took over."""
    detail = _last_successor(caller, run_id, timezone)
    if detail.run_id != run_id and detail.state == "cancelled":
        # Cancelling a takeover gives the work back to the Run that last failed at it. That may
        # have happened after we had passed that Run.
        return _last_successor(caller, run_id, timezone)
    return detail


def _last_successor(caller: Caller, run_id: int, timezone: str) -> run_details.RunDetail:
    while True:
        detail = caller.call(
            run_details.show, run_details.ShowRun(run_id=run_id, timezone=timezone)
        )
        if not detail.taken_over_by:
            return detail
        run_id = detail.taken_over_by


def watch_run(
    caller: Caller, run_id: int, timezone: str, pause: Pause
) -> Iterator[run_details.RunDetail]:
    """Yield how a Run's work stands, through retries and takeovers. The last one has finished."""
    for seconds in _growing_pauses():
        detail = current_run(caller, run_id, timezone)
        yield detail
        if detail.finished_at_ms is not None:
            return
        pause(seconds)


def watch_backfill(
    caller: Caller, backfill_id: int, timezone: str, pause: Pause
) -> Iterator["BackfillDetail"]:
    """Yield how a Backfill stands, again and again. The last one has finished."""
    from ql3.operations.runs import backfills  # The commands for Runs have no use for it.

    request = backfills.ShowBackfill(backfill_id=backfill_id, timezone=timezone)
    for seconds in _growing_pauses():
        detail = caller.call(backfills.show, request)
        yield detail
        if detail.finished_at_ms is not None:
            return
        pause(seconds)


def backfill_progress(detail: "BackfillDetail") -> str:
    """Say in one line how far an unfinished Backfill is, and what it waits for."""
    sentences = [finding.sentence for finding in detail.details]
    if detail.finding.code != "backfill_running":
        sentences.insert(0, detail.finding.sentence)
    done = detail.succeeded + detail.failed
    return " ".join([f"{done:,} of {detail.planned:,}, {detail.failed:,} failed.", *sentences])


def _growing_pauses() -> Iterator[float]:
    """Yield pauses without end, each a tenth of the time waited so far, within bounds."""
    waited = 0.0
    while True:
        seconds = min(_LONGEST_PAUSE, SHORTEST_PAUSE + waited / 10)
        yield seconds
        waited += seconds
