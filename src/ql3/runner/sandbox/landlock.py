"""Landlock's rights and its three system calls. See landlock(7).

The versions that are not named here add rights to the network, which a job keeps, or flags.
"""

import ctypes
import errno
import os
import struct
from collections.abc import Iterable

from ql3.runner.sandbox import kernel

_OPENAT2 = 437
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = 1
_PATH_BENEATH = 1

EXECUTE = 1 << 0
WRITE_FILE = 1 << 1
READ_FILE = 1 << 2
READ_DIR = 1 << 3
REMOVE_FILE = 1 << 5
MAKE_CHAR = 1 << 6
MAKE_REG = 1 << 8
MAKE_BLOCK = 1 << 11
REFER = 1 << 13
TRUNCATE = 1 << 14
IOCTL_DEV = 1 << 15
RESOLVE_UNIX = 1 << 16

_RIGHTS_BY_FIRST_ABI = {1: REFER - 1, 2: REFER, 3: TRUNCATE, 5: IOCTL_DEV, 9: RESOLVE_UNIX}
_FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
"""The kernel refuses the other rights on anything but a folder."""

ALL = sum(_RIGHTS_BY_FIRST_ABI.values())
READ = EXECUTE | READ_FILE | READ_DIR
WRITE = ALL & ~(MAKE_CHAR | MAKE_BLOCK)

_FIRST_ABI_WITH_SCOPES = 6
_SCOPE_ABSTRACT_SOCKETS = 1 << 0
_SCOPE_SIGNALS = 1 << 1

_AT_FDCWD = -100
_RESOLVE_NO_SYMLINKS = 4
_OPEN_HOW = struct.pack("=QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
_OPEN_HOW_SIZE = ctypes.c_size_t(len(_OPEN_HOW))
_PATH_BENEATH_RULE = struct.Struct("=Qi")
_OUT_OF_REACH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES)

_syscall = kernel.C_LIBRARY.syscall


def abi() -> int:
    """Return the kernel's version of Landlock, or 0 if it has none that we may use."""
    try:
        return kernel.call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


class Ruleset:
    """Denies some rights everywhere but where a rule allows them."""

    def __init__(self, abi: int, denied: int, *, scoped: bool) -> None:
        """Make one. If `scoped`, it also denies signals and abstract sockets that lead outside."""
        known = sum(rights for first, rights in _RIGHTS_BY_FIRST_ABI.items() if first <= abi)
        self._denied = denied & known
        scopes = 0
        if scoped and abi >= _FIRST_ABI_WITH_SCOPES:
            scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS
        # An older kernel accepts the fields that it does not know, so long as they are zero.
        attributes = struct.pack("=QQQ", self._denied, 0, scopes)
        self._descriptor = kernel.call(_CREATE_RULESET, attributes, len(attributes), 0)

    def allow(self, paths: Iterable[str], rights: int) -> None:
        """Allow rights on files, and on all that is beneath folders.

        A path that is missing grants nothing. Nor does one that leads through a link, since an
        earlier job may have put that there.
        """
        rights &= self._denied
        if not rights:
            return
        for path in paths:
            try:
                self._allow_path(path, rights)
            except OSError as error:
                if error.errno not in _OUT_OF_REACH:
                    raise OSError(error.errno, error.strerror, path) from None

    def _allow_path(self, path: str, rights: int) -> None:
        target = _open(path)
        try:
            # Asking whether it is a folder would cost more than the kernel's refusal.
            if _add_rule(self._descriptor, target, rights) < 0:
                kernel.checked(_add_rule(self._descriptor, target, rights & _FILE_RIGHTS))
        finally:
            os.close(target)

    def enforce(self) -> None:
        """Restrict the calling thread, and whatever it starts, for good. Other threads are free."""
        kernel.call(_RESTRICT_SELF, self._descriptor, 0)

    def close(self) -> None:
        """Let the rules go. They stay in force where they were enforced."""
        os.close(self._descriptor)


# These two run for every path of every job, so they skip `kernel.call`'s widening of arguments.
# The kernel takes their numbers as C's `int`.


def _open(path: str) -> int:
    """Return a descriptor that only names a path, which must lead through no link."""
    name = os.fsencode(path)
    return kernel.checked(_syscall(_OPENAT2, _AT_FDCWD, name, _OPEN_HOW, _OPEN_HOW_SIZE))


def _add_rule(ruleset: int, target: int, rights: int) -> int:
    rule = _PATH_BENEATH_RULE.pack(rights, target)
    result: int = _syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    return result
