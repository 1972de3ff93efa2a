"""Takes the calling thread's privileges away, and leaves those of the other threads alone."""

import struct
from contextlib import suppress
from itertools import count

from ql3.runner.sandbox import kernel, syscalls
from ql3.runner.supervisor.protocol import Identity

_PR_SET_DUMPABLE = 4
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38

_CAPABILITY_VERSION_3 = 0x20080522
_CAPABILITY_HEADER = struct.pack("=Ii", _CAPABILITY_VERSION_3, 0)
_NO_CAPABILITIES = bytes(24)
"""The effective, permitted and inheritable sets. The ambient set empties with them."""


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
