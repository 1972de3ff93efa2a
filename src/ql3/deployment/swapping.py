"""Swaps two entries of one folder, so that a job sees either of them whole."""

import ctypes
import os

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def swap(first: str, second: str) -> None:
    """Give each of two files or folders the other's name.

    That is one step where the system can do it. NFS and older C libraries cannot, and there the
    name `second` is missing between two renames.
    """
    if _exchange(os.fsencode(first), os.fsencode(second)):
        return
    aside = f"{first}.aside"
    os.rename(second, aside)
    os.rename(first, second)
    os.rename(aside, first)


def _exchange(first: bytes, second: bytes) -> bool:
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if renameat2 is None:
        return False
    return bool(renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _RENAME_EXCHANGE) == 0)
