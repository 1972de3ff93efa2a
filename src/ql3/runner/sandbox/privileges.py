"""Takes the calling thread's privileges away, and leaves those of the other threads alone."""

import struct

from ql3.runner.sandbox import kernel, syscalls
from ql3.runner.supervisor.protocol import Identity

_PR_SET_DUMPABLE = 4
_PR_SET_NO_NEW_PRIVS = 38

_CAPABILITY_VERSION_3 = 0x20080522
_CAPABILITY_HEADER = struct.pack("=Ii", _CAPABILITY_VERSION_3, 0)
_NO_CAPABILITIES = bytes(24)
"""The effective, permitted and inheritable sets. The ambient set empties with them."""


def drop(identity: Identity | None) -> None:
    """Take on a job's ids, if it has its own, and give up every capability for good."""
    if identity:
        _switch_ids(identity)
    kernel.checked(kernel.C_LIBRARY.capset(_CAPABILITY_HEADER, _NO_CAPABILITIES))
    kernel.prctl(_PR_SET_NO_NEW_PRIVS, 1)  # Otherwise `exec` would give uid 0 all of them back.
    # The job will be this thread's equal, and the thread shares the whole process's memory and
    # descriptors. Only a holder of CAP_SYS_PTRACE can look into a process that is not dumpable.
    kernel.prctl(_PR_SET_DUMPABLE, 0)


def _switch_ids(identity: Identity) -> None:
    """Set this thread's ids. The C library's functions would set those of every thread."""
    uid, gid, groups = identity
    set_groups(groups)
    kernel.call(_number_of("setresgid"), gid, gid, gid)
    kernel.call(_number_of("setresuid"), uid, uid, uid)


def set_groups(groups: list[int]) -> None:
    """Set the supplementary groups of this thread alone."""
    kernel.call(_number_of("setgroups"), len(groups), struct.pack(f"={len(groups)}I", *groups))


def _number_of(name: str) -> int:
    """Return the number of a call, in its variant for 32-bit ids where there are two."""
    numbers = syscalls.native().numbers
    return numbers.get(f"{name}32", numbers[name])
