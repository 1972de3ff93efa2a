"""The base of every struct, and the checks that fields share. Sizes are UTF-8 bytes."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from ql3.model.errors import Invalid

T = TypeVar("T")

MAX_INTEGER = 2**53 - 1
MAX_REVISION = 2**31 - 1
PAGE = 256

# JSON Schema has no `\Z`, and Python's `$` would let a final newline through.
END = r"$(?!\n)"

RevisionNumber = Annotated[int, Meta(ge=1, le=MAX_REVISION)]
TimestampMs = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
RowId = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
PageSize = Annotated[int, Meta(ge=1, le=PAGE)]
Digest = Annotated[str, Meta(pattern=rf"^[0-9a-f]{{64}}{END}")]
Uuid = Annotated[str, Meta(pattern=rf"^[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}{END}")]

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_CONTROL_BUT_BREAKS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_SLUG = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:@-]{0,127}")


class Record(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """Closed, with camelCase keys."""


def pages(items: list[T], size: int = 8 * PAGE) -> Iterator[list[T]]:
    """So that what is derived from a long list is never held all at once."""
    return (items[start : start + size] for start in range(0, len(items), size))


def clipped(text: str, size: int = 255) -> str:
    """The whole characters that fit into so many bytes, by default those of a Task's name."""
    return text.encode()[:size].decode(errors="ignore")


def convert(value: object, kind: type[T], *, strict: bool = True) -> T:
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        message = describe(error)
        if "Invalid enum value" in message:
            from msgspec.inspect import type_info

            key = message.partition(":")[0].rpartition(".")[2]
            message += (
                f"; use {' or '.join(choices)}"
                if (choices := _choices(type_info(kind), key))
                else ""
            )
        raise Invalid(message) from None


def _choices(shape: Any, key: str, under: str = "") -> list[str]:
    """The values that the field called `key` takes, wherever in `shape` it lies. msgspec's message omits them."""
    if under == key and hasattr(shape, "values"):
        return [str(value) for value in shape.values]
    parts = [(field.type, field.encode_name) for field in getattr(shape, "fields", ())]
    parts += [(each, under) for each in getattr(shape, "types", ())]
    return next((found for part, name in parts if (found := _choices(part, key, name))), [])


def describe(error: msgspec.MsgspecError) -> str:
    problem, _, path = str(error).partition(" - at `$")
    problem = problem.replace("Object contains unknown field", "unknown key")
    problem = problem.replace("Object missing required field", "missing key")
    return f"{path.strip('.`')}: {problem}" if path else problem


def whole_numbers(value: Any) -> Any:
    """JSON as JavaScript reads it, where `2.0` and `6e4` are integers."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def check_size(field: str, value: str, most: int, least: int = 1) -> None:
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise Invalid(f"{field} is not valid UTF-8") from None
    if size < least:
        raise Invalid(f"{field} must not be empty")
    if size > most:
        raise Invalid(f"{field} takes {size:,} bytes; shorten it to {most:,} or fewer")
    if "\0" in value:
        raise Invalid(f"{field} must not contain a NUL character")


def check_text(field: str, value: str, most: int, least: int = 1) -> None:
    check_size(field, value, most, least)
    if found := _CONTROL_BUT_BREAKS.search(value):
        raise Invalid(f"{field} contains the control character U+{ord(found[0]):04X}; remove it")


def check_id(field: str, value: str) -> None:
    check_size(field, value, 128)
    if _CONTROL.search(value):
        raise Invalid(f"{field} must be one line without tabs or control characters")


def check_slug(field: str, value: str) -> None:
    if not _SLUG.fullmatch(value):
        raise Invalid(
            f"{field} takes up to 128 letters, digits and . _ : @ -, starting with a letter or digit"
        )
