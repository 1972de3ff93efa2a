"""Unpacks a backup's tar into a private folder, and nowhere else."""

import grp
import os
import pwd
import shutil
import stat
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache

from ql3.deployment.folder import DATABASE
from ql3.model.messages import Message

SCRIPTS = "scripts"
"""The name of the scripts folder in an archive."""

_OURS = -1
"""To `chown`, the owner that a new file has already."""
_NANOSECONDS_IN_A_SECOND = 10**9


def members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield an archive's remaining members, without keeping their headers in memory."""
    while member := archive.next():
        vars(archive)["members"].clear()
        yield member


class Unpacker:
    """Creates members in an empty folder. Each lies in a folder that an earlier member made.

    So a symbolic link among the scripts may point anywhere, but nothing is written through one.
    """

    def __init__(self, archive: tarfile.TarFile, folder: str) -> None:
        self._archive = archive
        self._folder = folder
        self._folders: dict[str, tarfile.TarInfo] = {}
        self._database = tarfile.TarInfo()
        self._unknown_users: set[str] = set()

    def unpack(self) -> list[Message]:
        """Create the archive's remaining members, and return warnings about their owners."""
        for member in members(self._archive):
            self._create(member)
        # Creating something in a folder changes its time, so the folders come last.
        for member in self._folders.values():
            self._set_attributes(member)
        return [
            Message(
                "the account {user} is not on this machine, so its files among the scripts belong "
                "to root; create it, and give them back with chown",
                user=user,
            )
            for user in sorted(self._unknown_users)
        ]

    def _create(self, member: tarfile.TarInfo) -> None:
        path = self._confined(member.name)
        if member.name == DATABASE:
            self._database = member
        if member.isreg():
            self._create_file(member, path)
            self._set_attributes(member)
        elif not _is_among_scripts(member.name):
            raise tarfile.TarError("a member outside the scripts is not a file")
        elif member.isdir():
            os.mkdir(path, 0o700)
            self._folders[member.name] = member
        elif member.issym() and member.name != SCRIPTS:
            os.symlink(member.linkname, path)
            self._set_attributes(member)
        elif member.islnk() and _is_among_scripts(member.linkname):
            os.link(self._confined(member.linkname), path, follow_symlinks=False)
        else:
            raise tarfile.TarError("a member leads out of the folder")

    def _confined(self, name: str) -> str:
        """Return a member's path, unless that could lead out of the folder."""
        parent, entry = os.path.split(name)
        if entry in ("", ".", "..") or (parent and parent not in self._folders):
            raise tarfile.TarError("a member leads out of the folder")
        return f"{self._folder}/{name}"

    def _create_file(self, member: tarfile.TarInfo, path: str) -> None:
        content = self._archive.extractfile(member)
        assert content
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            shutil.copyfileobj(content, file)

    def _set_attributes(self, member: tarfile.TarInfo) -> None:
        """Give a member its owner, mode and time, as far as the file system has those."""
        path = f"{self._folder}/{member.name}"
        if os.geteuid() == 0 and _is_among_scripts(member.name):
            with suppress(OSError):
                os.lchown(path, self._uid(member), self._gid(member))
        if not member.issym():
            with suppress(OSError):
                os.chmod(path, _safe_mode(member))
        with suppress(OSError, ArithmeticError, ValueError):
            seconds = Decimal(member.pax_headers.get("mtime", member.mtime))
            time_ns = int(seconds * _NANOSECONDS_IN_A_SECOND)
            os.utime(path, ns=(time_ns, time_ns), follow_symlinks=False)

    def _uid(self, member: tarfile.TarInfo) -> int:
        """Return a member's new owner. What the old deployment's account owned is ours."""
        if member.uid == self._database.uid:
            return _OURS
        if not member.uname:
            return member.uid
        uid = _uid_of(member.uname)
        if uid == _OURS:  # Here, its number may be a stranger's.
            self._unknown_users.add(member.uname)
        return uid

    def _gid(self, member: tarfile.TarInfo) -> int:
        if member.gid == self._database.gid:
            return _OURS
        return _gid_of(member.gname) if member.gname else member.gid


def _is_among_scripts(name: str) -> bool:
    return name == SCRIPTS or name.startswith(f"{SCRIPTS}/")


def _safe_mode(member: tarfile.TarInfo) -> int:
    """Return a member's mode without setuid and setgid, and with what its owner needs to move it.

    A folder keeps its sticky bit, which stops the jobs' account from replacing root's files.
    """
    permissions = member.mode & 0o777
    if member.isdir():
        return permissions | stat.S_IRWXU | (member.mode & stat.S_ISVTX)
    return permissions | stat.S_IRUSR


@cache
def _uid_of(user: str) -> int:
    with suppress(KeyError):
        return pwd.getpwnam(user).pw_uid
    return _OURS


@cache
def _gid_of(group: str) -> int:
    with suppress(KeyError):
        return grp.getgrnam(group).gr_gid
    return _OURS
