"""Makes the system calls that Python has no function for."""

import ctypes
import os

C_LIBRARY = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    """Return the result of a C function, or raise the OSError that it stands for."""
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def call(number: int, *arguments: int | bytes | None) -> int:
    """Make a system call. Bytes are passed by their address, and must only be read."""
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    return checked(C_LIBRARY.syscall(number, *words))


_prctl = C_LIBRARY.prctl
_prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]


def prctl(option: int, first: int, second: int = 0) -> int:
    """Call `prctl`. Many options insist that their unused arguments are zero."""
    return checked(_prctl(option, first, second, 0, 0))
