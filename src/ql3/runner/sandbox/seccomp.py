"""Installs the seccomp filter, which closes what Landlock leaves open."""

import ctypes
import errno
import struct
import threading
from functools import cache

from ql3.runner.sandbox import bpf, kernel, syscalls
from ql3.runner.sandbox.syscall_rules import NEW_LISTENER, NO_SUCH_CALL, STARTING_THREAD, rules_for

_SET_MODE_FILTER = 1
_GET_ACTION_AVAIL = 2
_SPEC_ALLOW = 1 << 2
"""Before Linux 5.16, a filter otherwise turns on mitigations that slow all of a job's code."""
_WAIT_KILLABLE_RECV = 1 << 5
"""Linux has this since 5.19."""
_OPERAND = struct.Struct("=I")


class Program(ctypes.Structure):
    """A filter, as the kernel takes it: `struct sock_fprog`."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


@cache
def supported() -> bool:
    """Tell whether this kernel has filters, and this architecture's numbers are known."""
    try:
        _seccomp(_GET_ACTION_AVAIL, flags=0, argument=ctypes.c_uint32(bpf.ASK_SUPERVISOR))
    except OSError:
        return False
    return True


def install(code: bytes) -> int | None:
    """Filter the calling thread, which has `no_new_privs`, and whatever it starts.

    Return the listener, on which the calls arrive that the supervisor must answer. A process can
    be under only one. So there is none if a container's manager already listens, and those calls
    then fail with ENOSYS.
    """
    code = code.replace(_OPERAND.pack(STARTING_THREAD), _OPERAND.pack(threading.get_native_id()))
    program = Program(length=len(code) // bpf.INSTRUCTION.size, instructions=code)
    flags = _SPEC_ALLOW | NEW_LISTENER
    if holds_signals():
        flags |= _WAIT_KILLABLE_RECV
    try:
        return _seccomp(_SET_MODE_FILTER, flags=flags, argument=program)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
    _seccomp(_SET_MODE_FILTER, flags=_SPEC_ALLOW, argument=program)
    return None


@cache
def holds_signals() -> bool:
    """Tell whether a signal waits for the end of a call that the supervisor has received."""
    try:  # The kernel checks the flags before it misses the program.
        _seccomp(_SET_MODE_FILTER, flags=NEW_LISTENER | _WAIT_KILLABLE_RECV, argument=None)
    except OSError as error:
        return error.errno == errno.EFAULT
    return False


@cache
def program_for(abi: int) -> bytes:
    """Return the filter that completes a version of Landlock."""
    return bpf.assemble(rules_for(abi), syscalls.native(), unknown_call=NO_SUCH_CALL)


def _seccomp(operation: int, *, flags: int, argument: Program | ctypes.c_uint32 | None) -> int:
    number = syscalls.native().numbers["seccomp"]
    address = None if argument is None else ctypes.addressof(argument)
    return kernel.call(number, operation, flags, address)
