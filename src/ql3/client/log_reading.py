"""Reading a Run's log, to its present end or as it grows, for commands and programs alike."""

from collections.abc import Iterator
from typing import NamedTuple

from ql3.client.waiting import SHORTEST_PAUSE, Caller, Pause
from ql3.operations.runs import run_logs

_LONGEST_LOG_PAUSE = 0.2
_EXPLAIN_AFTER = 0.5
"""How many seconds of silence pass before we say why a Run is waiting."""
_LONGEST_PARTIAL_CHARACTER = 3
"""A page starts up to this many bytes late, so as not to start inside a character."""


class Output(NamedTuple):
    """Text that a job printed."""

    run_id: int
    attempt: int
    text: str


class Dropped(NamedTuple):
    """A place in a log where output is missing."""

    run_id: int
    attempt: int
    size: int
    is_by_limit: bool
    """Whether the log's limit is the only cause that is known."""

    @property
    def text(self) -> str:
        """Return the line that stands in the log for what is missing."""
        if self.is_by_limit:
            return f"\n[ql3: {self.size:,} bytes dropped here, to keep the log in its limit]\n"
        return f"\n[ql3: {self.size:,} bytes are missing here]\n"


class Lost(NamedTuple):
    """Why all or part of an Attempt's log cannot be read."""

    run_id: int
    attempt: int
    sentence: str


class Remark(NamedTuple):
    """Why the Run waits, or that another has taken over."""

    sentence: str


LogEvent = Output | Dropped | Lost | Remark


def read_log(
    caller: Caller,
    run_id: int,
    timezone: str,
    *,
    attempt: int | None = None,
    offset: int = 0,
    from_first_attempt: bool = False,
    pause: Pause | None = None,
) -> Iterator[LogEvent]:
    """Yield an Attempt's log, by default the newest one's.

    With `pause` and no `attempt`, go on through retries and takeovers until the work ends.
    """
    request = run_logs.ReadLog(run_id=run_id, attempt=attempt, offset=offset)
    silent_for = 0.0
    explanation = ""
    last_seen = ""
    explained_loss = None
    while True:
        page = caller.call(run_logs.read_log, request)
        if from_first_attempt and request.attempt is None and page.attempt > 1:
            request.attempt = 1
            continue
        # Any Attempt that starts from now on belongs to what is followed.
        from_first_attempt = True
        yield from _contents(request, page)
        if page.loss and page.complete and explained_loss != (request.run_id, page.attempt):
            explained_loss = (request.run_id, page.attempt)
            yield Lost(request.run_id, page.attempt, page.loss.sentence)

        more_to_read = request.offset < page.next_offset < page.end
        request.attempt = page.attempt or None
        request.offset = page.next_offset
        if more_to_read:
            continue
        if pause is None or (page.complete and attempt):
            return

        if page.complete or not page.attempt:
            from ql3.operations.runs import run_details  # Only a reader who waits asks.

            show = run_details.ShowRun(run_id=request.run_id, timezone=timezone)
            detail = caller.call(run_details.show, show)
            if page.attempt and detail.attempt > page.attempt:
                request.attempt = page.attempt + 1
                request.offset = 0
                continue
            if page.complete and detail.taken_over_by:
                yield Remark(detail.finding.sentence)
                request = run_logs.ReadLog(run_id=detail.taken_over_by)
                continue
            if page.complete and detail.finished_at_ms is not None:
                return
            waiting = detail.state != "running" and silent_for > _EXPLAIN_AFTER
            # A new reason that lasts only one look, as when a lock changes hands, is not told.
            has_lasted = not explanation or detail.finding.sentence == last_seen
            last_seen = detail.finding.sentence
            if waiting and has_lasted and detail.finding.sentence != explanation:
                explanation = detail.finding.sentence
                yield Remark(explanation)

        # The longer a job has been silent, the less often we look.
        if page.text:
            silent_for = 0
        seconds = min(_LONGEST_LOG_PAUSE, SHORTEST_PAUSE + silent_for / 10)
        pause(seconds)
        silent_for += seconds


def _contents(request: run_logs.ReadLog, page: run_logs.LogPage) -> Iterator[Output | Dropped]:
    """Yield a page's text, after any gap between it and the place that was asked for."""
    dropped = page.offset - request.offset
    if request.offset >= 0 and dropped > _LONGEST_PARTIAL_CHARACTER:
        yield Dropped(request.run_id, page.attempt, size=dropped, is_by_limit=not page.loss)
    if page.text:
        yield Output(request.run_id, page.attempt, page.text)
