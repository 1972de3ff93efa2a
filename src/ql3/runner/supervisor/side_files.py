"""Files in memory that a QingLong job inherits: the values too large for `exec`, its messages, its script's origin."""

import os

from ql3.deployment import memory_files
from ql3.runner.masking import Masker

_LARGE = 32_768
_MOST_MESSAGES, _LONGEST_TITLE, _LONGEST_TEXT = 20, 250, 16_000


class SideFiles:
    """The first two hold NUL-terminated fields: `NAME=value` in one, and a title and a text by turns in the other."""

    def __init__(self, environment: dict[bytes, bytes]) -> None:
        self.descriptors = large, messages, origin = [
            memory_files.create(name) for name in ("large", "messages", "origin")
        ]
        for name in [name for name, value in environment.items() if len(value) > _LARGE]:
            os.write(large, b"%s=%s\0" % (name, environment.pop(name)))
        environment |= {
            b"QL3_LARGE_FD": b"%d" % large,
            b"QL3_MESSAGES_FD": b"%d" % messages,
            b"QL3_ORIGIN_FD": b"%d" % origin,
        }

    def origin(self) -> str | None:
        line = os.pread(self.descriptors[2], 200, 0).partition(b"\n")[0].decode(errors="replace")
        return "".join(filter(str.isprintable, line)) or None

    def close(self, secrets: list[bytes]) -> list[tuple[str, str]]:
        """The job's messages, masked before they are cut to length."""
        fields = os.pread(self.descriptors[1], 4 << 20, 0).split(b"\0")[:-1][: 2 * _MOST_MESSAGES]
        for descriptor in self.descriptors:
            os.close(descriptor)
        texts = [
            Masker(secrets).feed(field, last=True).decode(errors="replace") for field in fields
        ]
        pairs = zip(texts[::2], texts[1::2], strict=False)
        return [
            (title[:_LONGEST_TITLE], text[:_LONGEST_TEXT] or title)
            for title, text in pairs
            if title or text
        ]
