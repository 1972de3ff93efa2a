"""Finds secrets in bytes, in a time that hardly grows with their number."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from ql3.model.masks import SHORTEST
from ql3.runner.secret_samples import Sampler

Span = tuple[int, int]
"""Where a stretch of bytes starts and ends."""


class Search:
    """Any number of secrets. Adding one takes no time that a waiting job would notice."""

    def __init__(self) -> None:
        self._sorted: list[bytes] = []
        self._longest = 0
        self._long = Sampler("Q")
        self._short = Sampler("I")
        self._by_head: dict[bytes, _Branch] = {}
        """A secret's *head* is its first `SHORTEST` bytes."""
        self._overlaps: dict[bytes, int] = {}

    def __bool__(self) -> bool:
        return bool(self._sorted)

    def add(self, secret: bytes) -> None:
        """Search for this too."""
        assert len(secret) >= SHORTEST
        place = bisect_left(self._sorted, secret)
        if self._sorted[place : place + 1] == [secret]:
            return
        self._sorted.insert(place, secret)
        self._longest = max(self._longest, len(secret))
        (self._long if self._long.suits(secret) else self._short).add(secret)
        head = secret[:SHORTEST]
        if head not in self._by_head:
            self._by_head[head] = _Branch(SHORTEST, found=b"")
        self._by_head[head].add(secret)
        self._overlaps.clear()

    def occurrences(self, data: bytes, before: int) -> Iterator[Span]:
        """Yield, in order, spans that cover every occurrence which starts before an offset."""
        starts = sorted(self._long.possible_starts(data) + self._short.possible_starts(data))
        next_start = 0
        for start in starts[: bisect_left(starts, before)]:
            if start < next_start:
                continue
            branch = self._by_head.get(data[start : start + SHORTEST])
            if branch is None:
                continue
            while branch.child_size:
                children = branch.children or branch.grow()
                child = children.get(data[start : start + branch.child_size])
                if child is None:
                    break
                branch = child
            if secret := branch.found:
                yield start, start + len(secret)
                next_start = start + (self._overlaps.get(secret) or self._first_overlap(secret))

    def _first_overlap(self, secret: bytes) -> int:
        """Return the first offset in a secret at which another may start, and reach beyond it.

        So a cookie is found once, and not again for each of its fields.
        """
        self._overlaps[secret] = 1 + self.start_of_unfinished(secret[1:])
        return self._overlaps[secret]

    def start_of_unfinished(self, data: bytes) -> int:
        """Return where the longest end of `data` starts that a secret would continue."""
        for start in range(max(0, len(data) - self._longest + 1), len(data)):
            head = data[start : start + SHORTEST]
            if head in self._by_head or len(head) < SHORTEST:
                end = data[start:]
                following = bisect_right(self._sorted, end)
                if following < len(self._sorted) and self._sorted[following].startswith(end):
                    return start
        return len(data)


class _Branch:
    """The secrets that have their first `size` bytes in common.

    Its children tell them apart by as many bytes as the shortest has. So one or two look-ups
    decide among thousands of cookies that all start alike.
    """

    __slots__ = ("_longer", "_size", "child_size", "children", "found")

    def __init__(self, size: int, found: bytes) -> None:
        self._size = size
        self._longer: list[bytes] = []
        self.found = found
        """The longest secret that the common bytes start with, if any."""
        self.child_size = 0
        """The length of the shortest secret that goes on beyond them, or 0."""
        self.children: dict[bytes, _Branch] | None = None
        """The branches below, each under its common bytes. Most are never needed."""

    def add(self, secret: bytes) -> None:
        """Take a secret that starts with the common bytes."""
        if len(secret) == self._size:
            self.found = secret
        else:
            self._longer.append(secret)
            self.child_size = min(len(secret), self.child_size or len(secret))
        self.children = None

    def grow(self) -> dict[bytes, "_Branch"]:
        """Make the children, and return them."""
        self.children = {}
        for secret in self._longer:
            common = secret[: self.child_size]
            if common not in self.children:
                self.children[common] = _Branch(self.child_size, self.found)
            self.children[common].add(secret)
        return self.children
