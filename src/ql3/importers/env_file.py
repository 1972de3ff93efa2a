"""Reads a `.env` file. Values are taken literally: nothing in them is expanded."""

from io import StringIO

from dotenv.parser import Binding, parse_stream

from ql3.importers import text
from ql3.model.errors import Invalid, error_context
from ql3.model.messages import Message
from ql3.model.variables import ENV_NAME

MAX_SIZE = 4 << 20


def read(path: str) -> dict[str, str]:
    """Return the values in a file, or on standard input for `-`, by name."""
    values = {}
    with error_context(Message("standard input") if path == "-" else path):
        content = text.read(path, MAX_SIZE, keep_bad_bytes=True)
        for binding in parse_stream(StringIO(content)):
            text.check_utf8(f"{binding.key}={binding.value}", first_line=_line_number(binding))
            with error_context(Message("line {line}", line=_line_number(binding))):
                _check(binding)
            if binding.key and binding.value is not None:
                values[binding.key] = binding.value
    return values


def _check(binding: Binding) -> None:
    if binding.error or (binding.key and binding.value is None):
        raise Invalid("expected NAME=value, with any quote closed")
    if binding.key and not ENV_NAME.fullmatch(binding.key):
        # The name is not shown: it may be a line of a value that lacks its quotes.
        raise Invalid(
            "a name takes up to 128 letters, digits and _, not starting with a digit or QL3_"
        )


def _line_number(binding: Binding) -> int:
    """Return the line that a binding starts on. dotenv counts from the blank lines before it."""
    source = binding.original.string
    leading_space = source.removesuffix(source.lstrip())
    return binding.original.line + leading_space.count("\n")
