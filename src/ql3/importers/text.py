"""Reads users' files as text."""

import re
import sys

from ql3.model.errors import Invalid
from ql3.model.units import format_size

_BAD_BYTE = re.compile("[\udc80-\udcff]")
"""What Python's `surrogateescape` makes of a byte that is not UTF-8."""


def read(path: str, limit: int, *, keep_bad_bytes: bool = False) -> str:
    """Return the text of a file, or of standard input for `-`, up to `limit` characters.

    Any byte order mark is dropped, and every line ending becomes a newline. A reader that allows
    anything in comments sets `keep_bad_bytes`, and checks the rest with `check_utf8`.
    """
    is_stdin = path == "-"
    try:
        source = sys.stdin.fileno() if is_stdin else path
        with open(
            source, encoding="utf-8-sig", errors="surrogateescape", closefd=not is_stdin
        ) as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise Invalid("cannot be read: {cause}", cause=error.strerror) from None
    if len(text) > limit:
        raise Invalid("the file is over the limit of {size}; split it", size=format_size(limit))
    if "\0" in text:
        raise Invalid("the file holds NUL bytes, as UTF-16 does; save it as UTF-8")
    if not keep_bad_bytes:
        check_utf8(text, first_line=1)
    return text


def check_utf8(text: str, *, first_line: int) -> None:
    """Refuse a part of a file that is not UTF-8, and name the line."""
    if bad_byte := _BAD_BYTE.search(text):
        line = first_line + text.count("\n", 0, bad_byte.start())
        raise Invalid("line {line} is not UTF-8; save the file as UTF-8", line=line)


def with_bad_bytes_replaced(text: str) -> str:
    """Return a comment with U+FFFD for each byte that is not UTF-8."""
    return _BAD_BYTE.sub("\N{REPLACEMENT CHARACTER}", text)
