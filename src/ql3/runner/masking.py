"""Hides secrets in a stream, wherever the reads happen to cut it."""

MARK = b"***"


class Masker:
    def __init__(self, secrets: list[bytes]) -> None:
        self._secrets = secrets
        self._held = b""
        self._covered = 0
        """How many of the held bytes belong to a secret whose mark has gone out already."""

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        """All that is safe to write. An end that may be the start of a secret is held back."""
        if not self._secrets:
            return data
        data = self._held + data
        safe = len(data) if last else min(_open_end(data, secret) for secret in self._secrets)
        pieces: list[bytes] = []
        position = self._covered
        for start, end in sorted(
            span for secret in self._secrets for span in _spans(data, secret, safe)
        ):
            if start >= position:
                pieces += data[position:start], MARK
            position = max(position, end)
        pieces.append(data[position:safe])
        self._held, self._covered = data[safe:], max(0, position - safe)
        return b"".join(pieces)


def _spans(data: bytes, secret: bytes, before: int) -> list[tuple[int, int]]:
    spans, start = [], data.find(secret)
    while 0 <= start < before:
        spans.append((start, end := start + len(secret)))
        # Of the occurrences that overlap this one, only the last can reach further.
        overlapping = data.rfind(secret, start + 1, min(end, before) + len(secret) - 1)
        start = overlapping if overlapping >= 0 else data.find(secret, end)
    return spans


def _open_end(data: bytes, secret: bytes) -> int:
    """Where the longest end of `data` starts that `secret` would continue."""
    view = memoryview(data)
    start = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
    while start >= 0 and not secret.startswith(view[start:]):
        start = data.find(secret[:1], start + 1)
    return len(data) if start < 0 else start
