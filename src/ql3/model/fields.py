"""The base of every struct, and the checks that fields share. Sizes are UTF-8 bytes."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from ql3.model.errors import Invalid
from ql3.model.messages import Message

if TYPE_CHECKING:
    from msgspec.inspect import Type

T = TypeVar("T")

MAX_INTEGER = 2**53 - 1
"""The largest integer that JavaScript reads exactly."""
MAX_REVISION = 2**31 - 1
PAGE = 256
"""The most rows that a page of a list holds."""
UNLIMITED = 2**31
"""The limit for a query that wants every row."""

# JSON Schema has no `\Z`, and Python's `$` would let a final newline through.
END = r"$(?!\n)"

_EXPECTED_OF_TYPE = {
    "bool": Message("expected true or false"),
    "int": Message("expected a whole number"),
    "float": Message("expected a number"),
    "bytes": Message("expected text in base64"),
    "str": Message("expected text"),
    "array": Message("expected a list"),
    "object": Message("expected names with their values"),
}
"""What to say of a value of the wrong type, by msgspec's name for the right one."""

RevisionNumber = Annotated[int, Meta(ge=1, le=MAX_REVISION)]
TimestampMs = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
RowId = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
PageSize = Annotated[int, Meta(ge=1, le=PAGE)]
Digest = Annotated[str, Meta(pattern=rf"^[0-9a-f]{{64}}{END}")]
Uuid = Annotated[str, Meta(pattern=rf"^[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}{END}")]

_MAX_ID_SIZE = 128
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_CONTROL_EXCEPT_WHITESPACE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_SLUG = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:@-]{0,127}")


