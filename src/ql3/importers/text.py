"""Reads users' files as text."""

import sys

from ql3.model.errors import Invalid
from ql3.model.units import format_size


def read(path: str, limit: int) -> str:
    """Return the text of a file, or of standard input for `-`, up to `limit` characters.

    Any byte order mark is dropped, and every line ending becomes a newline.
    """
    is_stdin = path == "-"
    try:
        source = sys.stdin.fileno() if is_stdin else path
        with open(source, encoding="utf-8-sig", closefd=not is_stdin) as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        raise Invalid("the file is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise Invalid("cannot be read: {cause}", cause=error.strerror) from None
    if len(text) > limit:
        raise Invalid("the file is over the limit of {size}; split it", size=format_size(limit))
    if "\0" in text:
        raise Invalid("the file holds NUL bytes, as UTF-16 does; save it as UTF-8")
    return text
