"""The wake-up: a FIFO that the daemon reads. It makes changes take effect sooner, and nothing depends on it."""

import os
from contextlib import suppress


def listen(path: str) -> int:
    with suppress(FileExistsError):
        os.mkfifo(path, 0o600)
    # Holding the write end too keeps the FIFO from reading as closed between wake-ups.
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


def drain(descriptor: int) -> bool:
    try:
        return bool(os.read(descriptor, 65_536))
    except BlockingIOError:
        return False


def ring(path: str, signal: bytes = b"!") -> bool:
    """Wake the daemon, and tell whether there is one: only a FIFO with a reader opens like this."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(OSError):
        os.write(descriptor, signal)
    os.close(descriptor)
    return True


def is_served(path: str) -> bool:
    return ring(path, b"")
