"""Files in memory that a QingLong job inherits."""

import os

from ql3.deployment import memory_files
from ql3.runner.supervisor.chores import Steps
from ql3.runner.supervisor.job_secrets import JobSecrets

_LARGEST_EXPORTED_VALUE = 32_768
_MAX_MESSAGES = 20
_MAX_MESSAGES_SIZE = 4 << 20
_MAX_TITLE_LENGTH = 250
_MAX_TEXT_LENGTH = 16_000
_MAX_ORIGIN_SIZE = 200


class SideFiles:
    """The files for the values too large for `exec`, the job's messages and its script's origin.

    The first two hold NUL-terminated fields: `NAME=value` in one, and a title and a text by turns
    in the other.
    """

    def __init__(self) -> None:
        self._large_values = memory_files.create("large")
        self._messages = memory_files.create("messages")
        self._origin = memory_files.create("origin")
        self.descriptors = {
            b"QL3_LARGE_FD": self._large_values,
            b"QL3_MESSAGES_FD": self._messages,
            b"QL3_ORIGIN_FD": self._origin,
        }
        """Each under the name of the variable that tells the job its number."""

    def take_large_values(self, environment: dict[bytes, bytes]) -> None:
        """Move the values that are too large for `exec` from an environment to their file."""
        for name, value in list(environment.items()):
            if len(value) > _LARGEST_EXPORTED_VALUE:
                os.write(self._large_values, b"%s=%s\0" % (name, value))
                del environment[name]

    def origin(self, secrets: JobSecrets) -> Steps[str | None]:
        """Return the commit that the job said its script came from."""
        line, _, _ = os.pread(self._origin, _MAX_ORIGIN_SIZE, 0).partition(b"\n")
        text = yield from _masked(line, secrets)
        return "".join(filter(str.isprintable, text)) or None

    def messages(self, secrets: JobSecrets) -> Steps[list[tuple[str, str]]]:
        """Return the job's messages, masked before they are cut to length."""
        content = os.pread(self._messages, _MAX_MESSAGES_SIZE, 0)
        *fields, _rest = content.split(b"\0", 2 * _MAX_MESSAGES)
        texts = []
        for field in fields:
            texts.append((yield from _masked(field, secrets)))
        kept = [
            (title[:_MAX_TITLE_LENGTH], _shortened(text) or title)
            for title, text in zip(texts[::2], texts[1::2], strict=False)
            if title or text
        ]
        surplus = content.count(b"\0") // 2 - _MAX_MESSAGES
        if kept and surplus > 0:
            title, text = kept[-1]
            kept[-1] = (title, f"{text}\n[{surplus} more messages were cut]")
        return kept

    def close(self) -> None:
        """Close the files."""
        for descriptor in self.descriptors.values():
            os.close(descriptor)


def _masked(data: bytes, secrets: JobSecrets) -> Steps[str]:
    masked = yield from secrets.mask_message(data)
    return masked.decode(errors="replace")


def _shortened(text: str) -> str:
    """Return a message's text, and say so at its end if it is too long to be kept whole."""
    surplus = len(text) - _MAX_TEXT_LENGTH
    if surplus <= 0:
        return text
    return f"{text[:_MAX_TEXT_LENGTH]}\n[{surplus} more characters were cut]"
