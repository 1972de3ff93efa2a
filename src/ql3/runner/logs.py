"""An Attempt's log: a head that stays, and two tail files that take turns.

Offsets count bytes of everything that the job printed, so they stay valid while the middle is
dropped. Each file starts with the offset of its first byte, as a line of its own.
"""

import os
from contextlib import ExitStack, suppress
from typing import NamedTuple

_HEAD = ""
_TAIL_A = ".a"
_TAIL_B = ".b"
_SUFFIXES = (_HEAD, _TAIL_A, _TAIL_B)
_HEADER_FORMAT = b"%015d\n"
_HEADER_SIZE = len(_HEADER_FORMAT % 0)
_RUNS_PER_FOLDER = 1000


class Piece(NamedTuple):
    """Adjoining bytes of a log."""

    offset: int
    data: bytes


class _Span(NamedTuple):
    """The offsets that one open file of a log holds."""

    start: int
    end: int
    file: int


def path_of(folder: str, run_id: int, number: int) -> str:
    """Return where the head of an Attempt's log lies."""
    return f"{folder}/{run_id // _RUNS_PER_FOLDER}/{run_id}.{number}.log"


class Writer:
    """Writes a log. It creates nothing for a silent job, and drops what a full disk refuses."""

    def __init__(self, path: str, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._file: int | None = None
        self._suffix = _HEAD
        self._room = 0
        self._offset = 0
        self._sizes: dict[str, int] = {}

    @property
    def size(self) -> int:
        """The number of the job's bytes that are kept."""
        return sum(self._sizes.values())

    def write(self, data: bytes) -> None:
        """Add the job's next bytes."""
        while data:
            try:
                consumed = self._write_some(data)
            except OSError:
                # A file has no gaps, so what follows the dropped bytes goes to the next one.
                consumed = len(data)
                self._room = 0
            self._offset += consumed
            data = data[consumed:]

    def close(self) -> None:
        """Close the file that is being written."""
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _write_some(self, data: bytes) -> int:
        """Write as much as one file has room for, and return how much that was."""
        if not self._room:
            self._open_next_file()
        assert self._file is not None
        written = os.write(self._file, data[: self._room])
        self._room -= written
        self._sizes[self._suffix] += written
        return written

    def _open_next_file(self) -> None:
        self.close()
        if self._offset:
            self._suffix = _TAIL_B if self._suffix == _TAIL_A else _TAIL_A
        path = self._path + self._suffix
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        # A new file rather than a truncated one, so that a reader never sees two turns mixed.
        with suppress(FileNotFoundError):
            os.unlink(path)
        self._sizes[self._suffix] = 0
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        os.write(self._file, _HEADER_FORMAT % self._offset)
        self._room = self._limit // 2 if self._suffix == _HEAD else self._limit // 4


def read(path: str, offset: int, limit: int) -> tuple[Piece, int]:
    """Return up to `limit` bytes from the first one kept at or after `offset`, and the log's end.

    A negative offset counts from the end.
    """
    with ExitStack() as files:
        spans = _open_spans(path, files)
        end = spans[-1].end if spans else 0
        start = offset if offset >= 0 else max(0, end + offset)
        return _read_spans(spans, start=start, limit=limit), end


def _open_spans(path: str, files: ExitStack) -> list[_Span]:
    """Open the files of a log that have a whole header, in the order of their offsets."""
    spans = []
    for suffix in _SUFFIXES:
        try:
            file = os.open(path + suffix, os.O_RDONLY)
        except FileNotFoundError:
            continue
        files.callback(os.close, file)
        header = os.pread(file, _HEADER_SIZE, 0)
        if len(header) == _HEADER_SIZE and header[:-1].isdigit():
            start = int(header)
            length = os.fstat(file).st_size - _HEADER_SIZE
            spans.append(_Span(start=start, end=start + length, file=file))
    return sorted(spans)


def _read_spans(spans: list[_Span], *, start: int, limit: int) -> Piece:
    """Read from the first byte kept at or after `start`, up to the next gap."""
    data = b""
    for span in spans:
        if not data and span.end > start:
            start = max(start, span.start)
        position = start + len(data)
        if span.start <= position < span.end:
            length = min(limit - len(data), span.end - position)
            data += os.pread(span.file, length, _HEADER_SIZE + position - span.start)
    return Piece(offset=start, data=data)


def size(path: str) -> int:
    """Return the number of the job's bytes that a log keeps."""
    total = 0
    for suffix in _SUFFIXES:
        with suppress(OSError):
            total += max(0, os.path.getsize(path + suffix) - _HEADER_SIZE)
    return total


def remove(path: str) -> None:
    """Delete a log, and its folder if that leaves it empty."""
    for suffix in _SUFFIXES:
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)
    with suppress(OSError):
        os.rmdir(os.path.dirname(path))
