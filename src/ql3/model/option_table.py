"""How an option is declared, so that every interface can offer it without knowing it by name.

A table is a struct whose fields are annotated with an `Option`. The field gives the option its
type, its key in manifests and the API, and its part of the JSON Schema. The `Option` gives it the
rest. There are two tables: `Timing` for schedules, and `TaskOptions`, which extends it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Meta

from ql3.model.errors import Invalid
from ql3.model.messages import Message
from ql3.model.units import (
    format_duration,
    format_exact_size,
    format_size,
    parse_duration,
    parse_size,
)


class Value(msgspec.Struct, frozen=True):
    """The form of an option's value. This base is any value of the field's type, such as a struct.

    Flags, manifests and the editor each know the subclasses below. A new form extends the
    nearest of them, and overrides the two conversions.
    """

    def to_stored(self, value: Any) -> object:
        """Return what a spec holds for a value that someone gave."""
        return value

    def from_stored(self, stored: Any) -> object:
        """Return what a spec holds as someone would give it."""
        return stored


class Text(Value, frozen=True):
    """A string."""


class Duration(Text, frozen=True):
    """A string such as `1h30m`, stored as milliseconds."""

    bounds: Meta

    def to_stored(self, value: str) -> int:
        """Check the bounds here, since the schema would state them in milliseconds."""
        least, most = _limits(self.bounds)
        ms = parse_duration(value)
        if not least <= ms <= most:
            raise Invalid(
                "out of range; use {least} to {most}",
                least=format_duration(least),
                most=format_duration(most),
            )
        return ms

    def from_stored(self, stored: int) -> str:
        return format_duration(stored)


class Size(Text, frozen=True):
    """A string such as `512M`, stored as bytes."""

    bounds: Meta

    def to_stored(self, value: str) -> int:
        """Check the bounds here, since the schema would state them in bytes."""
        least, most = _limits(self.bounds)
        size = parse_size(value)
        if not least <= size <= most:
            raise Invalid(
                "out of range; use {least} to {most}",
                least=format_size(least),
                most=format_size(most),
            )
        return size

    def from_stored(self, stored: int) -> str:
        return format_exact_size(stored)


class Number(Value, frozen=True):
    """An integer."""

    bounds: Meta
    default: int = 0

    @property
    def limits(self) -> tuple[int, int]:
        """Return the least and the greatest value."""
        return _limits(self.bounds)


class Choice(Value, frozen=True):
    """One of a few words."""

    words: tuple[str, ...]


class Switch(Value, frozen=True):
    """On or off."""


class Lines(Value, frozen=True):
    """A list of strings that may hold spaces, so a form has a line for each."""

    pattern: str = ""
    """A regular expression that every valid item matches, by which editors flag the others."""


class Words(Value, frozen=True):
    """A list of strings without spaces or commas."""


class Pairs(Value, frozen=True):
    """A mapping of strings, typed as `K=V`. An edit changes only the keys that it names."""

    def to_stored(self, value: dict[str, str | None]) -> dict[str, str]:
        """Leave out the keys that an edit removes, which it sets to null."""
        return {key: text for key, text in value.items() if text is not None}


class Flag(msgspec.Struct, frozen=True, kw_only=True):
    """An option on the command line."""

    help: str | None = None
    metavar: str | None = None
    name: str | None = None
    """Without its dashes, if it differs from the option's. Manifests take this name too."""


class FormField(msgspec.Struct, frozen=True, kw_only=True):
    """An option in the panel."""

    label: Message
    hint: Message | None = None
    example: str = ""
    choices: Mapping[str, Message] = {}
    """The label of each word of a `Choice`. The first is the default."""
    rows: int = 1
    """With more than one, a `Text` may have several lines."""
    wide: bool = False
    monospace: bool = False
    required: bool = False
    permission: str | None = None
    """The editor hides the field from anyone who lacks this."""
    on_task_page: bool = True


class FileKey(msgspec.Struct, frozen=True, kw_only=True):
    """An option in a manifest's schema, where what its flag and its field say does not suit."""

    help: str
    example: object = None


class Option(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """One row of a table. Without a flag or a field, only manifests and the API offer it."""

    value: Value
    flag: Flag | None = None
    field: FormField | None = None
    in_file: FileKey | None = None
    stored_as: str | None = None
    """The field of `Command` that holds it, if a single one does."""
    name: str = ""
    """The struct's field, such as `retry_delay`. `option_table` fills it in."""
    key: str = ""
    """The key in manifests, forms and the API, such as `retryDelay`. Likewise filled in."""

    @property
    def flag_name(self) -> str:
        """Return the flag without its leading dashes."""
        if self.flag and self.flag.name:
            return self.flag.name
        return self.name.replace("_", "-")


def option_table(
    struct: type[msgspec.Struct], declared_elsewhere: Mapping[str, Option]
) -> dict[str, Option]:
    """Return the option of every field of a struct, by name and in the order of the fields."""
    table = {}
    for name, key in zip(struct.__struct_fields__, struct.__struct_encode_fields__, strict=True):
        if name in declared_elsewhere:
            option = declared_elsewhere[name]
        else:
            (option,) = struct.__annotations__[name].__metadata__
        table[name] = msgspec.structs.replace(option, name=name, key=key)
    return table


def in_order(options: Iterable[Option], first: Sequence[str]) -> list[Option]:
    """Return the options with the named ones first, so that a layout need not name a new one."""
    positions = {name: position for position, name in enumerate(first)}
    return sorted(options, key=lambda option: positions.get(option.name, len(positions)))


def _limits(bounds: Meta) -> tuple[int, int]:
    assert isinstance(bounds.ge, int) and isinstance(bounds.le, int)
    return bounds.ge, bounds.le
