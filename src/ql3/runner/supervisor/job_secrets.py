"""The texts to mask for one job: those that it started with, and those that its agent reports."""

import os

from ql3.deployment import memory_files
from ql3.runner.masking import Masker
from ql3.runner.secrets_file import SecretsFile


class JobSecrets:
    """Masks a job's output and messages.

    The agent writes a value to the shared file before it answers the job. So if the file is read
    after the job's text, it has every value that the job knew when it printed that.
    """

    def __init__(self, texts: list[str]) -> None:
        self._first_texts = texts
        self._masker = Masker(text.encode() for text in texts)
        self._file: SecretsFile | None = None

    def mask_output(self, data: bytes, *, last: bool) -> bytes:
        """Return what is safe to log, given the next bytes that the job printed."""
        self._learn()
        return self._masker.feed(data, last=last)

    def mask_message(self, data: bytes) -> bytes:
        """Return a whole text, masked."""
        self._learn()
        return self._masker.mask(data)

    def share(self) -> int:
        """Return the descriptor of the file for an agent, which is made at the first call."""
        if self._file is None:
            self._file = SecretsFile(memory_files.create("secrets"))
            self._file.append(self._first_texts)
        return self._file.descriptor

    def stop_sharing(self) -> None:
        """Take the agent's last reports, and close the file."""
        if self._file:
            self._learn()
            os.close(self._file.descriptor)
            self._file = None

    def _learn(self) -> None:
        if self._file:
            self._masker.add(text.encode() for text in self._file.read_new())
