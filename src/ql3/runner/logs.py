"""An Attempt's log: a head that stays, and two tail files that take turns.

Offsets count bytes of everything that the job printed, so they stay valid while the middle is
dropped. Each file starts with the offset of its first byte, as a line of its own.
"""

import os
from contextlib import suppress
from typing import NamedTuple

_SUFFIXES = ("", ".a", ".b")
_HEADER = 16


class Piece(NamedTuple):
    offset: int
    data: bytes


def path_of(folder: str, run_id: int, number: int) -> str:
    return f"{folder}/{run_id // 1000}/{run_id}.{number}.log"


class Writer:
    """Creates nothing for a silent job, and drops what a full disk refuses."""

    def __init__(self, path: str, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._file: int | None = None
        self._turn = -1
        self._room = 0
        self._offset = 0
        self._sizes = [0, 0, 0]

    @property
    def size(self) -> int:
        return sum(self._sizes)

    def write(self, data: bytes) -> None:
        while data:
            try:
                if not self._room:
                    self._next_file()
                assert self._file is not None
                written = os.write(self._file, data[: self._room])
                self._room -= written
                self._sizes[self._slot] += written
            except OSError:
                written, self._room = len(data), 0
            self._offset += written
            data = data[written:]

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    @property
    def _slot(self) -> int:
        return self._turn and 2 - self._turn % 2

    def _next_file(self) -> None:
        self.close()
        self._turn += 1
        path = self._path + _SUFFIXES[self._slot]
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        # A new file rather than a truncated one, so that a reader never sees two turns mixed.
        with suppress(FileNotFoundError):
            os.unlink(path)
        self._sizes[self._slot] = 0
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        os.write(self._file, b"%015d\n" % self._offset)
        self._room = self._limit // (4 if self._turn else 2)


def read(path: str, offset: int, limit: int) -> tuple[Piece, int]:
    """Up to `limit` adjoining bytes from the first one kept at or after `offset`, and the log's end.

    A negative offset counts from the end.
    """
    files = []
    try:
        for suffix in _SUFFIXES:
            with suppress(FileNotFoundError):
                files.append(os.open(path + suffix, os.O_RDONLY))
        spans = sorted(span for file in files if (span := _span(file)))
        end = spans[-1][1] if spans else 0
        start, data = offset if offset >= 0 else max(0, end + offset), b""
        for first, last, file in spans:
            if not data and last > start:
                start = max(start, first)
            if first <= (position := start + len(data)) < last:
                data += os.pread(
                    file, min(limit - len(data), last - position), _HEADER + position - first
                )
        return Piece(start, data), end
    finally:
        for file in files:
            os.close(file)


def _span(file: int) -> tuple[int, int, int] | None:
    header = os.pread(file, _HEADER, 0)
    if len(header) < _HEADER or not header[:-1].isdigit():
        return None
    return int(header), int(header) + os.fstat(file).st_size - _HEADER, file


def size(path: str) -> int:
    files = (path + suffix for suffix in _SUFFIXES)
    return sum(max(0, os.path.getsize(file) - _HEADER) for file in files if os.path.exists(file))


def remove(path: str) -> None:
    for suffix in _SUFFIXES:
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)
    with suppress(OSError):
        os.rmdir(os.path.dirname(path))
