"""Files that exist only in memory, for what must never reach a disk."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def create(name: str) -> int:
    """Return the descriptor of a new, empty file in memory.

    It calls the C library, since portable builds of Python, such as conda-forge's, lack
    `os.memfd_create`.
    """
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return descriptor
