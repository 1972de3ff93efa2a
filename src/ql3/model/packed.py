"""A list and a mapping that hold records as JSON, for the Tasks of a large file.

As objects, 100,000 Tasks take over 100 MiB. Each read gives a new copy of a record, so changing
that changes nothing here.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from ql3.model.errors import Invalid
from ql3.model.fields import PAGE, pages
from ql3.model.json_text import to_json

T = TypeVar("T")


class PackedDict(Mapping[str, T]):
    """Records by name."""

    def __init__(self, kind: type[T]) -> None:
        self._decoder = msgspec.json.Decoder(kind)
        self._encoded: dict[str, bytes] = {}

    def __setitem__(self, name: str, record: T) -> None:
        self._encoded[name] = _encode(record)

    def __getitem__(self, name: str) -> T:
        return self._decoder.decode(self._encoded[name])

    def __contains__(self, name: object) -> bool:
        return name in self._encoded

    def __iter__(self) -> Iterator[str]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)

    def json_pages(self) -> Iterator[bytes]:
        """Yield the records as JSON objects, in the order of their names."""
        for names in pages(sorted(self._encoded), PAGE):
            yield to_json({name: msgspec.Raw(self._encoded[name]) for name in names})


class PackedList(Sequence[T]):
    """Records in order. Their pages are compressed, so iterating is much faster than indexing."""

    def __init__(self, kind: type[T], records: Iterable[T] = ()) -> None:
        self._decoder = msgspec.json.Decoder(list[kind])  # type: ignore[valid-type]
        self._full_pages: list[bytes] = []
        self._last_page: list[msgspec.Raw] = []
        self.extend(records)

    def append(self, record: T) -> None:
        """Add a record at the end."""
        self._last_page.append(msgspec.Raw(_encode(record)))
        if len(self._last_page) == PAGE:
            self._full_pages.append(zlib.compress(to_json(self._last_page), level=1))
            self._last_page = []

    def extend(self, records: Iterable[T]) -> None:
        """Add records at the end."""
        for record in records:
            self.append(record)

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def __iter__(self) -> Iterator[T]:
        for page in self.json_pages():
            yield from self._decoder.decode(page)

    def __len__(self) -> int:
        return len(self._full_pages) * PAGE + len(self._last_page)

    def json_pages(self) -> Iterator[bytes]:
        """Yield the records as JSON arrays."""
        yield from map(zlib.decompress, self._full_pages)
        if self._last_page:
            yield to_json(self._last_page)


def new_list(kind: type[T], *, packed: bool) -> list[T] | PackedList[T]:
    """Return an empty list. Only a plain one keeps Messages translatable."""
    return PackedList(kind) if packed else []


def _encode(record: object) -> bytes:
    try:
        return to_json(record)
    except UnicodeEncodeError:
        raise Invalid("the request holds text that is not valid UTF-8") from None
