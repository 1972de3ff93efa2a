"""Finds the crontabs at a path, and hands the text of each to a Reader."""

import io
import os
import re

from ql3.importers import text
from ql3.importers.crontab import candidates, dialects
from ql3.importers.crontab.format import Format
from ql3.importers.crontab.names import UniqueNames
from ql3.importers.crontab.reader import Reader
from ql3.model import zones
from ql3.model.adoption import Source, TaskRow
from ql3.model.errors import Invalid, error_context
from ql3.model.messages import Message
from ql3.model.packed import new_list

MAX_SIZE = 64 << 20

_WRITABLE_BY_OTHERS = 0o022


def read(path: str, form: Format, now_ms: int, *, packed: bool = False) -> Source:
    """Read a file, a folder, or standard input for `-`."""
    form = _checked(form, zone_option="--tz")
    name = "crontab on standard input" if path == "-" else os.path.abspath(path)
    source = Source(name=name, tasks=new_list(TaskRow, packed=packed))
    if os.path.isdir(path):
        _read_folder(source, path, form, now_ms)
    else:
        _read_file(source, path, form, now_ms)
    _add_notes(source, form)
    return source


def read_text(content: str, file_name: str, form: Format, now_ms: int) -> Source:
    """Read a crontab that is not in a file here."""
    form = _checked(form, zone_option="timezone")
    source = Source(name=file_name)
    reader = Reader(source, form, now_ms, UniqueNames(), file_name=file_name)
    reader.read(io.StringIO(content.removeprefix("\N{BYTE ORDER MARK}"), newline=None).read())
    _add_notes(source, form)
    return source


def _checked(form: Format, *, zone_option: str) -> Format:
    with error_context(zone_option):
        return form._replace(timezone=zones.canonical(form.timezone))


def _read_file(source: Source, path: str, form: Format, now_ms: int) -> None:
    file_name = "stdin" if path == "-" else os.path.basename(path)
    reader = Reader(source, form, now_ms, UniqueNames(), file_name=file_name)
    with error_context(Message("standard input") if path == "-" else file_name):
        reader.read(text.read(path, MAX_SIZE, keep_bad_bytes=True))


def _add_notes(source: Source, form: Format) -> None:
    """Say what holds for all the jobs, and would make every row a decision."""
    if source.tasks and not form.system:
        source.notes.append(
            Message(
                "With no user column, the jobs run as the daemon's account, "
                "or the setting job_user."
            )
        )
    if source.tasks and not form.dialect and not form.system:
        source.notes.append(
            Message(
                "No dialect is stated, so jobs may overlap, and their scripts get Debian's PATH "
                "unless the file sets one. Other crons search more folders, and BusyBox's lets no "
                "job overlap and ignores most assignments. "
                "For those, give --dialect before you adopt."
            )
        )


def _read_folder(source: Source, folder: str, form: Format, now_ms: int) -> None:
    if not form.system:
        raise Invalid("the files of a folder such as /etc/cron.d have a user column; add --system")
    names = UniqueNames()
    for file_name in sorted(os.listdir(folder)):
        path = os.path.join(folder, file_name)
        note = _why_cron_skips(path, form)
        if note:
            source.notes.append(note)
            continue
        reader = Reader(
            source, form, now_ms, names, file_name=file_name, row_prefix=f"{file_name}:"
        )
        try:
            reader.read(text.read(path, MAX_SIZE, keep_bad_bytes=True))
        except Invalid as error:
            source.add(TaskRow(row=file_name, verdict="broken", reasons=[error.message]))


def _why_cron_skips(path: str, form: Format) -> Message | None:
    """Return the note for an entry of a folder that cron would not read."""
    name = os.path.basename(path)
    if not os.path.isfile(path):
        return Message("Skipped {name}: it is not a file.", name=name)
    assumed, *others = dialects.possible(form.dialect, system=True)
    if not re.fullmatch(assumed.file_names, name):
        readers = [other for other in others if re.fullmatch(other.file_names, name)]
        if readers:
            return Message(
                "Skipped {name}: only {dialects} read a file with such a name; see --dialect.",
                name=name,
                dialects=candidates.names(readers),
            )
        return Message("Skipped {name}: cron ignores a file with such a name.", name=name)
    if os.stat(path).st_mode & _WRITABLE_BY_OTHERS:
        return Message(
            "Skipped {name}: cron ignores a file that its group or others may write.", name=name
        )
    return None
