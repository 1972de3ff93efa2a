"""Changes modes and sizes for a sandboxed job, beneath the paths that it may write.

A job can change a path, in its memory or on the disk, after it was checked. So the supervisor
opens the file once, checks what it has opened, and makes the change itself.
"""

import ctypes
import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ql3.runner.sandbox import kernel, privileges, syscalls
from ql3.runner.sandbox.listener import Answer, Call, Listener, refusal
from ql3.runner.supervisor.protocol import Identity

CALLS = frozenset({"chmod", "fchmod", "fchmodat", "fchmodat2", "truncate", "truncate64"})

_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_AT_EMPTY_PATH = 0x1000
_PATH_MAX = 4096
_SET_ID = stat.S_ISUID | stat.S_ISGID
_NAMES_FOR_SELF = {b"/proc/self/": b"", b"/proc/thread-self/": b"", b"/dev/fd/": b"fd/"}
"""With what each means within /proc/PID. The C library's `lchmod` goes through the first."""


class Writer(NamedTuple):
    """Who a job is, and where it may write."""

    identity: Identity | None
    """None if it has the supervisor's account."""
    paths: list[str]
    """They are compared as they stand: as for Landlock, one with a link in it grants nothing."""

    @property
    def uid(self) -> int:
        """The job's account."""
        return self.identity.uid if self.identity else os.geteuid()

    def impersonate(self) -> None:
        """Have the calling thread use files as the job's account, for good.

        That also lets root read the job's memory without CAP_SYS_PTRACE, which Docker withholds.
        The thread's other ids stay, so that the account gains no right to signal the supervisor.
        """
        if self.identity is None:
            return
        uid, gid, groups = self.identity
        privileges.set_groups(groups)
        kernel.C_LIBRARY.setfsgid(gid)
        kernel.C_LIBRARY.setfsuid(uid)


class _Target(NamedTuple):
    """A file, as a call names it."""

    descriptor: int
    """The file itself, or the folder in which a relative path starts."""
    path_address: int | None
    flags: int = 0


def answer(call: Call, listener: Listener, writer: Writer) -> Answer:
    """Carry out one of `CALLS`, or raise the error that it is to fail with."""
    if call.name.startswith("truncate"):
        return _truncate(call, listener, writer)
    return _change_mode(call, listener, writer)


def _change_mode(call: Call, listener: Listener, writer: Writer) -> Answer:
    target, mode = _target_and_mode(call)
    with _resolved(call, target) as descriptor:
        listener.confirm(call)
        status = os.fstat(descriptor)
        if stat.S_ISLNK(status.st_mode):
            raise refusal(errno.EOPNOTSUPP)
        is_device = stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)
        # ssh takes a pull's key from such a file only if its mode is private.
        holds_memory_file = call.name == "fchmod" and _is_memory_file(descriptor)
        if is_device or not (holds_memory_file or _belongs_to(writer, descriptor)):
            raise refusal()
        # On a folder, setgid only passes the group on, and tools keep it where they find it.
        kept = status.st_mode & stat.S_ISGID if stat.S_ISDIR(status.st_mode) else 0
        os.chmod(_link(descriptor), mode & (~_SET_ID | kept))
    return Answer.DONE


def _target_and_mode(call: Call) -> tuple[_Target, int]:
    first, second, third, *_ = call.arguments
    match call.name:
        case "chmod":
            target = _Target(descriptor=_AT_FDCWD, path_address=first)
            mode = second
        case "fchmod":
            target = _Target(descriptor=call.integer(0), path_address=None)
            mode = second
        case _:
            flags = call.integer(3) if call.name == "fchmodat2" else 0
            target = _Target(descriptor=call.integer(0), path_address=second, flags=flags)
            mode = third
    return target, stat.S_IMODE(ctypes.c_ushort(mode).value)


def _truncate(call: Call, listener: Listener, writer: Writer) -> Answer:
    length = _length(call)
    target = _Target(descriptor=_AT_FDCWD, path_address=call.arguments[0])
    with _resolved(call, target) as descriptor:
        listener.confirm(call)
        mode = os.fstat(descriptor).st_mode
        if not (mode & stat.S_IWUSR and _belongs_to(writer, descriptor)):
            raise refusal(errno.EACCES)
        os.truncate(_link(descriptor), length)
    return Answer.DONE


def _length(call: Call) -> int:
    """Return the length to truncate to, which a 32-bit machine passes in two registers."""
    _, *registers = call.arguments
    if call.name == "truncate":
        return ctypes.c_long(registers[0]).value
    if syscalls.native().name != "i386":
        del registers[0]  # The pair starts at an even register.
    first, second, *_ = (ctypes.c_uint32(register).value for register in registers)
    length = second << 32 | first if sys.byteorder == "little" else first << 32 | second
    return ctypes.c_int64(length).value


def _is_memory_file(descriptor: int) -> bool:
    name = os.readlink(_link(descriptor))
    return name.startswith("/memfd:") and os.fstat(descriptor).st_nlink == 0


def _belongs_to(writer: Writer, descriptor: int) -> bool:
    """Tell whether a file is the job's account's, and lies at or beneath one of its paths."""
    status = os.fstat(descriptor)
    name = os.readlink(_link(descriptor))
    if status.st_uid != writer.uid:
        return False
    if not any(f"{name}/".startswith(path.rstrip("/") + "/") for path in writer.paths):
        return False
    # A file in another mount namespace, reached through /proc, may go by the same name.
    return status.st_nlink == 0 or os.path.samestat(status, os.lstat(name))


@contextmanager
def _resolved(call: Call, target: _Target) -> Iterator[int]:
    """Open, for neither reading nor writing, the file that the caller means."""
    process = b"/proc/%d/" % call.thread
    path = b""
    if target.path_address is not None:
        path = _read_path(process, target.path_address)
        if not path and not target.flags & _AT_EMPTY_PATH:
            raise refusal(errno.ENOENT)
    flags = os.O_PATH
    if path and target.flags & _AT_SYMLINK_NOFOLLOW:
        flags |= os.O_NOFOLLOW
    with _opened(_as_we_name_it(path, process=process, start=target.descriptor), flags) as file:
        yield file


def _as_we_name_it(path: bytes, *, process: bytes, start: int) -> bytes:
    """Return a path that leads the supervisor where the given one leads the caller."""
    for prefix, meaning in _NAMES_FOR_SELF.items():
        if path.startswith(prefix):
            return process + meaning + path.removeprefix(prefix)
    if path.startswith(b"/"):
        return path
    origin = process + (b"cwd" if start == _AT_FDCWD else b"fd/%d" % start)
    if not os.path.lexists(origin):
        raise refusal(errno.EBADF)
    return origin + b"/" + path if path else origin


def _read_path(process: bytes, address: int) -> bytes:
    with _opened(process + b"mem", os.O_RDONLY) as memory:
        try:
            content = os.pread(memory, _PATH_MAX, ctypes.c_ulong(address).value)
        except (OSError, OverflowError):
            raise refusal(errno.EFAULT) from None
    path, terminator, _ = content.partition(b"\0")
    if not terminator:
        raise refusal(errno.ENAMETOOLONG)
    return path


@contextmanager
def _opened(path: str | bytes, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _link(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"
