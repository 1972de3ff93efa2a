"""A Run's log for programs: the pieces of every Attempt, within the limits of a wait."""

import time
from collections.abc import Iterator

from ql3.client import following, log_reading
from ql3.sdk import _results
from ql3.sdk._results import LogPiece
from ql3.sdk._waiting import Wait

_SECONDS_BETWEEN_LOOKS = 1


def follow(wait: Wait, run_id: int, timezone: str) -> Iterator[LogPiece]:
    """Yield a log until the Run's work has ended. The timeout never cuts that of finished work."""
    has_finished = False
    looked_at = time.monotonic()

    def look_at_run() -> None:
        nonlocal has_finished, looked_at
        detail = following.current_run(wait, run_id, timezone)
        wait.note_run(detail)
        has_finished = detail.finished_at_ms is not None
        looked_at = time.monotonic()

    def pause(seconds: float) -> None:
        if wait.is_overdue or time.monotonic() - looked_at > _SECONDS_BETWEEN_LOOKS:
            look_at_run()
        if has_finished:
            time.sleep(seconds)
        else:
            wait.pause(seconds)

    for event in log_reading.read_log(wait, run_id, timezone, from_first_attempt=True, pause=pause):
        if not isinstance(event, log_reading.Remark):
            yield _results.log_piece(event)
        # A job that prints faster than its log is read leaves no pause to notice the timeout in.
        if wait.is_overdue and not has_finished:
            pause(0)
