"""Shows which Attempts a living supervisor holds, even if their receipts have been deleted.

A hold is a lock on one byte of the folder above the receipts. It needs no file and no room on the
disk, and it ends with its process. A supervisor of release 0.1.0 takes none.
"""

import fcntl
import os
import struct
from contextlib import suppress
from functools import cache

from ql3.runner.reports import AttemptKey

_BYTES_PER_RUN = 1 << 16
_FLOCK = struct.Struct("hhqqi0q")
"""The kernel's `struct flock`: the type, whence, start, length and pid."""


def take(spool: str, attempt: AttemptKey) -> None:
    """Hold an Attempt. Where a file system has no such locks, the receipt's own must do."""
    with suppress(OSError):
        fcntl.lockf(_kept_open(spool), fcntl.LOCK_SH | fcntl.LOCK_NB, 1, _offset(attempt))


def release(spool: str, attempt: AttemptKey) -> None:
    """End our hold on an Attempt."""
    with suppress(OSError):
        fcntl.lockf(_kept_open(spool), fcntl.LOCK_UN, 1, _offset(attempt))


def is_held(spool: str, attempt: AttemptKey) -> bool:
    """Tell whether another process holds an Attempt."""
    question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, _offset(attempt), 1, 0)
    folder = os.open(spool, os.O_RDONLY | os.O_DIRECTORY)
    try:
        lock_type, *_ = _FLOCK.unpack(fcntl.fcntl(folder, fcntl.F_GETLK, question))
    except OSError:
        return False
    finally:
        os.close(folder)
    return bool(lock_type != fcntl.F_UNLCK)


@cache
def _kept_open(spool: str) -> int:
    """Open the folder for good, since closing any descriptor of it would end all our holds."""
    return os.open(spool, os.O_RDONLY | os.O_DIRECTORY)


def _offset(attempt: AttemptKey) -> int:
    run_id, number = attempt
    return run_id * _BYTES_PER_RUN + number % _BYTES_PER_RUN
