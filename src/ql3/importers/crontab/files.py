"""Finds the crontabs at a path, and hands the text of each to a Reader."""

import os
import re

from ql3.importers import text
from ql3.importers.crontab.format import Format
from ql3.importers.crontab.names import UniqueNames
from ql3.importers.crontab.reader import Reader
from ql3.model import zones
from ql3.model.adoption import Source, TaskRow
from ql3.model.errors import Invalid, error_context
from ql3.model.messages import Message

MAX_SIZE = 64 << 20

_FILE_NAME = re.compile(r"[A-Za-z0-9_-]+")
"""The files of a folder that cron reads."""
_WRITABLE_BY_OTHERS = 0o022


def read(path: str, form: Format, now_ms: int) -> Source:
    """Read a file, a folder, or standard input for `-`."""
    with error_context("--tz"):
        form = form._replace(timezone=zones.canonical(form.timezone))
    if os.path.isdir(path):
        return _read_folder(path, form, now_ms)
    return _read_file(path, form, now_ms)


def _read_file(path: str, form: Format, now_ms: int) -> Source:
    if path == "-":
        source = Source(name="crontab on standard input")
        file_name = "stdin"
    else:
        source = Source(name=os.path.abspath(path))
        file_name = os.path.basename(path)
    reader = Reader(source, form, now_ms, UniqueNames(), file_name=file_name)
    with error_context(Message("standard input") if path == "-" else file_name):
        reader.read(text.read(path, MAX_SIZE, keep_bad_bytes=True))
    if source.tasks and not form.system:
        source.notes.append(
            Message(
                "With no user column, the jobs run as the daemon's account, "
                "or the setting job_user."
            )
        )
    return source


def _read_folder(folder: str, form: Format, now_ms: int) -> Source:
    if not form.system:
        raise Invalid("the files of a folder such as /etc/cron.d have a user column; add --system")
    source = Source(name=os.path.abspath(folder))
    names = UniqueNames()
    for file_name in sorted(os.listdir(folder)):
        path = os.path.join(folder, file_name)
        note = _why_cron_skips(path)
        if note:
            source.notes.append(note)
            continue
        reader = Reader(
            source, form, now_ms, names, file_name=file_name, row_prefix=f"{file_name}:"
        )
        try:
            reader.read(text.read(path, MAX_SIZE, keep_bad_bytes=True))
        except Invalid as error:
            source.tasks.append(TaskRow(row=file_name, verdict="broken", reasons=[error.message]))
    return source


def _why_cron_skips(path: str) -> Message | None:
    """Return the note for an entry of a folder that cron would not read."""
    name = os.path.basename(path)
    if not _FILE_NAME.fullmatch(name) or not os.path.isfile(path):
        return Message(
            "Skipped {name}: cron reads only files named with letters, digits, _ and -.", name=name
        )
    if os.stat(path).st_mode & _WRITABLE_BY_OTHERS:
        return Message(
            "Skipped {name}: cron ignores a file that its group or others may write.", name=name
        )
    return None
