"""Hides secrets in a stream, wherever the reads happen to cut it."""

MARK = b"***"


class Masker:
    """Replaces each stretch of a stream that secrets cover with one mark."""

    def __init__(self, secrets: list[bytes]) -> None:
        self._secrets = secrets
        self._held = b""
        self._covered = 0
        """How many of the held bytes belong to a secret whose mark has gone out already."""

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        """Return all that is safe to write. An end that may start a secret is held back."""
        if not self._secrets:
            return data
        data = self._held + data
        safe_end = len(data)
        if not last:
            safe_end = min(_start_of_unfinished(data, secret) for secret in self._secrets)

        spans = []
        for secret in self._secrets:
            spans += _occurrences(data, secret, before=safe_end)
        pieces = []
        position = self._covered
        for start, end in sorted(spans):
            if start >= position:
                pieces.append(data[position:start])
                pieces.append(MARK)
            position = max(position, end)
        pieces.append(data[position:safe_end])

        self._held = data[safe_end:]
        self._covered = max(0, position - safe_end)
        return b"".join(pieces)


def _occurrences(data: bytes, secret: bytes, before: int) -> list[tuple[int, int]]:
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
