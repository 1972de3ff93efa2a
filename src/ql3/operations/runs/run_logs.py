"""Reading an Attempt's log."""

import codecs
from typing import Annotated

from msgspec import Meta

from ql3.model.errors import NotFound
from ql3.model.fields import MAX_INTEGER, Record, RevisionNumber, RowId
from ql3.model.runs.run import Attempt, Run
from ql3.model.utf8 import next_character
from ql3.operations.operation import Call, Request, operation
from ql3.store import (
    log_losses,
    logs,
    runs,
)
from ql3.store.log_losses import LogLoss

LOG_PAGE = 256 * 1024


class ReadLog(Request, kw_only=True):
    """Asks for a piece of a log."""

    run_id: RowId
    attempt: RevisionNumber | None = None
    offset: Annotated[int, Meta(ge=-MAX_INTEGER, le=MAX_INTEGER)] = 0
    """Counts the bytes that the job printed. A negative one counts from the end."""
    limit: Annotated[int, Meta(ge=4, le=LOG_PAGE)] = LOG_PAGE


class LogPage(Record, kw_only=True):
    """A piece of a log, and where the next one starts."""

    attempt: int = 0
    text: str = ""
    offset: int = 0
    """Where `text` starts: later than was asked, if that part was dropped."""
    next_offset: int = 0
    end: int = 0
    complete: bool
    """Nothing more will follow in this Attempt."""
    expired: bool = False
    loss: LogLoss | None = None
    """Why output is missing. Without one, a complete log that is empty had no output."""


@operation("run.log", "run.read")
def read_log(call: Call, request: ReadLog) -> LogPage:
    """A piece of an Attempt's log, by default the newest Attempt's. No character is ever split."""
    run = runs.get(call.db, call.project_id, request.run_id)
    if request.attempt == run.attempt + 1 and (run.finished_at_ms is None or run.stop_reason):
        # The reader may have seen a claim that has been taken back since.
        return LogPage(attempt=request.attempt, complete=run.finished_at_ms is not None)
    if attempt := chosen_attempt(run, runs.attempts(call.db, run.run_id), request.attempt):
        return _log_page(call, attempt, request)
    return LogPage(complete=run.finished_at_ms is not None)


def chosen_attempt(run: Run, attempts: list[Attempt], number: int | None) -> Attempt | None:
    """Return the Attempt with a number, or else the newest. A Run may have none yet."""
    by_number = {attempt.number: attempt for attempt in attempts}
    if number and number not in by_number:
        raise NotFound(
            "Run {run} has no Attempt {attempt}; see `ql3 run show {run}`",
            run=run.run_id,
            attempt=number,
        )
    return by_number.get(number or run.attempt)


def _log_page(call: Call, attempt: Attempt, request: ReadLog) -> LogPage:
    key = attempt.run_id, attempt.number
    piece, end = logs.read(call.db, call.deployment, key, request.offset, request.limit)
    next_offset = piece.offset + len(piece.data)
    complete = attempt.finished_at_ms is not None and next_offset >= end
    ends_at_gap = next_offset < end and len(piece.data) < request.limit

    cut = next_character(piece.data, 0) if piece.offset else 0
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(piece.data[cut:], final=complete)
    # A character that the piece cuts in two is read again with the next one. At a gap its rest
    # never comes, so its start is dropped too.
    if not ends_at_gap:
        undecoded, _ = decoder.getstate()
        next_offset -= len(undecoded)
    return LogPage(
        attempt=attempt.number,
        text=text,
        offset=piece.offset + cut,
        next_offset=next_offset,
        end=end,
        complete=complete,
        expired=attempt.log_expired,
        loss=log_losses.find(call.db, call.deployment, key),
    )
