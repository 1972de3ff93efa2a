"""The scripts folder. Every step of a path is opened without following links, so nothing leads out of it."""

import errno
import os
import pwd
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ql3.deployment.folder import RUNTIME
from ql3.model.errors import Conflict, Invalid, NotFound, TooLarge
from ql3.model.fields import Record, check_size
from ql3.model.units import format_size

MAX_SIZE = 8 << 20

Owner = tuple[int, int]
_UNCHANGED = (-1, -1)


class Item(Record):
    name: str
    folder: bool
    size: int
    changed_at_ms: int


def steps(path: str) -> list[str]:
    check_size("path", path, 1024, least=0)
    found = [step for step in path.split("/") if step]
    if {".", ".."} & set(found):
        raise Invalid("a script's path has no . or .. in it")
    return found


@contextmanager
def _folder(
    root: str, names: list[str], path: str, *, create: bool = False, owner: Owner = _UNCHANGED
) -> Iterator[int]:
    opened = []
    try:
        os.makedirs(root, 0o755, exist_ok=True)
        opened.append(os.open(root, os.O_RDONLY | os.O_DIRECTORY))
        for name in names:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, 0o755, dir_fd=opened[-1])
                    os.chown(name, *owner, dir_fd=opened[-1], follow_symlinks=False)
            opened.append(
                os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=opened[-1])
            )
        yield opened[-1]
    except FileNotFoundError:
        raise NotFound(f"there is no {path} among the scripts") from None
    except OSError as error:
        reason = "links are not followed" if error.errno == errno.ELOOP else error.strerror
        raise Conflict(f"{path}: {reason}") from None
    finally:
        for descriptor in opened:
            os.close(descriptor)


@contextmanager
def _parent(
    root: str, path: str, *, create: bool = False, owner: Owner = _UNCHANGED
) -> Iterator[tuple[int, str]]:
    if not (names := steps(path)):
        raise Invalid("path must name a file or folder")
    with _folder(root, names[:-1], path, create=create, owner=owner) as folder:
        yield folder, names[-1]


def listing(root: str, path: str, after: str, limit: int) -> list[Item]:
    with _folder(root, steps(path), path) as folder:
        names = sorted(
            name
            for name in os.listdir(folder)
            if name > after and name.isprintable() and not name.startswith(RUNTIME)
        )[:limit]
        found = ((name, os.lstat(name, dir_fd=folder)) for name in names)
        return [
            Item(name, stat.S_ISDIR(each.st_mode), each.st_size, int(each.st_mtime * 1000))
            for name, each in found
        ]


def read(root: str, path: str) -> bytes:
    with _parent(root, path) as (folder, name):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise Invalid(f"{path} is not a file")
        with open(descriptor, "rb") as file:
            return _within_limit(path, file.read(MAX_SIZE + 1))


def owner_for(job_user: str) -> Owner:
    """Scripts keep their state in files beside them, so what a root daemon creates belongs to the jobs' account."""
    with suppress(KeyError):
        if job_user and os.geteuid() == 0:
            return pwd.getpwnam(job_user)[2:4]
    return _UNCHANGED


def make(root: str, path: str, owner: Owner) -> None:
    with _folder(root, steps(path), path, create=True, owner=owner):
        pass


def share(root: str, path: str, owner: Owner) -> None:
    """Let the jobs' account add files to a folder of root's. The sticky bit keeps it from replacing root's own."""
    with _folder(root, steps(path), path, create=True) as folder:
        found = os.fstat(folder)
        if owner != _UNCHANGED and found.st_uid == 0 and not found.st_mode & stat.S_ISVTX:
            os.fchown(folder, -1, owner[1])
            os.fchmod(folder, stat.S_IMODE(found.st_mode) | stat.S_ISVTX | stat.S_IRWXG)


def write(
    root: str, path: str, content: bytes, mode: int = 0o755, owner: Owner = _UNCHANGED
) -> None:
    """Replace a file in one step, so that no job reads half of it. It keeps its mode."""
    _within_limit(path, content)
    with _parent(root, path, create=True, owner=owner) as (folder, name):
        draft = f".ql3-{os.urandom(6).hex()}"
        with suppress(FileNotFoundError):
            mode = os.lstat(name, dir_fd=folder).st_mode & 0o777
        try:
            with open(
                os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
            ) as file:
                file.write(content)
                file.flush()
                os.fchown(file.fileno(), *owner)
                os.fchmod(file.fileno(), mode)
                os.fsync(file.fileno())
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def rename(root: str, path: str, new_path: str) -> None:
    if (old := steps(path)) and old == steps(new_path)[:-1][: len(old)]:
        raise Invalid(f"{path} cannot move into itself")
    with _parent(root, path) as (folder, name):
        os.lstat(name, dir_fd=folder)
        with _parent(root, new_path, create=True) as (new_folder, new_name):
            if new_name in os.listdir(new_folder):
                raise Conflict(f"{new_path} exists; choose another name")
            os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)


def remove(root: str, path: str) -> None:
    """A file, or an empty folder."""
    with _parent(root, path) as (folder, name):
        (os.rmdir if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode) else os.unlink)(
            name, dir_fd=folder
        )


def _within_limit(path: str, content: bytes) -> bytes:
    if len(content) > MAX_SIZE:
        raise TooLarge(f"{path} is over {format_size(MAX_SIZE)}; handle it on the machine itself")
    return content
