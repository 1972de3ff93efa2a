"""Takes the calling thread's privileges away, and leaves those of the other threads alone."""

import errno
import os
import struct
import sys
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from ql3.runner.sandbox import kernel
from ql3.runner.supervisor.protocol import Identity

_PR_SET_DUMPABLE = 4
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38

_CAPABILITY_VERSION_3 = 0x20080522
_CAPABILITY_HEADER = struct.pack("=Ii", _CAPABILITY_VERSION_3, 0)
_NO_CAPABILITIES = bytes(24)
"""The effective, permitted and inheritable sets. The ambient set empties with them."""


class _IdCalls(NamedTuple):
    """The numbers of the system calls that set 32-bit ids."""

    setgroups: int
    setresuid: int
    setresgid: int


_GENERIC_CALLS = _IdCalls(setgroups=159, setresuid=147, setresgid=149)
_CALLS_OF_32_BITS = _IdCalls(setgroups=206, setresuid=208, setresgid=210)
_CALLS_BY_MACHINE = {
    "x86_64": _IdCalls(setgroups=116, setresuid=117, setresgid=119),
    "aarch64": _GENERIC_CALLS,
    "riscv64": _GENERIC_CALLS,
    "loongarch64": _GENERIC_CALLS,
}
_X86_AND_ARM = ("x86", "i386", "i486", "i586", "i686", "arm", "aarch")


def drop(identity: Identity | None) -> None:
    """Take on a job's ids, if it has its own, and give up every capability for good."""
    _empty_bounding_set()  # This and the next step need capabilities.
    if identity:
        _switch_ids(identity)
    kernel.checked(kernel.C_LIBRARY.capset(_CAPABILITY_HEADER, _NO_CAPABILITIES))
    kernel.prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # The job will be this thread's equal, and the thread shares the whole process's memory and
    # descriptors. Only a holder of CAP_SYS_PTRACE can look into a process that is not dumpable.
    kernel.prctl(_PR_SET_DUMPABLE, 0)


def _empty_bounding_set() -> None:
    """See that `exec` gives uid 0 no capability back.

    The kernel refuses the number after its last capability. It refuses the first if we lack
    CAP_SETPCAP, and then `no_new_privs` alone keeps `exec` from giving any.
    """
    with suppress(OSError):
        for capability in count():
            kernel.prctl(_PR_CAPBSET_DROP, capability)


def _switch_ids(identity: Identity) -> None:
    """Set this thread's ids. The C library's functions would set those of every thread."""
    calls = _id_calls()
    uid, gid, groups = identity
    kernel.call(calls.setgroups, len(groups), struct.pack(f"={len(groups)}I", *groups))
    kernel.call(calls.setresgid, gid, gid, gid)
    kernel.call(calls.setresuid, uid, uid, uid)


def _id_calls() -> _IdCalls:
    machine = os.uname().machine
    is_64_bit = sys.maxsize > 1 << 32  # A 64-bit kernel may run a 32-bit Python.
    if is_64_bit and machine in _CALLS_BY_MACHINE:
        return _CALLS_BY_MACHINE[machine]
    if not is_64_bit and machine.startswith(_X86_AND_ARM):
        return _CALLS_OF_32_BITS
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS), f"setresuid ({machine})")
