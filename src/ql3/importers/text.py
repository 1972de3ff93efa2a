"""Users' files as text."""

import sys

from ql3.model.errors import Invalid
from ql3.model.units import format_size


def read(path: str, limit: int) -> str:
    """A file, or standard input for `-`, with any BOM dropped and every line ending made a newline."""
    try:
        with open(
            sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", closefd=path != "-"
        ) as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        raise Invalid("the file is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise Invalid(f"cannot be read: {error.strerror}") from None
    if len(text) > limit:
        raise Invalid(f"the file is over the limit of {format_size(limit)}; split it")
    if "\0" in text:
        raise Invalid("the file holds NUL bytes, as UTF-16 does; save it as UTF-8")
    return text
