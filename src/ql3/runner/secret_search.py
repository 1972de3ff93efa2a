"""Two ways to find secrets in bytes: one for a few secrets, and one for thousands."""

import sys
from bisect import bisect_right
from collections.abc import Iterator
from itertools import compress, count
from os.path import commonprefix

Span = tuple[int, int]
"""Where a stretch of bytes starts and ends."""

_HEAD_SIZE = 4
"""The size of the unsigned int as which the index reads a secret's first bytes."""


class Scan:
    """Searches once for each secret."""

    def __init__(self) -> None:
        self._secrets: list[bytes] = []

    def add(self, secrets: set[bytes]) -> None:
        """Search for these too."""
        self._secrets += secrets

    def occurrences(self, data: bytes, before: int) -> list[Span]:
        """Return spans that cover every occurrence which starts before an offset."""
        spans = []
        for secret in self._secrets:
            spans += _occurrences(data, secret, before)
        return spans

    def start_of_unfinished(self, data: bytes) -> int:
        """Return where the longest end of `data` starts that a secret would continue."""
        starts = (_start_of_unfinished(data, secret) for secret in self._secrets)
        return min(starts, default=len(data))


class Index:
    """Searches once for all secrets, in a time that hardly grows with their number.

    A set of the secrets' first bytes rules out most places, without a step in Python for each.
    The others are looked up in the sorted secrets.
    """

    def __init__(self) -> None:
        self._sorted: list[bytes] = []
        self._heads: set[int] = set()
        self._longest = 0
        self._headless = Scan()
        """The secrets that are shorter than a head."""

    def add(self, secrets: set[bytes]) -> None:
        """Search for these too."""
        headless = {secret for secret in secrets if len(secret) < _HEAD_SIZE}
        self._headless.add(headless)
        for secret in secrets - headless:
            self._sorted.append(secret)
            self._heads.add(int.from_bytes(secret[:_HEAD_SIZE], sys.byteorder))
            self._longest = max(self._longest, len(secret))
        self._sorted.sort()

    def occurrences(self, data: bytes, before: int) -> list[Span]:
        """Return spans that cover every occurrence which starts before an offset."""
        spans = self._headless.occurrences(data, before)
        for start in self._starts_of_heads(data):
            if start < before:
                length = self._longest_at_start(data[start : start + self._longest])
                if length:
                    spans.append((start, start + length))
        return spans

    def start_of_unfinished(self, data: bytes) -> int:
        """Return where the longest end of `data` starts that a secret would continue."""
        earliest = self._headless.start_of_unfinished(data)
        for start in range(max(0, len(data) - self._longest + 1), earliest):
            end = data[start:]
            following = bisect_right(self._sorted, end)
            if following < len(self._sorted) and self._sorted[following].startswith(end):
                return start
        return earliest

    def _starts_of_heads(self, data: bytes) -> Iterator[int]:
        """Yield, in no order, each offset at which the first bytes of a secret stand."""
        for shift in range(_HEAD_SIZE):
            shifted = memoryview(data)[shift:]
            whole_heads = len(shifted) - len(shifted) % _HEAD_SIZE
            numbers = shifted[:whole_heads].cast("I")
            yield from compress(count(shift, _HEAD_SIZE), map(self._heads.__contains__, numbers))

    def _longest_at_start(self, text: bytes) -> int:
        """Return the length of the longest secret that a text starts with, or 0."""
        while len(text) >= _HEAD_SIZE:
            following = bisect_right(self._sorted, text)
            if not following:
                break
            nearest = self._sorted[following - 1]
            if text.startswith(nearest):
                return len(nearest)
            # A secret that the text starts with sorts before `nearest`, so that starts with it too.
            shared = commonprefix([text, nearest])  # noqa: RUF071 (These are no paths.)
            text = text[: len(shared)]
        return 0


def _occurrences(data: bytes, secret: bytes, before: int) -> list[Span]:
    """Return starts and ends that cover every occurrence which starts before an offset."""
    spans = []
    start = data.find(secret)
    while 0 <= start < before:
        end = start + len(secret)
        spans.append((start, end))
        # Of the occurrences that overlap this one, only the last can reach further.
        overlapping = data.rfind(secret, start + 1, min(end, before) + len(secret) - 1)
        start = overlapping if overlapping >= 0 else data.find(secret, end)
    return spans


def _start_of_unfinished(data: bytes, secret: bytes) -> int:
    """Return where the longest end of `data` starts that `secret` would continue."""
    view = memoryview(data)
    first_byte = secret[:1]
    start = data.find(first_byte, max(0, len(data) - len(secret) + 1))
    while start >= 0 and not secret.startswith(view[start:]):
        start = data.find(first_byte, start + 1)
    return len(data) if start < 0 else start
