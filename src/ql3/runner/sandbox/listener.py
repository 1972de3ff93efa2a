"""Receives the system calls that a job's filter passes to the supervisor, and answers them."""

import ctypes
import errno
import fcntl
import os
import struct
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from ql3.runner.sandbox import syscalls

# `struct seccomp_notif` and `struct seccomp_notif_resp`.
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")
_RESPONSE = struct.Struct("=QqiI")
_ID = struct.Struct("=Q")
_FLAG_CONTINUE = 1

# The direction bits of an ioctl. MIPS has its own, but the same for both directions together.
_READ_AND_WRITE = 0xC000_0000
_WRITE = 0x4000_0000
_WRITE_ON_MIPS = 0x8000_0000


class Answer(Enum):
    """How a call ends, unless it is with an error."""

    DONE = auto()
    """The supervisor has done what was asked."""
    PROCEED = auto()
    """The kernel is to do it. Only arguments in registers are sure to be as we saw them."""


class Call(NamedTuple):
    """A system call that waits for its answer."""

    id: int
    thread: int
    name: str
    arguments: list[int]

    def integer(self, index: int) -> int:
        """Return an argument of the type `int`, of which the kernel ignores the upper half."""
        return ctypes.c_int(self.arguments[index]).value


def refusal(error_number: int = errno.EPERM) -> OSError:
    """Return the error to raise so that a call fails with this number."""
    return OSError(error_number, os.strerror(error_number))


class Listener:
    """The supervisor's end of one job's filter."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._architecture = syscalls.native()

    def receive(self) -> Call | None:
        """Take the call that is waiting, unless a signal has interrupted it since."""
        buffer = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, _request(0, _READ_AND_WRITE, _NOTIFICATION), buffer)
        except OSError:
            return None
        call_id, thread, number, *arguments = _NOTIFICATION.unpack(buffer)
        numbers = self._architecture.numbers
        name = next(name for name in numbers if numbers[name] == number)
        return Call(id=call_id, thread=thread, name=name, arguments=arguments)

    def confirm(self, call: Call) -> None:
        """Raise unless a call still waits, which proves that its pid has not been reused."""
        direction = _WRITE_ON_MIPS if self._architecture.name == "mips" else _WRITE
        fcntl.ioctl(self.descriptor, _request(2, direction, _ID), _ID.pack(call.id))

    def answer(self, call: Call, answer: Answer) -> None:
        """Let a call succeed or proceed."""
        self._send(call, error=0, flags=_FLAG_CONTINUE if answer is Answer.PROCEED else 0)

    def refuse(self, call: Call, error_number: int) -> None:
        """Make a call fail."""
        self._send(call, error=-error_number, flags=0)

    def _send(self, call: Call, *, error: int, flags: int) -> None:
        response = bytearray(_RESPONSE.pack(call.id, 0, error, flags))
        with suppress(OSError):  # The caller may have been killed.
            fcntl.ioctl(self.descriptor, _request(1, _READ_AND_WRITE, _RESPONSE), response)


def _request(number: int, direction: int, argument: struct.Struct) -> int:
    """Return one of seccomp's ioctl requests, as the kernel's `_IOC` makes it."""
    return direction | argument.size << 16 | ord("!") << 8 | number
