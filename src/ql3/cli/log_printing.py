"""Printing a Run's log."""

from collections.abc import Iterator

from ql3.cli import display
from ql3.cli.session import Session, note
from ql3.client import log_reading
from ql3.client.waiting import Pause


def pieces(
    session: Session,
    run_id: int,
    *,
    attempt: int | None = None,
    offset: int = 0,
    from_first_attempt: bool = False,
    pause: Pause | None = None,
) -> Iterator[str]:
    """Yield the text of a log as `log_reading.read_log` reads it, and print its remarks."""
    events = log_reading.read_log(
        session,
        run_id,
        session.zone_name if pause else "UTC",  # Only the remarks of a wait hold times.
        attempt=attempt,
        offset=offset,
        from_first_attempt=from_first_attempt,
        pause=pause,
    )
    for event in events:
        if isinstance(event, log_reading.Output | log_reading.Dropped):
            yield event.text
        else:
            note(display.printable(event.sentence))
