"""Narrows down where secrets may start, without a step in Python for each byte.

Only every few bytes is a *sample* read, as an integer. The samples lie so close together that each
occurrence of a secret holds a whole one among its first bytes.
"""

import struct
from collections.abc import Iterator
from itertools import compress
from math import lcm
from typing import Literal

_LONGEST_STRIDE = 8
_FOUND_PER_SAMPLE = 64
"""Looking up one sample takes about as long as `bytes.find` takes for this many bytes."""


class Sampler:
    """Some secrets, and the samples that give them away."""

    def __init__(self, sample_format: Literal["I", "Q"]) -> None:
        self._format = sample_format
        self._size = struct.calcsize(sample_format)
        self._stride = _LONGEST_STRIDE
        self._secrets: list[bytes] = []
        self._offsets: dict[int, bytes] = {}
        """For each sample, how far into some secret it stands."""

    def suits(self, secret: bytes) -> bool:
        """Tell whether a secret is long enough for the longest stride."""
        return len(secret) - self._size + 1 >= _LONGEST_STRIDE

    def add(self, secret: bytes) -> None:
        """Look out for a secret, which must be at least as long as a sample."""
        self._secrets.append(secret)
        self._stride = min(self._stride, len(secret) - self._size + 1)
        for offset in range(self._stride):
            (sample,) = struct.unpack_from(self._format, secret, offset)
            offsets = self._offsets.get(sample, b"")
            if offset not in offsets:
                self._offsets[sample] = offsets + bytes([offset])

    def possible_starts(self, data: bytes) -> list[int]:
        """Return, in no order, some false starts and enough true ones to cover all occurrences."""
        if len(self._secrets) * self._stride <= _FOUND_PER_SAMPLE:
            return [start for secret in self._secrets for start in _starts(data, secret)]
        starts = []
        # A view holds only the integers of one alignment, which recurs after this many bytes.
        period = lcm(self._size, self._stride)
        for shift in range(0, period, self._stride):
            shifted = memoryview(data)[shift:]
            integers = shifted[: len(shifted) - len(shifted) % self._size].cast(self._format)
            looked_up = list(map(self._offsets.get, integers[:: period // self._size]))
            positions = compress(range(shift, len(data), period), looked_up)
            known = zip(positions, filter(None, looked_up), strict=True)
            starts += [position - offset for position, offsets in known for offset in offsets]
        return starts


def _starts(data: bytes, secret: bytes) -> Iterator[int]:
    """Yield the starts of enough occurrences of one secret to cover them all."""
    start = data.find(secret)
    while start >= 0:
        yield start
        end = start + len(secret)
        # Of the occurrences that overlap this one, only the last can reach further.
        overlapping = data.rfind(secret, start + 1, end + len(secret) - 1)
        start = overlapping if overlapping >= 0 else data.find(secret, end)
