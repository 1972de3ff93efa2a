"""Hides secrets in a stream, wherever the reads happen to cut it."""

from collections.abc import Iterable, Iterator

from ql3.runner.secret_search import Search, Span

MARK = b"***"

_LONGEST_PIECE = 256
"""A longer secret is sought in pieces, which bounds the work for each byte of the stream."""


class Masker:
    """Replaces each stretch of a stream that secrets cover with one mark."""

    def __init__(self, secrets: Iterable[bytes] = ()) -> None:
        self._search = Search()
        self._held = b""
        self._covered = 0
        """How many of the held bytes belong to a secret whose mark has gone out already."""
        self.add(secrets)

    def add(self, secrets: Iterable[bytes]) -> None:
        """Hide more secrets from here on."""
        for secret in secrets:
            for piece in pieces(secret):
                self._search.add(piece)

    def for_another_stream(self) -> "Masker":
        """Return a Masker that shares this one's secrets."""
        other = Masker()
        other._search = self._search
        return other

    def mask(self, text: bytes) -> bytes:
        """Return a whole text, which is no part of the stream, with the secrets hidden."""
        return self.for_another_stream().feed(text, last=True)

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        """Return all that is safe to write. An end that may start a secret is held back."""
        data = self._held + data
        if not data or not self._search:
            return data
        safe_end = len(data) if last else self._search.start_of_unfinished(data)
        spans = self._search.occurrences(data, before=safe_end)
        masked, covered_to = _replace(data, spans, start=self._covered, end=safe_end)
        self._held = data[safe_end:]
        self._covered = max(0, covered_to - safe_end)
        return masked


def pieces(secret: bytes) -> Iterator[bytes]:
    """Cut a long secret into pieces that overlap, so that together they get one mark."""
    for start in range(0, len(secret) - _LONGEST_PIECE, _LONGEST_PIECE - 1):
        yield secret[start : start + _LONGEST_PIECE]
    yield secret[-_LONGEST_PIECE:]


def _replace(data: bytes, spans: Iterable[Span], *, start: int, end: int) -> tuple[bytes, int]:
    """Return a stretch of data with marks for some sorted spans, and how far those reach."""
    kept = []
    position = start
    for span_start, span_end in spans:
        if span_start >= position:
            kept.append(data[position:span_start])
            position = span_end
        elif span_end > position:
            position = span_end
    kept.append(data[position:end])
    return MARK.join(kept), position
