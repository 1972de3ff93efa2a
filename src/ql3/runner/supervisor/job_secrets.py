"""The values to mask for one job: those that it started with, and those that its agent reports."""

import os

from ql3.deployment import memory_files
from ql3.model.masks import each_mask
from ql3.runner import masking
from ql3.runner.masking import Masker
from ql3.runner.secrets_file import SecretsFile
from ql3.runner.supervisor.chores import Steps

_BYTES_PER_STEP = 16_384


class JobSecrets:
    """Masks a job's output and messages. It prepares nothing until there is something to mask.

    The agent writes a value to the shared file before it answers the job. So if the file is read
    after the job's text, it has every value that the job knew when it printed that.
    """

    def __init__(self, values: list[str]) -> None:
        self._first_values = values
        self._unlearned = list(values)
        self._masker: Masker | None = None
        self._file: SecretsFile | None = None

    def mask_output(self, data: bytes, *, last: bool) -> Steps[bytes]:
        """Return what is safe to log, given the next bytes that the job printed."""
        if data:
            yield from self._learn()
        if self._masker is None:
            return data
        return (yield from _feed(self._masker, data, last=last))

    def mask_message(self, data: bytes) -> Steps[bytes]:
        """Return a whole text, masked."""
        if data:
            yield from self._learn()
        if self._masker is None:
            return data
        return (yield from _feed(self._masker.for_another_stream(), data, last=True))

    def share(self) -> int:
        """Return the descriptor of the file for an agent, which is made at the first call."""
        if self._file is None:
            self._file = SecretsFile(memory_files.create("secrets"))
            self._file.append(self._first_values)
        return self._file.descriptor

    def stop_sharing(self) -> None:
        """Take the agent's last reports, and close the file."""
        if self._file:
            self._unlearned += self._file.read_new()
            os.close(self._file.descriptor)
            self._file = None

    def _learn(self) -> Steps[None]:
        """Have the Masker search for all the values so far."""
        if self._file:
            self._unlearned += self._file.read_new()
        if not self._unlearned:
            return
        values, self._unlearned = self._unlearned, []
        self._masker = self._masker or Masker()
        yield
        for text in each_mask(values):
            for piece in masking.pieces(text.encode()):
                self._masker.add([piece])
                yield


def _feed(masker: Masker, data: bytes, *, last: bool) -> Steps[bytes]:
    masked = []
    for start in range(0, len(data), _BYTES_PER_STEP):
        yield
        masked.append(masker.feed(data[start : start + _BYTES_PER_STEP]))
    if last:
        masked.append(masker.feed(b"", last=True))
    return b"".join(masked)
