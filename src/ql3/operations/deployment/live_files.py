"""Adds files to an archive while jobs go on writing and deleting them."""

import os
import stat
import tarfile
import tempfile
from collections.abc import Iterator
from typing import IO

from ql3.deployment import scratch
from ql3.deployment.folder import PACKAGES
from ql3.model.messages import Message

_READ_SIZE = 1 << 20
_LARGEST_COPY_IN_MEMORY = 1 << 20


class _Unreadable(Exception):
    """A file could not be read. Unlike a failure to write, that does not fail the archive."""

    def __init__(self, cause: OSError) -> None:
        self.cause = cause


class LiveFiles:
    """Archives trees of files, and keeps a sentence for each file that is missing or in doubt."""

    def __init__(self, archive: tarfile.TarFile, *, scratch_folder: str, skipped: str) -> None:
        """`skipped` is the name in the archive of a folder that ql3 can make again."""
        self._archive = archive
        self._scratch_folder = scratch_folder
        self._skipped = skipped
        self.warnings: list[Message] = []

    def add_tree(self, path: str, name: str) -> None:
        """Add a file, or a folder with all that is in it, under this name."""
        waiting = [(path, name)]
        while waiting:
            path, name = waiting.pop()
            try:
                children = self._add(path, name)
            except _Unreadable as error:
                self.warnings.append(_left_out(name, error.cause))
                continue
            for child in sorted(children, reverse=True):
                if self._is_worth_keeping(f"{name}/{child}"):
                    waiting.append((f"{path}/{child}", f"{name}/{child}"))

    def _is_worth_keeping(self, name: str) -> bool:
        """Leave out backups' scratch folders, and what ql3 installs by itself."""
        last_part = os.path.basename(name)
        is_installed = name == self._skipped or last_part == PACKAGES
        return not is_installed and not last_part.startswith(scratch.PREFIX)

    def _add(self, path: str, name: str) -> list[str]:
        """Add one entry, and return the names in it if it is a folder."""
        try:
            member = self._archive.gettarinfo(path, name)
            children = os.listdir(path) if member and member.isdir() else []
        except OSError as error:
            raise _Unreadable(error) from None
        if not member or member.isdev():
            self.warnings.append(
                Message(
                    "{path} was left out: it is a socket, a pipe or a device.", path=_shown(name)
                )
            )
        elif member.isreg() or member.islnk():
            self._add_file(path, member)
        else:
            self._archive.addfile(member)
        return children

    def _add_file(self, path: str, member: tarfile.TarInfo) -> None:
        """Copy a file before it is added, since an archive states a size before the content."""
        # A hard link is stored whole, because the file's other name may have been left out.
        member.type = tarfile.REGTYPE
        member.linkname = ""
        with tempfile.SpooledTemporaryFile(
            _LARGEST_COPY_IN_MEMORY, dir=self._scratch_folder
        ) as copy:
            for piece in self._pieces(path, member.name):
                copy.write(piece)
            member.size = copy.tell()
            copy.seek(0)
            self._archive.addfile(member, copy)

    def _pieces(self, path: str, name: str) -> Iterator[bytes]:
        """Yield a file's content, up to the size that it had when it was opened."""
        try:
            # What was a plain file a moment ago may be a link or a pipe by this time.
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                before = os.fstat(file.fileno())
                remaining = before.st_size
                while piece := file.read(min(remaining, _READ_SIZE)):
                    remaining -= len(piece)
                    yield piece
                has_changed = _has_changed(file, before)
        except OSError as error:
            raise _Unreadable(error) from None
        if has_changed:
            self.warnings.append(
                Message(
                    "{path} changed while it was being read, so its copy may be incomplete.",
                    path=_shown(name),
                )
            )


def _has_changed(file: IO[bytes], before: os.stat_result) -> bool:
    after = os.fstat(file.fileno())
    was_written = after.st_size != before.st_size or after.st_mtime_ns != before.st_mtime_ns
    return was_written or not stat.S_ISREG(after.st_mode)


def _left_out(name: str, cause: OSError) -> Message:
    if isinstance(cause, FileNotFoundError):
        return Message("{path} was left out: it vanished during the backup.", path=_shown(name))
    return Message("{path} was left out: {cause}.", path=_shown(name), cause=cause.strerror)


def _shown(name: str) -> str:
    """Return a file's name as one line of valid text."""
    return name if name.isprintable() else ascii(name)
