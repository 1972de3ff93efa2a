"""Installs the seccomp filter, which closes what Landlock leaves open."""

import ctypes
import errno
from functools import cache

from ql3.runner.sandbox import bpf, kernel, syscalls
from ql3.runner.sandbox.syscall_rules import NEW_LISTENER, NO_SUCH_CALL, rules_for

_SET_MODE_FILTER = 1
_GET_ACTION_AVAIL = 2
_SPEC_ALLOW = 1 << 2
"""Before Linux 5.16, a filter otherwise turns on mitigations that slow all of a job's code."""
_WAIT_KILLABLE_RECV = 1 << 5
"""Since Linux 5.19, this keeps a signal from interrupting a call that we are answering."""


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


def install(program: Program) -> int | None:
    """Filter the calling thread, which has `no_new_privs`, and whatever it starts.

    Return the listener, on which the calls arrive that the supervisor must answer. A process can
    be under only one. So there is none if a container's manager already listens, and those calls
    then fail with ENOSYS.
    """
    try:
        return _install_with_listener(program)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
    _seccomp(_SET_MODE_FILTER, flags=_SPEC_ALLOW, argument=program)
    return None


def _install_with_listener(program: Program) -> int:
    flags = _SPEC_ALLOW | NEW_LISTENER
    try:
        return _seccomp(_SET_MODE_FILTER, flags=flags | _WAIT_KILLABLE_RECV, argument=program)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return _seccomp(_SET_MODE_FILTER, flags=flags, argument=program)


@cache
def program_for(abi: int) -> Program:
    """Return the filter that completes a version of Landlock."""
    code = bpf.assemble(rules_for(abi), syscalls.native(), unknown_call=NO_SUCH_CALL)
    return Program(length=len(code) // bpf.INSTRUCTION.size, instructions=code)


def _seccomp(operation: int, *, flags: int, argument: Program | ctypes.c_uint32) -> int:
    number = syscalls.native().numbers["seccomp"]
    return kernel.call(number, operation, flags, ctypes.addressof(argument))
