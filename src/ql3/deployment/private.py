"""Files and folders that only their owner can reach. Proof of that is half of a console sign-in."""

import os
import stat

from ql3.model.errors import Unsafe


def check_folder(path: str, what: str) -> None:
    _check(_lstat(path, what), what, stat.S_IFDIR, 0o700)


def check_file(path: str, what: str) -> None:
    _check(_lstat(path, what), what, stat.S_IFREG, 0o600)


def check_way(root: str, path: str, what: str) -> None:
    """`path` lies below `root`, and every folder between them is private."""
    if not path.startswith(root + "/"):
        raise Unsafe(f"{what} must lie inside the deployment's folder; move it there")
    while (path := os.path.dirname(path)) != root:
        check_folder(path, f"each folder above {what}")


def read(path: str, what: str, limit: int) -> bytes:
    """The content of a private file that did not change while it was being read."""
    before = _lstat(path, what)
    _check(before, what, stat.S_IFREG, 0o600)
    if not 1 <= before.st_size <= limit:
        raise Unsafe(f"{what} must hold 1 to {limit:,} bytes")
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            content = file.read(limit + 1)
            after = os.fstat(file.fileno())
    except OSError as error:
        raise Unsafe(f"{what} cannot be read: {error.strerror}") from None
    # Mode, inode, device, links, owner, group and size.
    if tuple(before)[:7] != tuple(after)[:7] or len(content) != after.st_size:
        raise Unsafe(f"{what} changed while it was being read; try again")
    return content


def write(path: str, content: bytes) -> None:
    """Create or replace a private file, durably and in one step."""
    draft = f"{path}.{os.getpid()}.new"
    with open(
        os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb"
    ) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    os.rename(draft, path)
    sync_folder(os.path.dirname(path))


def sync_folder(path: str) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _lstat(path: str, what: str) -> os.stat_result:
    try:
        return os.lstat(path)
    except OSError as error:
        raise Unsafe(f"{what} cannot be opened: {error.strerror}") from None


def _check(found: os.stat_result, what: str, kind: int, mode: int) -> None:
    if stat.S_IFMT(found.st_mode) != kind:
        noun = "folder" if kind == stat.S_IFDIR else "file"
        raise Unsafe(f"{what} must be a plain {noun}, not a link or anything else")
    if not found.st_uid == os.getuid() == os.geteuid():
        raise Unsafe(f"{what} belongs to uid {found.st_uid}; run ql3 as that user, or chown it")
    if stat.S_IMODE(found.st_mode) != mode:
        raise Unsafe(
            f"{what} has mode {stat.S_IMODE(found.st_mode):o}; mend it with chmod {mode:o}"
        )
