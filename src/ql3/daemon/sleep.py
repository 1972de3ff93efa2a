"""How the daemon sleeps: until its time is up, a descriptor is ready or a signal comes."""

import os
import select
import signal
from collections.abc import Callable

_SELECT_LIMIT = 1024
"""`select` takes only descriptors below this."""


def catch_signals(stop: Callable[[], None]) -> int:
    """Handle TERM, INT and children's exits. Return the descriptor that they make readable."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())
    return reader


def until_ready(readers: list[int], writers: list[int], seconds: float) -> list[int]:
    """Wait until a descriptor is ready, and return those to read. Only `select` is precise."""
    if max(readers + writers, default=0) < _SELECT_LIMIT:
        readable, _, _ = select.select(readers, writers, [], seconds)
        return readable
    poller = select.poll()
    for descriptor in readers:
        poller.register(descriptor, select.POLLIN)
    for descriptor in writers:
        poller.register(descriptor, select.POLLOUT)
    return [descriptor for descriptor, _ in poller.poll(seconds * 1000) if descriptor in readers]
