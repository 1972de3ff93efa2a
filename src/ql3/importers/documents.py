"""What JSON and YAML documents share: their limits, and the plain values that they become.

Scalars stay as they were typed, so `no` and `010` mean just that. Only a key's unquoted `null` or
`~` becomes a `Null`.
"""

import mmap
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ql3.model.errors import Invalid, TooLarge

MAX_SIZE = 64 << 20
"""In characters, with each alias counted as all that it stands for."""
MAX_VALUES = 4_000_000
"""Texts, lists and mappings, with aliases expanded. Each takes far more memory than characters."""
MAX_COLLECTIONS = 1_000_000
"""Lists and mappings, which take the most. An anchor takes as much, and counts as one."""
MERGE_KEY = "<<"

_SPARE_MEMORY = 16 << 20
_MAX_QUOTED_KEY_LENGTH = 128


@dataclass(kw_only=True, slots=True)
class Budget:
    """What has been read so far. Files that are applied together share the limits of one."""

    is_shared: bool = False
    size: int = 0
    values: int = 0
    collections: int = 0

    def check(self) -> None:
        """Raise `TooLarge` once a limit is passed."""
        if (
            self.size <= MAX_SIZE
            and self.values <= MAX_VALUES
            and self.collections <= MAX_COLLECTIONS
        ):
            return
        if self.is_shared:
            raise too_large_together()
        if self.size > MAX_SIZE:
            raise TooLarge(
                "with its aliases expanded, the file is over {size} MiB; split it",
                size=MAX_SIZE >> 20,
            )
        if self.values > MAX_VALUES:
            raise TooLarge(
                "the file holds over {limit:,} values, with any aliases expanded; split it",
                limit=MAX_VALUES,
            )
        raise TooLarge(
            "the file holds over {limit:,} lists and mappings; split it", limit=MAX_COLLECTIONS
        )


def too_large_together() -> TooLarge:
    """Return the error for several files that pass a limit."""
    return TooLarge(
        "together, with any aliases expanded, the files are past the limits of one manifest, "
        "such as {size} MiB; apply them in parts",
        size=MAX_SIZE >> 20,
    )


def repeated_key(key: str) -> Invalid:
    """Return the error for a key that its mapping has already."""
    return Invalid("{key} appears twice; remove one", key=key[:_MAX_QUOTED_KEY_LENGTH])


class Null(Enum):
    """YAML's null, in the spelling that was typed, since some keys take that as their text."""

    WORD = "null"
    TILDE = "~"


class Pickled:
    """A value that is kept as bytes until it is needed, in a fifth of the memory."""

    __slots__ = ("data",)

    def __init__(self, value: object) -> None:
        self.data = pickle.dumps(value)


def opened(value: object) -> Any:
    """Return the value that a `Pickled` holds, and any other as it is."""
    return pickle.loads(value.data) if isinstance(value, Pickled) else value


def check_spare_memory(needed: int = 0) -> None:
    """Raise MemoryError while some memory is left. With none, code written in C may crash."""
    try:
        # No page of it is touched, so it costs nothing.
        mmap.mmap(-1, _SPARE_MEMORY + needed, flags=mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError from None


def mapping(
    repeated: set[str] | None, pairs: Iterable[tuple[str, object]], *, merges: bool = False
) -> dict[str, object]:
    """Build a mapping, noting or refusing a repeated key and with `merges` applying `<<`.

    The mapping's own entries win over merged ones, and an earlier base wins over a later one.
    """
    bases: list[dict[str, object]] = []
    entries: dict[str, object] = {}
    for key, value in pairs:
        if key in entries:
            if repeated is None:
                raise repeated_key(key)
            repeated.add(key)
        values: list[Any] = value if isinstance(value, list) else [value]
        if merges and key == MERGE_KEY and all(isinstance(base, dict) for base in values):
            bases += values
        else:
            entries[sys.intern(key)] = value  # Every Task repeats the same few keys.
    if not bases:
        return entries
    merged: dict[str, object] = {}
    for base in reversed(bases):
        merged |= base
    return merged | entries
