"""The scripts folder.

Every step of a path is opened without following links, so nothing leads out of it.
"""

import errno
import os
import pwd
import re
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from ql3.deployment.folder import RUNTIME
from ql3.model.errors import Conflict, Invalid, NotFound, TooLarge
from ql3.model.fields import Record, check_size
from ql3.model.units import format_size

MAX_SIZE = 8 << 20
_MAX_PATH_SIZE = 1024
_DRAFT = re.compile(r"\.ql3-[0-9a-f]{12}")
"""The name under which `write` prepares a file."""
_OPEN_FOLDER = 0o755
_PRIVATE_FOLDER = 0o700
_STEP = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


class Owner(NamedTuple):
    """The account that new files are given to."""

    uid: int
    gid: int


UNCHANGED = Owner(uid=-1, gid=-1)


class Item(Record):
    """A file or folder in a listing."""

    name: str
    folder: bool
    size: int
    changed_at_ms: int


def steps(path: str) -> list[str]:
    """Return the names along a path, and refuse one that could lead upwards."""
    check_size("path", path, _MAX_PATH_SIZE, least=0)
    names = [name for name in path.split("/") if name]
    if "." in names or ".." in names:
        raise Invalid("a script's path has no . or .. in it")
    return names


def check_listable(path: str) -> None:
    """Refuse a new path that `listing` would leave out."""
    for character in path:
        if not character.isprintable():
            raise Invalid(
                "{path!r} holds the invisible character {code_point}; remove it, or type a space",
                path=path,
                code_point=f"U+{ord(character):04X}",
            )


@contextmanager
def _folder(
    root: str, names: list[str], path: str, *, create: bool = False, owner: Owner = UNCHANGED
) -> Iterator[int]:
    """Open the folder that `names` lead to. An OSError, the block's too, is one about `path`."""
    opened = []
    try:
        if not os.path.isdir(root):
            os.makedirs(root, _OPEN_FOLDER, exist_ok=True)
        # Until the last step nothing is opened for reading, which a sandboxed pull may not do.
        folder = os.open(root, os.O_PATH | os.O_DIRECTORY)
        opened.append(folder)
        for name in names:
            try:
                folder = os.open(name, _STEP, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    _make_folder(folder, name, owner)
                folder = os.open(name, _STEP, dir_fd=folder)
            opened.append(folder)
        folder = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)
        opened.append(folder)
        yield folder
    except FileNotFoundError:
        raise NotFound("there is no {path} among the scripts", path=path) from None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise Conflict("{path}: links are not followed", path=path) from None
        raise Conflict("{path}: {cause}", path=path, cause=error.strerror) from None
    finally:
        for descriptor in opened:
            os.close(descriptor)


def _make_folder(parent: int, name: str, owner: Owner) -> None:
    """Create a folder that jobs can enter, whatever umask ql3 was started with."""
    os.mkdir(name, _OPEN_FOLDER, dir_fd=parent)
    mode = stat.S_IMODE(os.lstat(name, dir_fd=parent).st_mode)
    if mode & _OPEN_FOLDER != _OPEN_FOLDER:
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            os.fchmod(folder, mode | _OPEN_FOLDER)
        finally:
            os.close(folder)
    os.chown(name, owner.uid, owner.gid, dir_fd=parent, follow_symlinks=False)


@contextmanager
def _parent(
    root: str, path: str, *, create: bool = False, owner: Owner = UNCHANGED
) -> Iterator[tuple[int, str]]:
    """Open the folder that holds `path`, and yield it with the path's last name."""
    names = steps(path)
    if not names:
        raise Invalid("path must name a file or folder")
    *folders, name = names
    with _folder(root, folders, path, create=create, owner=owner) as folder:
        yield folder, name


def listing(root: str, path: str, after: str, limit: int) -> list[Item]:
    """Return a page of a folder's items by name, without those that ql3 keeps for itself."""
    with _folder(root, steps(path), path) as folder:
        names = sorted(
            name
            for name in os.listdir(folder)
            if name > after and name.isprintable() and not name.startswith(RUNTIME)
        )
        return [_item(folder, name) for name in names[:limit]]


def item(root: str, path: str) -> Item:
    """Return the file or folder at a path."""
    with _parent(root, path) as (folder, name):
        return _item(folder, name)


def count_files(root: str, path: str) -> int:
    """Return how many files lie below a folder, at any depth."""
    with _folder(root, steps(path), path) as folder:
        return sum(len(names) for _, _, names, _ in os.fwalk(dir_fd=folder))


