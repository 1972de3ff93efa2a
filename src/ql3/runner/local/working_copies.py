"""Keeps the folders in which the scripts from the top of the scripts folder run.

Landlock's right on a folder covers all below it, so a job that could write the top could change
`config.sh` and every subscription. A loose script runs from a copy instead, and keeps its state
beside that.

Jobs write these folders, so no link in one is followed, and a file there is only ever replaced.
"""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from hashlib import file_digest, sha256

import msgspec

from ql3.deployment import notify_forwarders, script_files
from ql3.deployment.folder import COPIES, PULLS
from ql3.deployment.script_files import Owner
from ql3.model.errors import Ql3Error
from ql3.model.tasks.command_text import SCRIPT_ENDINGS
from ql3.model.tasks.commands import WORK

_CHUNK_SIZE = 64 << 10


class _Copied(msgspec.Struct, array_like=True):
    """What is known of an original as it was last copied."""

    changed_at_ns: int = 0
    digest: str = ""
    copy_changed_at_ns: int = 0


_LINK = _Copied()


def refresh(
    scripts: str, name: str, *, files: Sequence[str], folders: Sequence[str], owner: Owner
) -> None:
    """Bring a working copy up to date with some files and folders at the top of the scripts.

    Folders, very large files and other accounts' private files are linked rather than copied.
    """
    record_path = f"{COPIES}/{name}"
    before = _read_record(scripts, record_path)
    after: dict[str, _Copied] = {}
    linked = list(folders)
    with script_files.opened(scripts, f"{WORK}/{name}", owner) as folder:
        for file in files:
            with suppress(FileNotFoundError):  # It has gone since the top was listed.
                original = os.lstat(f"{scripts}/{file}")
                if original.st_size > script_files.MAX_SIZE or not _may_read(owner, original):
                    linked.append(file)
                elif file in before and _is_current(folder, file, original, before[file]):
                    after[file] = before[file]
                else:
                    after[file] = _copy(scripts, file, folder, owner, before.get(file))
        # `task` finds the commit of a single file in the records of the pulls.
        links = [*linked, PULLS]
        forwarders = _forwarders(scripts, files, folders)
        ours = dict.fromkeys(links, _LINK)
        ours |= {file: _record_of(content) for file, content in forwarders.items()}
        after |= ours
        for old_name, old in before.items():
            if old_name not in after or (old_name in ours and ours[old_name] != old):
                with suppress(FileNotFoundError, IsADirectoryError):
                    os.unlink(os.path.basename(old_name), dir_fd=folder)
        for target in links:
            _link(folder, target)
        for file, content in forwarders.items():
            _create(folder, file, content, owner)
    if after != before:
        script_files.write(scripts, record_path, msgspec.json.encode(after), mode=0o600)


def edited_files(scripts: str) -> set[str]:
    """Return the files at the top whose copy a job has changed, which a new original would undo."""
    if not os.path.isdir(f"{scripts}/{COPIES}"):
        return set()
    edited = set()
    for name in os.listdir(f"{scripts}/{COPIES}"):
        for file, copied in _read_record(scripts, f"{COPIES}/{name}").items():
            if copied == _LINK or file.endswith(SCRIPT_ENDINGS):
                continue
            with suppress(Ql3Error):
                content = script_files.read(scripts, f"{WORK}/{name}/{file}")
                if sha256(content).hexdigest() != copied.digest:
                    edited.add(file)
    return edited


def _forwarders(scripts: str, files: Sequence[str], folders: Sequence[str]) -> dict[str, bytes]:
    """Return `notify.py` and `sendNotify.js`, as 2.x has them, except for the user's own."""
    package_path = f"{scripts}/package.json" if "package.json" in files else None
    return {
        name: content
        for name, content in notify_forwarders.contents(package_path).items()
        if name not in files and name not in folders
    }


def _record_of(content: bytes) -> _Copied:
    """Return the record of a file that has no original."""
    return _Copied(digest=sha256(content).hexdigest())


def _create(folder: int, name: str, content: bytes, owner: Owner) -> None:
    """Write a file, unless something has that name."""
    with suppress(FileExistsError):
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
        with open(descriptor, "wb") as file:
            os.fchown(descriptor, owner.uid, owner.gid)
            file.write(content)


def _may_read(owner: Owner, original: os.stat_result) -> bool:
    """Tell whether the jobs' account can read a file. A copy would be theirs, whatever its mode."""
    if owner == script_files.UNCHANGED or owner.uid == original.st_uid:
        return True
    needed = stat.S_IRGRP if owner.gid == original.st_gid else stat.S_IROTH
    return bool(original.st_mode & needed)


def _read_record(scripts: str, path: str) -> dict[str, _Copied]:
    try:
        return msgspec.json.decode(script_files.read(scripts, path), type=dict[str, _Copied])
    except (Ql3Error, msgspec.DecodeError):
        return {}


def _is_current(folder: int, file: str, original: os.stat_result, copied: _Copied) -> bool:
    """Tell whether a copy may stay. Jobs may change or delete the copy of anything but a script."""
    if original.st_ctime_ns != copied.changed_at_ns:
        return False
    if not file.endswith(SCRIPT_ENDINGS):
        return True
    try:
        return os.lstat(file, dir_fd=folder).st_ctime_ns == copied.copy_changed_at_ns
    except FileNotFoundError:
        return False


def _copy(scripts: str, file: str, folder: int, owner: Owner, last: _Copied | None) -> _Copied:
    """Copy a file in one step, unless that would undo a job's changes with nothing new."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(f"{scripts}/{file}", flags), "rb") as source:
        original = os.fstat(source.fileno())
        digest = file_digest(source, "sha256").hexdigest()
        copied = _Copied(changed_at_ns=original.st_ctime_ns, digest=digest)
        # A restore or a move gives every file a new time.
        if last and last.digest == digest and not file.endswith(SCRIPT_ENDINGS):
            return copied
        source.seek(0)
        draft = f".ql3-{os.urandom(6).hex()}"
        try:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(descriptor, "wb") as target:
                # Importing `shutil` would cost the daemon a third of a megabyte.
                while chunk := source.read(_CHUNK_SIZE):
                    target.write(chunk)
                target.flush()
                os.fchown(descriptor, owner.uid, owner.gid)
                os.fchmod(descriptor, stat.S_IMODE(original.st_mode) & 0o777)
                os.utime(descriptor, ns=(original.st_atime_ns, original.st_mtime_ns))
            _clear_folder_at(folder, file)
            os.rename(draft, file, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
    copied.copy_changed_at_ns = os.lstat(file, dir_fd=folder).st_ctime_ns
    return copied


def _link(folder: int, name: str) -> None:
    """Link a name to its original, unless a job keeps something of its own under that name."""
    with suppress(FileExistsError):
        os.symlink(f"../../{name}", name, dir_fd=folder)


def _clear_folder_at(folder: int, name: str) -> None:
    """Move aside a folder that a job has made where a file belongs."""
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            aside = f"replaced-{os.urandom(4).hex()}"
            os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=folder)
