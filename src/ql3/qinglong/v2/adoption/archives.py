"""Unpacking the `data.tgz` that 2.x exports, within limits that no archive can get around."""

import gzip
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from typing import IO, cast

from ql3.model.errors import Invalid
from ql3.model.messages import Message
from ql3.model.units import format_size

MAX_MEMBERS = 500_000
MAX_UNPACKED = 2 << 30
MAX_SCANNED = 16 << 30
_MAX_HEADER = 128 << 10
_MAX_PADDING = 4 << 20
_MAX_NAME = 1024

_GZIP_MAGIC = b"\x1f\x8b"
_END_MARKER_SIZE = 2 * tarfile.BLOCKSIZE
_WANTED_FOLDERS = ("db", "scripts", "config", "deps")
_SIGNS_OF_DAMAGE = (
    tarfile.TarError,
    gzip.BadGzipFile,
    EOFError,
    zlib.error,
    ValueError,
    OverflowError,
    RecursionError,
    # These come of one path being both a file and a folder.
    NotADirectoryError,
    IsADirectoryError,
    FileExistsError,
)


def starts_with(path: str, magic: bytes) -> bool:
    """Return whether a file begins with some bytes."""
    with open(path, "rb") as file:
        return file.read(len(magic)) == magic


def unpack(path: str, data_folder: str) -> list[Message]:
    """Unpack an archive's database, scripts and configuration, and return notes on the rest.

    Only plain files are written, and only under names without `..`, so nothing can lead out of
    `data_folder`.
    """
    unpacked_bytes = 0
    links = 0
    try:
        for member, content in _members(path):
            name = _wanted_name(member)
            if not name:
                continue
            if member.issym() or member.islnk():
                links += 1
            if not content:
                continue
            unpacked_bytes += member.size
            if unpacked_bytes > MAX_UNPACKED:
                raise Invalid(
                    "the archive unpacks to over {limit}; give the data folder",
                    limit=format_size(MAX_UNPACKED),
                )
            _write(os.path.join(data_folder, name), content, changed_at=member.mtime)
    except _SIGNS_OF_DAMAGE:
        raise Invalid(
            "it is neither a data folder, a database.sqlite nor a whole data.tgz"
        ) from None
    except OSError as error:
        raise Invalid(
            "it cannot be unpacked: {cause}; give the data folder", cause=error.strerror
        ) from None
    return [Message("Not copied: {count} links in the archive.", count=links)] if links else []


def _wanted_name(member: tarfile.TarInfo) -> str | None:
    """Return a member's path in the data folder, or None if it is not needed or not safe."""
    steps = [step for step in member.name.split("/") if step not in ("", ".")]
    name = "/".join(steps).removeprefix("data/")
    top, _, _ = name.partition("/")
    return name if top in _WANTED_FOLDERS and ".." not in steps else None


def _write(path: str, content: IO[bytes], *, changed_at: float) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        shutil.copyfileobj(content, file)
    os.utime(path, (changed_at, changed_at))


class _HeaderLimitingReader:
    """A stream that refuses to be read far past the end of the current member.

    tarfile would otherwise hold the next member's header in memory at any size.
    """

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self._position = 0
        self.member_end = 0

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes."""
        if self._position > self.member_end + _MAX_HEADER:
            raise Invalid(
                "a header in the archive is over {limit}; give the data folder",
                limit=format_size(_MAX_HEADER),
            )
        chunk = self._stream.read(size)
        self._position += len(chunk)
        return chunk


def _members(path: str) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yield each member, with its content if it is a plain file."""
    # Some browsers take the gzip layer off a download.
    compressed = starts_with(path, _GZIP_MAGIC)
    with gzip.open(path) if compressed else open(path, "rb") as stream:
        reader = _HeaderLimitingReader(stream)
        with tarfile.open(fileobj=cast(IO[bytes], reader), mode="r|") as archive:
            for count, member in enumerate(iter(archive.next, None), start=1):
                # tarfile remembers every member, and a backup may hold years of logs.
                archive.members.clear()  # type: ignore[attr-defined]
                reader.member_end = member.offset_data + member.size
                _check_limits(member, count=count, scanned_bytes=reader.member_end)
                yield member, archive.extractfile(member) if member.isreg() else None
            _check_end(stream, end_of_members=archive.offset)


def _check_limits(member: tarfile.TarInfo, *, count: int, scanned_bytes: int) -> None:
    if count > MAX_MEMBERS or scanned_bytes > MAX_SCANNED:
        raise Invalid(
            "the archive is over {files:,} files or {size}; leave logs out",
            files=MAX_MEMBERS,
            size=format_size(MAX_SCANNED),
        )
    if len(member.name) > _MAX_NAME:
        raise Invalid(
            "a path in the archive is over {limit:,} characters; give the data folder",
            limit=_MAX_NAME,
        )


def _check_end(stream: BufferedIOBase, end_of_members: int) -> None:
    """Fail unless only tar's end marker and padding follow the last member.

    tarfile takes a damaged or missing header for the end, and gzip compares its checksum only at
    the last byte.
    """
    padding = stream.read(_MAX_PADDING)
    has_more = padding.strip(b"\0") or stream.read(1)
    if has_more or stream.tell() < end_of_members + _END_MARKER_SIZE:
        raise tarfile.ReadError
