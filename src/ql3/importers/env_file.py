"""A `.env` file. Values are taken literally: nothing in them is expanded."""

from io import StringIO

from dotenv.parser import parse_stream

from ql3.importers import text
from ql3.model.errors import Invalid, error_context
from ql3.model.variables import ENV_NAME

MAX_SIZE = 4 << 20


def read(path: str) -> dict[str, str]:
    values = {}
    with error_context("standard input" if path == "-" else path):
        for binding in parse_stream(StringIO(text.read(path, MAX_SIZE))):
            source, line = binding.original
            with error_context(
                f"line {line + source[: len(source) - len(source.lstrip())].count(chr(10))}"
            ):
                if binding.error or (binding.key and binding.value is None):
                    raise Invalid("expected NAME=value, with any quote closed")
                if binding.key and binding.value is not None:
                    # The name is not shown: it may be a line of a value that lacks its quotes.
                    if not ENV_NAME.fullmatch(binding.key):
                        raise Invalid(
                            "a name takes up to 128 letters, digits and _, not starting with a digit or QL3_"
                        )
                    values[binding.key] = binding.value
    return values