class Record(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A struct with camelCase keys, which refuses keys that it does not know."""


def pages(items: list[T], size: int = 8 * PAGE) -> Iterator[list[T]]:
    """Yield a long list in slices, so that what is derived from it is never held all at once."""
    for start in range(0, len(items), size):
        yield items[start : start + size]


def clipped(text: str, size: int = 255) -> str:
    """Return the whole characters that fit into `size` bytes, by default those of a Task's name."""
    return text.encode()[:size].decode(errors="ignore")


def convert(value: object, kind: type[T], *, strict: bool = True) -> T:
    """Build a `kind` from plain values, or raise `Invalid` with the place of the mistake."""
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        message = _describe_with_choices(error, kind)
        raise Invalid(message) from None


def describe(error: msgspec.MsgspecError) -> Message:
    """Return msgspec's complaint as a Message, with the path to the field if there is one."""
    path, complaint = _split(error)
    problem = _reword(complaint)
    if not path:
        return problem
    return Message("{path}: {problem}", path=path, problem=problem)


def _split(error: msgspec.MsgspecError) -> tuple[str, str]:
    """Return the path and the complaint, which msgspec offers only as one text."""
    complaint, _, location = str(error).partition(" - at `$")
    return location.strip(".`"), complaint


def _reword(complaint: str) -> Message:
    """Put msgspec's commonest complaints into a user's words."""
    if match := re.fullmatch("Object contains unknown field `(.*)`", complaint, re.DOTALL):
        return Message("unknown key `{key}`", key=match[1])
    if match := re.fullmatch("Object missing required field `(.*)`", complaint):
        return Message("missing key `{key}`", key=match[1])
    if match := re.fullmatch(r"Expected `(?:int|float)` >= (\S+)", complaint):
        return Message("must be at least {least}", least=match[1])
    if match := re.fullmatch(r"Expected `(?:int|float)` <= (\S+)", complaint):
        return Message("must be at most {most}", most=match[1])
    if match := re.fullmatch(r"Expected `(\w+)` of length (>=|<=) (\d+)", complaint):
        return _wrong_length(match[1], is_short=match[2] == ">=", limit=int(match[3]))
    if complaint.startswith("Expected `str` matching regex"):
        return Message("is not written as this field requires")
    if match := re.fullmatch("Invalid (?:enum )?value (.*)", complaint, re.DOTALL):
        return Message("{value} is not allowed", value=match[1])
    if match := re.fullmatch(r"Expected `([\w |]+)`(?:, got `\w+`)?", complaint):
        kinds = [kind for kind in match[1].split(" | ") if kind != "null"]
        if all(kind in _EXPECTED_OF_TYPE for kind in kinds):
            return either([_EXPECTED_OF_TYPE[kind] for kind in kinds] or [complaint])
    return Message("{problem}", problem=complaint)


def _wrong_length(kind: str, *, is_short: bool, limit: int) -> Message:
    """Say how long a text or a list may be. `kind` is msgspec's name for its type."""
    if is_short and limit == 1:
        return Message("must not be empty")
    if kind in ("str", "bytes"):
        if is_short:
            return Message("needs at least {least:,} characters", least=limit)
        return Message("takes at most {most:,} characters", most=limit)
    if is_short:
        return Message("needs at least {least:,} entries", least=limit)
    return Message("takes at most {most:,} entries", most=limit)


def either(choices: Sequence[str]) -> Message:
    """Join choices with "or"."""
    listed = Message("{choice}", choice=choices[0])
    for choice in choices[1:]:
        listed = Message("{first} or {second}", first=listed, second=choice)
    return listed


def _describe_with_choices(error: msgspec.ValidationError, kind: type) -> Message:
    """Describe an error, and add the values that a field takes, which msgspec leaves out."""
    path, complaint = _split(error)
    if not complaint.startswith("Invalid enum value"):
        return describe(error)

    from msgspec.inspect import type_info

    key = path.rpartition(".")[-1]
    choices = _choices(type_info(kind), key, parent_key="")
    if not choices:
        return describe(error)
    return Message("{problem}; use {choices}", problem=describe(error), choices=either(choices))


def _choices(shape: "Type", key: str, *, parent_key: str) -> list[str]:
    """Return the values that the field called `key` takes, wherever in `shape` it lies."""
    from msgspec.inspect import LiteralType, StructType, UnionType

    if isinstance(shape, LiteralType) and parent_key == key:
        return [str(value) for value in shape.values]
    parts = []
    if isinstance(shape, StructType):
        parts = [(field.type, field.encode_name) for field in shape.fields]
    elif isinstance(shape, UnionType):
        parts = [(member, parent_key) for member in shape.types]
    for part, part_key in parts:
        choices = _choices(part, key, parent_key=part_key)
        if choices:
            return choices
    return []


def whole_numbers(value: Any) -> Any:
    """Return JSON values as JavaScript reads them, where `2.0` and `6e4` are integers."""
    if isinstance(value, str):  # Most values are, so this comes first.
        return value
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def check_size(field: str, value: str, most: int, least: int = 1) -> None:
    """Refuse a value that is too long, too short, not UTF-8, or holds a NUL.

    In this check and those below, `field` is a key such as `name`, or a Message that names it.
    """
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise Invalid("{field} is not valid UTF-8", field=field) from None
    if size < least:
        raise Invalid("{field} must not be empty", field=field)
    if size > most:
        raise Invalid(
            "{field} takes {size:,} bytes; shorten it to {most:,} or fewer",
            field=field,
            size=size,
            most=most,
        )
    if "\0" in value:
        raise Invalid("{field} must not contain a NUL character", field=field)


def check_text(field: str, value: str, most: int, least: int = 1) -> None:
    """Check a text's size, and refuse control characters other than tabs and line breaks."""
    check_size(field, value, most, least)
    if match := _CONTROL_EXCEPT_WHITESPACE.search(value):
        raise Invalid(
            "{field} contains the control character U+{character:04X}; remove it",
            field=field,
            character=ord(match[0]),
        )


def check_id(field: str, value: str) -> None:
    """Refuse an id that is not one short line."""
    check_size(field, value, _MAX_ID_SIZE)
    if _CONTROL.search(value):
        raise Invalid("{field} must be one line without tabs or control characters", field=field)


def check_slug(field: str, value: str) -> None:
    """Refuse a name that would need quoting in a command or a file name."""
    if not _SLUG.fullmatch(value):
        raise Invalid(
            "{field} takes up to 128 letters, digits and . _ : @ -, "
            "starting with a letter or digit",
            field=field,
        )
