"""Hides secrets in a stream, wherever the reads happen to cut it."""

from collections.abc import Iterable, Iterator

from ql3.runner.secret_search import Index, Scan, Span

MARK = b"***"

_LONGEST_PIECE = 256
"""A longer secret is sought in pieces, which bounds the work for each byte of the stream."""
_MOST_SCANNED = 256
"""At about this many secrets, one slow pass with an index beats a fast one for each."""


class Masker:
    """Replaces each stretch of a stream that secrets cover with one mark."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        self._secrets: set[bytes] = set()
        self._search: Scan | Index = Scan()
        self._held = b""
        self._covered = 0
        """How many of the held bytes belong to a secret whose mark has gone out already."""
        self.add(secrets)

    def add(self, secrets: Iterable[bytes]) -> None:
        """Hide more secrets from here on."""
        new = {piece for secret in secrets for piece in _pieces(secret)} - self._secrets
        if not new:
            return
        self._secrets |= new
        if isinstance(self._search, Scan) and len(self._secrets) > _MOST_SCANNED:
            self._search = Index()
            new = self._secrets
        self._search.add(new)

    def mask(self, text: bytes) -> bytes:
        """Return a whole text, which is no part of the stream, with the secrets hidden."""
        spans = self._search.occurrences(text, before=len(text))
        masked, _ = _replace(text, spans, start=0, end=len(text))
        return masked

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        """Return all that is safe to write. An end that may start a secret is held back."""
        if not self._secrets:
            return data
        data = self._held + data
        safe_end = len(data) if last else self._search.start_of_unfinished(data)
        spans = self._search.occurrences(data, before=safe_end)
        masked, covered_to = _replace(data, spans, start=self._covered, end=safe_end)
        self._held = data[safe_end:]
        self._covered = max(0, covered_to - safe_end)
        return masked


def _pieces(secret: bytes) -> Iterator[bytes]:
    """Cut a long secret into pieces that overlap, so that together they get one mark."""
    for start in range(0, len(secret) - _LONGEST_PIECE, _LONGEST_PIECE - 1):
        yield secret[start : start + _LONGEST_PIECE]
    yield secret[-_LONGEST_PIECE:]


def _replace(data: bytes, spans: list[Span], *, start: int, end: int) -> tuple[bytes, int]:
    """Return a stretch of data with marks for the spans, and how far those reach."""
    pieces = []
    position = start
    for span_start, span_end in sorted(spans):
        if span_start >= position:
            pieces.append(data[position:span_start])
            pieces.append(MARK)
        position = max(position, span_end)
    pieces.append(data[position:end])
    return b"".join(pieces), position
