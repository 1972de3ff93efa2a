"""Writes a tar of files while jobs go on writing and deleting them.

A job may have planted anything, and may swap a folder for a link at any moment. So each entry is
opened through its folder's descriptor, and no link is followed.
"""

import errno
import grp
import os
import pwd
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache

from ql3.deployment import scratch
from ql3.deployment.folder import HOMES, PACKAGES
from ql3.model.messages import Message

_READ_SIZE = 1 << 20
_CACHES_IN_A_HOME = (".cache", ".npm")
# These leave room for the folder of a restore, in which every path must still be usable.
_MAX_PATH_SIZE = 2048
_MAX_DEPTH = 100
_ROOM_FOR_HOLES = 64 << 20
"""The zeros that all sparse files together may add. Holes cost a job nothing, and a backup much."""
_BLOCK_SIZE = 512
"""The unit of `st_blocks`."""
_NANOSECOND = Decimal("1e-9")

Inode = tuple[int, int]
"""A device's number, and a file's number on it."""


class _Unreadable(Exception):
    """A file could not be read. Unlike a failure to write, that does not fail the archive."""

    def __init__(self, cause: OSError) -> None:
        self.cause = cause


class LiveFiles:
    """Archives trees of files, and keeps a sentence for each file that is missing or in doubt."""

    def __init__(self, write: Callable[[bytes], object], *, skipped: str) -> None:
        """`skipped` is the name in the archive of a folder that ql3 can make again."""
        self._write = write
        self._skipped = skipped
        self._room_for_holes = _ROOM_FOR_HOLES
        self._linked_names: dict[Inode, str] = {}
        self.warnings: list[Message] = []

    def add_content(self, name: str, pieces: Iterable[bytes], *, size: int) -> None:
        """Add a private file of this account's."""
        member = tarfile.TarInfo(name)
        member.mode = 0o600
        member.uid = os.geteuid()
        member.gid = os.getegid()
        member.size = size
        self._add_member(member, pieces)

    def add_tree(self, path: str, name: str) -> None:
        """Add a file, or a folder with all that is in it, under this name."""
        self._add(None, path, name)

    def finish(self) -> None:
        """Mark the end of the archive."""
        self._write(bytes(2 * tarfile.BLOCKSIZE))

    def _add(self, folder: int | None, entry: str, name: str) -> None:
        """Add an entry of an open folder, or say why it is left out."""
        if len(os.fsencode(name)) > _MAX_PATH_SIZE or name.count("/") > _MAX_DEPTH:
            self.warnings.append(
                Message("{path} was left out: its path is too long or too deep.", path=_shown(name))
            )
            return
        try:
            with _reading():
                status = os.lstat(entry, dir_fd=folder)
            if stat.S_ISLNK(status.st_mode):
                member = _member(name, status, tarfile.SYMTYPE)
                with _reading():
                    member.linkname = os.readlink(entry, dir_fd=folder)
                self._add_member(member)
            elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
                self._open_and_add(folder, entry, name)
            else:
                self.warnings.append(_not_a_file(name))
        except _Unreadable as error:
            self.warnings.append(_left_out(name, error.cause))

    def _open_and_add(self, folder: int | None, entry: str, name: str) -> None:
        """Add what was a file or a folder a moment ago, and may be a link or a pipe by now."""
        with _reading():
            descriptor = os.open(entry, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            with _reading():
                status = os.fstat(descriptor)
            if stat.S_ISDIR(status.st_mode):
                self._add_folder(descriptor, name, status)
            elif stat.S_ISREG(status.st_mode):
                self._add_file(descriptor, name, status)
            else:
                self.warnings.append(_not_a_file(name))
        finally:
            os.close(descriptor)

    def _add_folder(self, folder: int, name: str, status: os.stat_result) -> None:
        with _reading():
            entries = sorted(os.listdir(folder))
        self._add_member(_member(name, status, tarfile.DIRTYPE))
        for entry in entries:
            if self._is_worth_keeping(name, entry):
                self._add(folder, entry, f"{name}/{entry}")

    def _is_worth_keeping(self, folder_name: str, entry: str) -> bool:
        """Leave out backups' scratch folders, jobs' caches, and what ql3 installs by itself."""
        if entry in _CACHES_IN_A_HOME:
            return os.path.basename(os.path.dirname(folder_name)) != HOMES
        is_installed = f"{folder_name}/{entry}" == self._skipped or entry == PACKAGES
        return not is_installed and not entry.startswith(scratch.PREFIX)

    def _add_file(self, file: int, name: str, status: os.stat_result) -> None:
        """Add a file as it is read, or as a hard link if it was added under another name."""
        inode = status.st_dev, status.st_ino
        if status.st_nlink > 1 and inode in self._linked_names:
            member = _member(name, status, tarfile.LNKTYPE)
            member.linkname = self._linked_names[inode]
            self._add_member(member)
            return
        if not self._take_room_for_holes(file, status):
            self.warnings.append(
                Message(
                    "{path} was left out: it is a sparse file, mostly holes.", path=_shown(name)
                )
            )
            return
        member = _member(name, status, tarfile.REGTYPE)
        with _reading():
            start = os.pread(file, min(status.st_size, _READ_SIZE), 0)
        if status.st_size <= _READ_SIZE:
            member.size = len(start)
            self._add_member(member, [start])
        else:
            member.size = status.st_size
            self._add_member(member, self._pieces(file, member, start))
        if status.st_nlink > 1:
            self._linked_names[inode] = name
        if _has_changed(file, status):
            self.warnings.append(
                Message(
                    "{path} changed while it was being read, so its copy may be incomplete.",
                    path=_shown(name),
                )
            )

    def _take_room_for_holes(self, file: int, status: os.stat_result) -> bool:
        """Return False for a file that is mostly holes, if those are more than may be added."""
        if 2 * status.st_blocks * _BLOCK_SIZE >= status.st_size:
            return True
        # Few blocks may also mean that the file system compresses, or does not count them.
        with _reading():
            holes = status.st_size - _size_of_data(file, status.st_size)
        if 2 * holes <= status.st_size:
            return True
        if holes > self._room_for_holes:
            return False
        self._room_for_holes -= holes
        return True

    def _pieces(self, file: int, member: tarfile.TarInfo, start: bytes) -> Iterator[bytes]:
        """Yield as many bytes as the member states, with zeros for those that cannot be read."""
        yield start
        offset = len(start)
        try:
            while piece := os.pread(file, min(member.size - offset, _READ_SIZE), offset):
                offset += len(piece)
                yield piece
        except OSError as error:
            self.warnings.append(
                Message(
                    "{path} could be read only in part: {cause}.",
                    path=_shown(member.name),
                    cause=error.strerror,
                )
            )
        for position in range(offset, member.size, _READ_SIZE):
            yield bytes(min(member.size - position, _READ_SIZE))

    def _add_member(self, member: tarfile.TarInfo, pieces: Iterable[bytes] = ()) -> None:
        """Write a member. A `TarFile` would keep the header of every one in memory."""
        self._write(member.tobuf(tarfile.PAX_FORMAT))
        for piece in pieces:
            self._write(piece)
        self._write(bytes(-member.size % tarfile.BLOCKSIZE))


@contextmanager
def _reading() -> Iterator[None]:
    """Blame the block's errors on the file that is being read."""
    try:
        yield
    except OSError as error:
        raise _Unreadable(error) from None


def _member(name: str, status: os.stat_result, kind: bytes) -> tarfile.TarInfo:
    """Return the header for a file, with its owner and its exact modification time."""
    member = tarfile.TarInfo(name)
    member.type = kind
    member.mode = stat.S_IMODE(status.st_mode)
    member.uid = status.st_uid
    member.gid = status.st_gid
    member.uname = _user_name(status.st_uid)
    member.gname = _group_name(status.st_gid)
    member.pax_headers = {"mtime": f"{status.st_mtime_ns * _NANOSECOND:f}"}
    return member


@cache
def _user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return ""


@cache
def _group_name(gid: int) -> str:
    with suppress(KeyError):
        return grp.getgrgid(gid).gr_name
    return ""


def _size_of_data(file: int, size: int) -> int:
    """Return how many of a file's first `size` bytes lie outside its holes."""
    total = 0
    end = 0
    while end < size:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
        except OSError as error:
            is_only_a_hole_left = error.errno == errno.ENXIO
            return total if is_only_a_hole_left else size
        end = max(os.lseek(file, start, os.SEEK_HOLE), start + 1)
        total += end - start
    return total


def _has_changed(file: int, before: os.stat_result) -> bool:
    with suppress(OSError):
        after = os.fstat(file)
        return after.st_size != before.st_size or after.st_mtime_ns != before.st_mtime_ns
    return True


def _not_a_file(name: str) -> Message:
    return Message("{path} was left out: it is a socket, a pipe or a device.", path=_shown(name))


def _left_out(name: str, cause: OSError) -> Message:
    if isinstance(cause, FileNotFoundError):
        return Message("{path} was left out: it vanished during the backup.", path=_shown(name))
    return Message("{path} was left out: {cause}.", path=_shown(name), cause=cause.strerror)


def _shown(name: str) -> str:
    """Return a file's name as one line of valid text."""
    return name if name.isprintable() else ascii(name)
