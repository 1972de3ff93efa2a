"""The daemon's log: a line on standard error for each event.

    2027-01-04 12:00:00 INFO run.started run=7 task=backup attempt=1

The schedule matters more than the log. So lines that cannot be written are dropped and counted,
and neither a full disk nor a closed or stalled pipe holds the daemon up.
"""

import json
import logging
import select
import sys
import time
from collections import deque
from functools import lru_cache

from ql3.daemon import events
from ql3.daemon.events import Event

_STANDARD_ERROR = 2
_MAX_VALUE_LENGTH = 500
_MAX_WAITING_LINES = 2000
_WRITE_EVERY_LINES = 100
_BATCH_SIZE = select.PIPE_BUF
"""A pipe that can be written at all takes this many bytes without blocking."""
_NEEDS_QUOTES = frozenset(' "=\\')


class _Handler(logging.Handler):
    """Gathers lines, and writes them in batches whenever standard error can take them."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[str] = deque()
        self.dropped = 0

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._waiting) < _MAX_WAITING_LINES:
            self._waiting.append(self.format(record) + "\n")
        else:
            self.dropped += 1
        if len(self._waiting) % _WRITE_EVERY_LINES == 0:
            self.write_waiting()

    def format(self, record: logging.LogRecord) -> str:
        return f"{_timestamp(int(record.created))} {record.levelname} {record.getMessage()}"

    def flush(self) -> None:
        self.write_waiting()

    def write_waiting(self) -> bool:
        """Write the lines that wait, and tell whether there were some and all of them went out."""
        if not self._waiting:
            return False
        batch: list[str] = []
        try:
            while self._waiting and _can_write():
                batch = self._take_batch()
                sys.stderr.write("".join(batch))
                sys.stderr.flush()
        except OSError:
            self.dropped += len(batch) + len(self._waiting)
            self._waiting.clear()
            return False
        return not self._waiting

    def _take_batch(self) -> list[str]:
        batch: list[str] = []
        size = 0
        while self._waiting:
            size += len(self._waiting[0].encode())
            if batch and size > _BATCH_SIZE:
                break
            batch.append(self._waiting.popleft())
        return batch


_logger = logging.getLogger("ql3.daemon")
_handler = _Handler()


def configure(level: str) -> None:
    """Send the events of this level and above to standard error."""
    # No line shows these, and a burst would pay for them with every record.
    logging.logThreads = False
    logging.logProcesses = False
    logging.logMultiprocessing = False
    _logger.addHandler(_handler)
    _logger.setLevel(level.upper())
    _logger.propagate = False


def write(event: Event, **values: str | int | None) -> None:
    """Log an event at once."""
    add(event, **values)
    flush()


def add(event: Event, **values: str | int | None) -> None:
    """Log an event with the next `flush`, so that a burst takes few writes. None is left out."""
    if not _logger.isEnabledFor(event.level):
        return
    texts = {name: _quote(str(value)) for name, value in values.items() if value is not None}
    if event.sentence:
        line = f"{event.key}: {event.sentence.format_map(texts)}"
    else:
        fields = [f"{name}={text}" for name, text in texts.items()]
        line = " ".join([event.key, *fields])
    # `Logger.log` would also search the stack for its caller.
    record = logging.LogRecord(
        _logger.name, event.level, pathname="", lineno=0, msg=line, args=None, exc_info=None
    )
    _logger.handle(record)


def flush() -> None:
    """Write the lines that wait. Once that works again, say how many were dropped."""
    if _handler.write_waiting() and _handler.dropped:
        count = _handler.dropped
        _handler.dropped = 0
        write(events.LINES_DROPPED, count=count)


def _quote(text: str) -> str:
    """Return a value in a form that can pass for neither another field nor another line."""
    text = text[:_MAX_VALUE_LENGTH]
    if not text.isprintable():
        return json.dumps(text)
    if text and _NEEDS_QUOTES.isdisjoint(text):
        return text
    return json.dumps(text, ensure_ascii=False)


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


def _can_write() -> bool:
    _, writable, _ = select.select([], [_STANDARD_ERROR], [], 0)
    return bool(writable)
