"""The wake-up: a FIFO that the daemon reads.

It makes changes take effect sooner, and nothing depends on it.
"""

import os
from contextlib import suppress

_PIPE_CAPACITY = 65_536


def listen(path: str) -> int:
    """Return a descriptor that turns readable at each wake-up."""
    with suppress(FileExistsError):
        os.mkfifo(path, 0o600)
    # Holding the write end too keeps the FIFO from reading as closed between wake-ups.
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


def drain(descriptor: int) -> bool:
    """Consume the wake-ups that have come, and tell whether there were any."""
    try:
        return bool(os.read(descriptor, _PIPE_CAPACITY))
    except BlockingIOError:
        return False


def ring(path: str, signal: bytes = b"!") -> bool:
    """Wake the daemon, and tell whether there is one."""
    try:
        # Only a FIFO with a reader opens like this.
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(OSError):
        os.write(descriptor, signal)
    os.close(descriptor)
    return True


def is_served(path: str) -> bool:
    """Tell whether a daemon is listening, without waking it."""
    return ring(path, b"")
