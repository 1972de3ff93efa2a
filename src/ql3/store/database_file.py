"""Tells a deployment's SQLite file from whatever else may lie in its place, without writing.

Opening it for use would write: a header into an empty file, a journal mode into a foreign one.
"""

import os
import sqlite3
import stat
from contextlib import closing

from ql3.deployment.folder import unusable_database
from ql3.model.errors import Busy
from ql3.model.messages import Message

_URI_ESCAPES = str.maketrans({"%": "%25", "?": "%3f", "#": "%23"})


def check(path: str, lock_timeout_ms: int) -> None:
    """Raise DATABASE_DAMAGED unless the file is a database that ql3 has set up.

    The error names the file without its folder, since callers over the network see it too.
    """
    problem = _problem(path, lock_timeout_ms)
    if problem:
        raise unusable_database(problem)


def _problem(path: str, lock_timeout_ms: int) -> Message | None:
    status = os.stat(path) if os.path.exists(path) else None
    if status is None or not stat.S_ISREG(status.st_mode):
        return Message("the database {path} is not a plain file", path=os.path.basename(path))
    if status.st_size == 0:
        return Message("the database {path} is empty", path=os.path.basename(path))
    try:
        return _content_problem(path, lock_timeout_ms)
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            raise Busy("another process is holding the database; try again") from None
        if name == "SQLITE_NOTADB":
            return Message("{path} is not a SQLite database", path=os.path.basename(path))
        if name.startswith("SQLITE_CORRUPT"):
            return _cut_or_damaged(path)
        if name == "SQLITE_ERROR":  # It lacks a table or a column.
            return _not_ours(path)
        # A full or read-only disk says nothing about the file. Opening it for use reports those.
        return None


def _content_problem(path: str, lock_timeout_ms: int) -> Message | None:
    # Only SQLite may open the file. Closing a descriptor of ours would drop this process's locks.
    uri = f"file://{os.path.abspath(path).translate(_URI_ESCAPES)}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True, timeout=lock_timeout_ms / 1000)) as connection:
        (is_set_up,) = connection.execute(
            """
            SELECT EXISTS (SELECT value FROM facts WHERE name = 'schema')
                AND EXISTS (SELECT key_id FROM keys)
            """
        ).fetchone()
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
        # SQLite notices missing pages, but takes a part of the last one for the whole. A full disk
        # leaves such a part too, and then the write-ahead log still holds the page.
        if os.path.getsize(path) % page_size and not _has_write_ahead_log(path):
            return _cut_or_damaged(path)
    return None if is_set_up else _not_ours(path)


def _has_write_ahead_log(path: str) -> bool:
    log = f"{path}-wal"
    return os.path.exists(log) and os.path.getsize(log) > 0


def _cut_or_damaged(path: str) -> Message:
    return Message("the database {path} is cut short or damaged", path=os.path.basename(path))


def _not_ours(path: str) -> Message:
    return Message("the database {path} holds no ql3 deployment", path=os.path.basename(path))