def _item(folder: int, name: str) -> Item:
    status = os.lstat(name, dir_fd=folder)
    return Item(
        name=name,
        folder=stat.S_ISDIR(status.st_mode),
        size=status.st_size,
        changed_at_ms=int(status.st_mtime * 1000),
    )


def read(root: str, path: str) -> bytes:
    """Return a file's content."""
    with _parent(root, path) as (folder, name):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise Invalid("{path} is not a file", path=path)
        with open(descriptor, "rb") as file:
            content = file.read(MAX_SIZE + 1)
    check_limit(path, content)
    return content


def owner_for(job_user: str) -> Owner:
    """Return the owner for new scripts: under a root daemon, the jobs' account.

    Scripts keep their state in files beside them, so they must be able to write there.
    """
    if not job_user or os.geteuid() != 0:
        return UNCHANGED
    try:
        account = pwd.getpwnam(job_user)
    except KeyError:
        return UNCHANGED
    return Owner(uid=account.pw_uid, gid=account.pw_gid)


def make(root: str, path: str, owner: Owner) -> None:
    """Create a folder, and those above it."""
    with opened(root, path, owner):
        pass


def make_private(root: str, path: str, owner: Owner) -> None:
    """Create a folder that only its owner may enter, and those above it."""
    with opened(root, path, owner) as folder:
        if stat.S_IMODE(os.fstat(folder).st_mode) != _PRIVATE_FOLDER:
            os.fchmod(folder, _PRIVATE_FOLDER)


def opened(root: str, path: str, owner: Owner) -> AbstractContextManager[int]:
    """Open a folder, and create it if need be. An OSError in the block is one about `path`."""
    return _folder(root, steps(path), path, create=True, owner=owner)


def share(root: str, path: str, owner: Owner) -> None:
    """Let the jobs' account add files to a folder of root's.

    The sticky bit keeps it from replacing root's own.
    """
    with _folder(root, steps(path), path, create=True) as folder:
        status = os.fstat(folder)
        if owner != UNCHANGED and status.st_uid == 0 and not status.st_mode & stat.S_ISVTX:
            os.fchown(folder, UNCHANGED.uid, owner.gid)
            os.fchmod(folder, stat.S_IMODE(status.st_mode) | stat.S_ISVTX | stat.S_IRWXG)


def write(
    root: str, path: str, content: bytes, mode: int = 0o755, owner: Owner = UNCHANGED
) -> None:
    """Replace a file in one step, so that no job reads half of it. It keeps its mode."""
    check_limit(path, content)
    with _parent(root, path, create=True, owner=owner) as (folder, name):
        with suppress(FileNotFoundError):
            mode = os.lstat(name, dir_fd=folder).st_mode & 0o777
        draft = f".ql3-{os.urandom(6).hex()}"
        try:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fchown(descriptor, owner.uid, owner.gid)
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def remove_drafts(root: str, path: str) -> None:
    """Delete what killed calls of `write` have left below a folder. None may be under way."""
    for folder, _, names in os.walk(f"{root}/{path}"):
        for name in filter(_DRAFT.fullmatch, names):
            with suppress(Conflict, NotFound):
                remove(root, os.path.relpath(f"{folder}/{name}", root))


def rename(root: str, path: str, new_path: str, owner: Owner = UNCHANGED) -> None:
    """Move a file or folder to a path that is free. `owner` gets any new folders."""
    if _lies_inside(steps(new_path), folder=steps(path)):
        raise Invalid("{path} cannot move into itself", path=path)
    with _parent(root, path) as (folder, name):
        os.lstat(name, dir_fd=folder)  # A missing source must create no folder at the target.
        with _parent(root, new_path, create=True, owner=owner) as (new_folder, new_name):
            if new_name in os.listdir(new_folder):
                raise Conflict("{path} exists; choose another name", path=new_path)
            os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)


def _lies_inside(names: list[str], *, folder: list[str]) -> bool:
    depth = len(folder)
    return 0 < depth < len(names) and names[:depth] == folder


def remove(root: str, path: str) -> None:
    """Remove a file, or an empty folder."""
    with _parent(root, path) as (folder, name):
        if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            os.rmdir(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)


def remove_all(root: str, path: str) -> None:
    """Remove whatever is at a path, with all that is below it."""
    import shutil  # The daemon, which never gets here, saves a third of a megabyte.

    with suppress(NotFound), _parent(root, path) as (folder, name):
        if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            shutil.rmtree(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)


def check_limit(path: str, content: bytes) -> None:
    """Refuse content that is too large for a script."""
    if len(content) > MAX_SIZE:
        raise TooLarge(
            "{path} is over {size}; handle it on the machine itself",
            path=path,
            size=format_size(MAX_SIZE),
        )
