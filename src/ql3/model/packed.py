"""A list and a mapping that hold records as compressed JSON, for the Tasks of a large file.

As objects, 100,000 Tasks take over 100 MiB. Each read gives a new copy of a record, so changing
that changes nothing here.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

import msgspec

from ql3.model.errors import Invalid
from ql3.model.fields import PAGE
from ql3.model.json_text import to_json

T = TypeVar("T")

_PAGE = 32
"""How many records are compressed together. Reading any of them opens them all."""


class PackedList(Sequence[T]):
    """Records in order."""

    def __init__(self, kind: type[T], records: Iterable[T] = ()) -> None:
        self._decoder = msgspec.json.Decoder(kind)
        self._full_pages: list[bytes] = []
        self._last_page: list[msgspec.Raw] = []
        self._opened: tuple[int, list[msgspec.Raw]] = (-1, [])
        for record in records:
            self.append(record)

    def append(self, record: T) -> None:
        """Add a record at the end."""
        self._last_page.append(msgspec.Raw(_encode(record)))
        if len(self._last_page) == _PAGE:
            self._full_pages.append(zlib.compress(to_json(self._last_page), level=1))
            self._last_page = []

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        number, offset = divmod(range(len(self))[index], _PAGE)
        return self._decoder.decode(self._page(number)[offset])

    def __iter__(self) -> Iterator[T]:
        return map(self._decoder.decode, self.encoded())

    def __len__(self) -> int:
        return len(self._full_pages) * _PAGE + len(self._last_page)

    def encoded(self) -> Iterator[msgspec.Raw]:
        """Yield each record's JSON."""
        for number in range(len(self._full_pages) + 1):
            yield from self._page(number)

    def json_pages(self) -> Iterator[bytes]:
        """Yield the records as JSON arrays."""
        records = self.encoded()
        while page := list(islice(records, PAGE)):
            yield to_json(page)

    def _page(self, number: int) -> list[msgspec.Raw]:
        if number == len(self._full_pages):
            return self._last_page
        if self._opened[0] != number:
            text = zlib.decompress(self._full_pages[number])
            self._opened = number, msgspec.json.decode(text, type=list[msgspec.Raw])
        return self._opened[1]


class PackedDict(Mapping[str, T]):
    """Records by name. Reading them by their sorted names is the fastest."""

    def __init__(self, names: Iterable[str], records: PackedList[T]) -> None:
        """`records` are in the order of the sorted names."""
        self._records = records
        self._positions = dict.fromkeys(names, 0)
        for position, name in enumerate(sorted(self._positions)):
            self._positions[name] = position

    def __getitem__(self, name: str) -> T:
        record: T = self._records[self._positions[name]]
        return record

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def json_pages(self) -> Iterator[bytes]:
        """Yield the records as JSON objects, in the order of their names."""
        entries = zip(sorted(self._positions), self._records.encoded(), strict=True)
        while page := dict(islice(entries, PAGE)):
            yield to_json(page)


def new_list(kind: type[T], *, packed: bool) -> list[T] | PackedList[T]:
    """Return an empty list. Only a plain one keeps Messages translatable."""
    return PackedList(kind) if packed else []


def _encode(record: object) -> bytes:
    try:
        return to_json(record)
    except UnicodeEncodeError:
        raise Invalid("the request holds text that is not valid UTF-8") from None
