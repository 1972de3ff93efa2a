"""Finding the parts of a 2.x installation in a data folder, a database file or a backup.

The installation is only ever read.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ql3.deployment.folder import CONFIG
from ql3.deployment.scratch import folder as scratch_folder
from ql3.deployment.script_files import MAX_SIZE
from ql3.model.errors import Invalid
from ql3.model.messages import Message
from ql3.model.units import SECOND, format_size
from ql3.qinglong.v2.adoption import archives

_DATABASE = "db/database.sqlite"
_SQLITE_MAGIC = b"SQLite format 3\0"
_SHELL_FILES = ("config.sh", "task_before.sh", "task_before.js", "task_before.py", "task_after.sh")
_PANEL_FILE = re.compile(
    r"""
      (auth|token|bot)\.json                        # Logins, and any copies of them.
    | (grpc|bak)/                                   # Private keys, and old configurations.
    | (env\.(sh|js|py)|cookie\.sh|crontab\.list)$   # Generated from Variables and tasks.
    | (dependence-proxy|extra|config\.sample)\.sh$
    | config\.sh\.sample$
    """,
    re.VERBOSE,
)
"""What 2.x keeps in its config folder for itself. No job is to read these."""
_SKIPPED_FOLDERS = {".git", "__pycache__", ".ql3"}


class Installation(NamedTuple):
    """The parts of an installation, wherever they were found."""

    database: str
    """A private copy, since even reading a SQLite file can write beside it."""
    files: dict[str, str]
    """Where each file can be read, by the path that it will have among ql3's scripts."""
    notes: list[str]
    files_changed_at_ms: int
    """It is 0 without scripts, since a backup that lacks them would seem older."""


@contextmanager
def opened(path: str) -> Iterator[Installation]:
    """Yield the installation at a path. Its copies and unpacked files last as long as the block."""
    with scratch_folder(tempfile.gettempdir()) as scratch:
        notes: list[str] = []
        data_folder = None
        if os.path.isdir(path):
            data_folder = f"{path}/data" if os.path.isfile(f"{path}/data/{_DATABASE}") else path
            database = _database_in(data_folder)
        elif _is_sqlite_file(path):
            database = path
        else:
            data_folder = f"{scratch}/data"
            notes += archives.unpack(path, data_folder)
            database = f"{data_folder}/{_DATABASE}"
        copy = f"{scratch}/copy"
        _copy_database(database, to=copy)
        files = {}
        changed_at_ms = 0
        if data_folder:
            scripts = _plain_files(f"{data_folder}/scripts", notes)
            files = scripts | _config_files(f"{data_folder}/config", notes)
            _note_deps(f"{data_folder}/deps", notes)
            changed_at_ms = _changed_at_ms(database, files) if scripts else 0
        yield Installation(
            database=copy, files=files, notes=notes, files_changed_at_ms=changed_at_ms
        )


def _database_in(folder: str) -> str:
    """Return the database's path in a data folder, or in the `db` folder of one."""
    return f"{folder}/{_DATABASE}" if os.path.isdir(f"{folder}/db") else f"{folder}/database.sqlite"


def _is_sqlite_file(path: str) -> bool:
    try:
        return archives.starts_with(path, _SQLITE_MAGIC)
    except OSError as error:
        raise Invalid("cannot be read: {cause}", cause=error.strerror) from None


def _copy_database(database: str, *, to: str) -> None:
    """Copy a database with its journal or write-ahead log, which may hold its latest changes."""
    if not os.path.isfile(database):
        raise Invalid(
            "it holds no {path}; give QingLong's data folder, from version 2.11 or later",
            path=_DATABASE,
        )
    for suffix in ("", "-journal", "-wal"):
        if os.path.exists(database + suffix):
            shutil.copyfile(database + suffix, to + suffix)


def _plain_files(root: str, notes: list[str], followed: Collection[str] = ()) -> dict[str, str]:
    """Return the files that can be copied, by relative path, and add a note on the others.

    Only those that `followed` names may be links.
    """
    files = {}
    left_out = []
    for path in _walk(root):
        name = os.path.relpath(path, root)
        is_plain = name in followed or not os.path.islink(path)
        if is_plain and _is_small_file(path) and path.isprintable():
            files[name] = path
        else:
            left_out.append(name)
    if left_out:
        note = Message(
            "Not copied, being links or over {limit}: {count} files, such as {example}.",
            limit=format_size(MAX_SIZE),
            count=len(left_out),
            example=ascii(left_out[0]),
        )
        notes.append(note)
    return files


def _walk(root: str) -> Iterator[str]:
    """Yield the path of everything below a folder except real folders, in a fixed order."""
    for folder, subfolders, names in os.walk(root, onerror=_refuse_unreadable):
        subfolders[:] = sorted(set(subfolders) - _SKIPPED_FOLDERS)
        links = [name for name in subfolders if os.path.islink(f"{folder}/{name}")]
        for name in sorted(names) + links:
            yield f"{folder}/{name}"


def _refuse_unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise Invalid("{path} cannot be read: {cause}", path=error.filename, cause=error.strerror)


def _config_files(root: str, notes: list[str]) -> dict[str, str]:
    """Return the configuration's files by their paths here, and add a note on the panel's own."""
    found = _plain_files(root, notes, followed=_SHELL_FILES)
    withheld = {name for name in found if _PANEL_FILE.match(name)}
    if withheld:
        note = Message(
            "Not copied from config/, being the panel's own: {names}.",
            names=", ".join(sorted({name.partition("/")[0] for name in withheld})),
        )
        notes.append(note)
    if others := sorted(found.keys() - withheld - set(_SHELL_FILES)):
        note = Message(
            "Other files of config/, such as {example}, go to ql-config/. "
            "A job in the sandbox can read them there, and cannot change them.",
            example=others[0],
        )
        notes.append(note)
    return {f"{CONFIG}/{name}": path for name, path in found.items() if name not in withheld}


def _note_deps(root: str, notes: list[str]) -> None:
    """Add a note on the user's files that 2.x laid over every pulled folder."""
    names = set(os.listdir(root)) if os.path.isdir(root) else set()
    if own := sorted(names - {"notify.py", "sendNotify.js"}):
        note = Message(
            "2.x copied deps/, with {example} in it, over every pulled folder. ql3 does not; "
            "a subscription's after-hook can.",
            example=ascii(own[0]),
        )
        notes.append(note)


def _changed_at_ms(database: str, files: dict[str, str]) -> int:
    """Return the latest time of change, in whole seconds as an archive has it."""
    return int(max(map(os.path.getmtime, [database, *files.values()]))) * SECOND


def _is_small_file(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) <= MAX_SIZE
