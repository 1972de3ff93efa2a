"""Finds the parts of a 2.x installation in a data folder, a database file or a backup. It only ever reads them."""

import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from typing import IO, NamedTuple, cast

from ql3.deployment.folder import CONFIG
from ql3.deployment.script_files import MAX_SIZE
from ql3.model.errors import Invalid
from ql3.model.units import format_size

MAX_MEMBERS = 500_000
MAX_UNPACKED = 2 << 30
MAX_SCANNED = 16 << 30
_MAX_HEADER = 128 << 10
_MAX_PADDING = 4 << 20
_MAX_NAME = 1024

_DATABASE = "db/database.sqlite"
_CONFIG_FILES = ("config.sh", "task_before.sh", "task_before.js", "task_before.py", "task_after.sh")


class Installation(NamedTuple):
    database: str
    """A private copy, since even reading a SQLite file can write beside it."""
    files: dict[str, str]
    """Where each file is, by its path among our scripts."""
    notes: list[str]


@contextmanager
def opened(path: str) -> Iterator[Installation]:
    with tempfile.TemporaryDirectory(prefix="ql3-import-") as scratch:
        notes: list[str] = []
        if os.path.isdir(path):
            data = f"{path}/data" if os.path.isfile(f"{path}/data/{_DATABASE}") else path
            database = (
                f"{data}/{_DATABASE}" if os.path.isdir(f"{data}/db") else f"{data}/database.sqlite"
            )
        elif _starts_with(path, b"SQLite format 3\0"):
            data, database = "", path
        else:
            _unpack(path, data := f"{scratch}/data", notes)
            database = f"{data}/{_DATABASE}"
        if not os.path.isfile(database):
            raise Invalid(
                f"it holds no {_DATABASE}; give QingLong's data folder, from version 2.11 or later"
            )
        for ending in ("", "-journal", "-wal"):
            if os.path.exists(database + ending):
                shutil.copyfile(database + ending, f"{scratch}/copy{ending}")
        yield Installation(f"{scratch}/copy", dict(_files(data, notes)) if data else {}, notes)


def _starts_with(path: str, magic: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(magic)) == magic
    except OSError as error:
        raise Invalid(f"cannot be read: {error.strerror}") from None


def _files(data: str, notes: list[str]) -> Iterator[tuple[str, str]]:
    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise Invalid(f"{error.filename} cannot be read: {error.strerror}")

    left_out = []
    for folder, folders, names in os.walk(root := f"{data}/scripts", onerror=refuse):
        folders[:] = sorted(set(folders) - {".git", "__pycache__", ".ql3"})
        for name in sorted(names) + [
            name for name in folders if os.path.islink(f"{folder}/{name}")
        ]:
            path = f"{folder}/{name}"
            if (
                os.path.islink(path)
                or not os.path.isfile(path)
                or os.path.getsize(path) > MAX_SIZE
                or not path.isprintable()
            ):
                left_out.append(ascii(os.path.relpath(path, root)))
            else:
                yield os.path.relpath(path, root), path
    for name in _CONFIG_FILES:
        if os.path.isfile(path := f"{data}/config/{name}") and os.path.getsize(path) <= MAX_SIZE:
            yield f"{CONFIG}/{name}", path
    if left_out:
        notes.append(
            f"Not copied, being links or over {format_size(MAX_SIZE)}: {len(left_out)} files, such as {left_out[0]}."
        )


class _Rationed:
    """Gives nothing far past the current member: tarfile would hold the next one's header in memory at any size."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream, self._given, self.member_end = stream, 0, 0

    def read(self, size: int) -> bytes:
        if self._given > self.member_end + _MAX_HEADER:
            raise Invalid(
                f"a header in the archive is over {format_size(_MAX_HEADER)}; give the data folder"
            )
        self._given += len(piece := self._stream.read(size))
        return piece


def _members(path: str) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each with its content, if it is a plain file. Some browsers take the gzip layer off a download."""
    with (
        gzip.open(path) if _starts_with(path, b"\x1f\x8b") else open(path, "rb") as stream,
        tarfile.open(fileobj=cast(IO[bytes], rationed := _Rationed(stream)), mode="r|") as archive,
    ):
        for count, member in enumerate(archive):
            rationed.member_end = member.offset_data + member.size
            if count == MAX_MEMBERS or rationed.member_end > MAX_SCANNED:
                raise Invalid(
                    f"the archive is over {MAX_MEMBERS:,} files or {format_size(MAX_SCANNED)}; leave logs out"
                )
            if len(member.name) > _MAX_NAME:
                raise Invalid(
                    f"a path in the archive is over {_MAX_NAME:,} characters; give the data folder"
                )
            yield member, archive.extractfile(member) if member.isreg() else None
        # tarfile takes a damaged or missing header for the end, and gzip compares its checksum only at the last byte.
        if (
            stream.read(_MAX_PADDING).strip(b"\0")
            or stream.read(1)
            or stream.tell() < archive.offset + 1024
        ):
            raise tarfile.ReadError


def _unpack(path: str, data: str, notes: list[str]) -> None:
    """Only plain files are written, and only under names without `..`, so nothing can lead out of `data`."""
    unpacked = links = 0
    try:
        for member, content in _members(path):
            steps = [step for step in member.name.split("/") if step not in ("", ".")]
            steps = steps[1:] if steps[:1] == ["data"] else steps
            if ".." in steps or steps[:1] not in (["db"], ["scripts"], ["config"]):
                continue
            links += member.issym() or member.islnk()
            if content:
                if (unpacked := unpacked + member.size) > MAX_UNPACKED:
                    raise Invalid(
                        f"the archive unpacks to over {format_size(MAX_UNPACKED)}; give the data folder"
                    )
                os.makedirs(os.path.dirname(target := os.path.join(data, *steps)), exist_ok=True)
                with open(target, "wb") as file:
                    shutil.copyfileobj(content, file)
    except (
        tarfile.TarError,
        gzip.BadGzipFile,
        EOFError,
        zlib.error,
        ValueError,
        RecursionError,
        NotADirectoryError,
        IsADirectoryError,
        FileExistsError,
    ):
        raise Invalid(
            "it is neither a data folder, a database.sqlite nor a whole data.tgz"
        ) from None
    except OSError as error:
        raise Invalid(f"it cannot be unpacked: {error.strerror}; give the data folder") from None
    if links:
        notes.append(f"Not copied: {links} links in the archive.")
