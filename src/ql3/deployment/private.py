"""Files and folders that only their owner can reach. Proof of that is half of a console sign-in.

In each function, `what` is how an error names the file.
"""

import os
import stat
from contextlib import suppress
from operator import attrgetter

from ql3.model.errors import Unsafe
from ql3.model.messages import Message

_FOLDER_MODE = 0o700
_FILE_MODE = 0o600
_identity = attrgetter("st_mode", "st_ino", "st_dev", "st_nlink", "st_uid", "st_gid", "st_size")


def check_folder(path: str, what: str) -> None:
    """Refuse anything but a folder that is this user's alone."""
    status = _lstat(path, what)
    if not stat.S_ISDIR(status.st_mode):
        raise Unsafe("{what} must be a plain folder, not a link or anything else", what=what)
    _check_owner_and_mode(status, what, _FOLDER_MODE)


def check_file(path: str, what: str) -> os.stat_result:
    """Refuse anything but a file that is this user's alone, and return its status."""
    status = _lstat(path, what)
    if not stat.S_ISREG(status.st_mode):
        raise Unsafe("{what} must be a plain file, not a link or anything else", what=what)
    _check_owner_and_mode(status, what, _FILE_MODE)
    return status


def check_way(root: str, path: str, what: str) -> None:
    """Refuse a path unless it lies below `root`, and every folder between them is private."""
    if not path.startswith(f"{root}/"):
        raise Unsafe("{what} must lie inside the deployment's folder; move it there", what=what)
    while (path := os.path.dirname(path)) != root:
        check_folder(path, Message("each folder above {what}", what=what))


def read(path: str, what: str, limit: int) -> bytes:
    """Return the content of a private file that did not change while it was being read."""
    before = check_file(path, what)
    if not 1 <= before.st_size <= limit:
        raise Unsafe("{what} must hold 1 to {limit:,} bytes", what=what, limit=limit)
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            content = file.read(limit + 1)
            after = os.fstat(file.fileno())
    except OSError as error:
        raise Unsafe("{what} cannot be read: {cause}", what=what, cause=error.strerror) from None
    if _identity(before) != _identity(after) or len(content) != after.st_size:
        raise Unsafe("{what} changed while it was being read; try again", what=what)
    return content


def write(path: str, content: bytes) -> None:
    """Create or replace a private file, durably and in one step."""
    draft = f"{path}.{os.getpid()}.new"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, _FILE_MODE)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.rename(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    sync_folder(os.path.dirname(path))


def sync_folder(path: str) -> None:
    """Make the names in a folder durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _lstat(path: str, what: str) -> os.stat_result:
    try:
        return os.lstat(path)
    except OSError as error:
        raise Unsafe("{what} cannot be opened: {cause}", what=what, cause=error.strerror) from None


def _check_owner_and_mode(status: os.stat_result, what: str, mode: int) -> None:
    if not status.st_uid == os.getuid() == os.geteuid():
        raise Unsafe(
            "{what} belongs to uid {uid}; run ql3 as that user, or chown it",
            what=what,
            uid=status.st_uid,
        )
    if stat.S_IMODE(status.st_mode) != mode:
        raise Unsafe(
            "{what} has mode {found:o}; mend it with chmod {mode:o}",
            what=what,
            found=stat.S_IMODE(status.st_mode),
            mode=mode,
        )
