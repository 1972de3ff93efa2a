"""The receipt of a job that we watch. It is written again if someone deletes or damages it."""

import os
from contextlib import ExitStack, suppress
from typing import Self

from ql3.runner import holds, marks, receipts
from ql3.runner.receipts import Claim, Leader, Value, Word
from ql3.runner.reports import AttemptKey, Ending, Problem


class HeldReceipt:
    """A locked receipt, and all that it must say."""

    def __init__(
        self, attempt: AttemptKey, path: str, file: int, claim: Claim, content: bytes
    ) -> None:
        self._attempt = attempt
        self._path = path
        self._spool, _, _ = path.rsplit("/", maxsplit=2)
        self._file = file
        self._content = content
        """What the file holds, unless another has written to it."""
        self._leader: Leader | None = None
        self._obstacle: Problem | None = None
        self._ending: Ending | None = None
        self._checked_version: tuple[int, int, int] | None = None
        self.claim = claim
        self.mark = marks.new()
        self.stop_requested = False

    @classmethod
    def take(cls, attempt: AttemptKey, path: str) -> Self | None:
        """Lock a receipt, or raise `OSError`.

        Return None if the job is not ours to start, as when it was withdrawn.
        """
        file = receipts.open_to_append(path)
        held = None
        try:
            held = cls._take_open(attempt, path, file)
        finally:
            if held is None:
                os.close(file)
        return held

    @classmethod
    def _take_open(cls, attempt: AttemptKey, path: str, file: int) -> Self | None:
        receipts.lock(file)
        content = receipts.content_of(file)
        receipt = receipts.parse(content)
        if not receipt.words <= {"claimed", "stop"}:
            return None
        if receipt.claim is None:
            raise OSError(f"{path} is damaged")
        held = cls(attempt, path, file, receipt.claim, content)
        held.stop_requested = "stop" in receipt.words
        holds.take(held._spool, attempt)
        return held

    def record_starting(self) -> None:
        """Note that the job may exist from now on, or raise `OSError`. Heed a last-moment stop."""
        self._append("starting", self.mark)
        has_grown = os.lseek(self._file, 0, os.SEEK_END) != len(self._content)
        if has_grown and "stop" in receipts.read(self._file).words:
            self.stop_requested = True

    def record_start(self, leader: Leader) -> None:
        """Note the job's first process. If that cannot be written, `check` tries again."""
        self._leader = leader
        with suppress(OSError):
            self._append("started", leader)

    def record_obstacle(self, obstacle: Problem | None) -> None:
        """Note which process cannot be killed. If that cannot be written, `check` tries again."""
        if obstacle != self._obstacle and self._ending is None:
            self._obstacle = obstacle
            self._checked_version = None
            with suppress(OSError):
                self._append("obstacle", obstacle)

    def check(self) -> None:
        """If the receipt has changed, look for the intent to kill, and repair any damage."""
        version = self._version()
        if version is None or version != self._checked_version:
            with suppress(OSError):
                self._repair()
                self._checked_version = version

    def record_end(self, ending: Ending) -> bool:
        """Write the Ending. Return False while the disk refuses that."""
        if self._ending is None:
            self._ending = ending
            with suppress(OSError):
                self._append("ended", ending)
                if self._is_untouched():
                    return True
        try:
            self._repair()
        except OSError:
            # Nobody is left to tell if the whole deployment has been deleted.
            return not os.path.isdir(self._spool)
        return True

    def release(self) -> None:
        """Unlock the receipt."""
        holds.release(self._spool, self._attempt)
        os.close(self._file)

    def _append(self, word: Word, value: Value = None) -> None:
        self._content += receipts.append(self._file, word, value)

    def _is_untouched(self) -> bool:
        """Tell whether the receipt is just as we wrote it, which is quicker than to parse it."""
        content = os.pread(self._file, len(self._content) + 1, 0)
        return content == self._content and self._is_our_file()

    def _version(self) -> tuple[int, int, int] | None:
        """Return what differs after any change to the file, or None if that is gone."""
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns

    def _repair(self) -> None:
        """Make the file at the receipt's path say all that we know."""
        found = receipts.read_path(self._path)
        if found.claim and found.claim != self.claim and not self._is_our_file():
            return  # A restored database has given our Run's id to another.
        if "stop" in found.words:
            self.stop_requested = True
        is_whole = (
            found.claim == self.claim
            and found.mark == self.mark
            and found.obstacle == self._obstacle
            and found.leader == self._leader
            and (found.ending is None) == (self._ending is None)
        )
        if not is_whole:
            self._rewrite()

    def _is_our_file(self) -> bool:
        return os.path.samestat(os.fstat(self._file), os.stat(self._path))

    def _rewrite(self) -> None:
        """Put a new receipt in place, whole and locked from its first moment."""
        draft = f"{self._path}.draft"
        with ExitStack() as on_failure:
            file = receipts.open_new(draft)
            on_failure.callback(os.close, file)
            on_failure.callback(receipts.remove, draft)
            receipts.lock(file)
            receipts.append(file, "claimed", self.claim)
            receipts.append(file, "starting", self.mark)
            if self._leader:
                receipts.append(file, "started", self._leader)
            if self._obstacle:
                receipts.append(file, "obstacle", self._obstacle)
            if self._ending:
                receipts.append(file, "ended", self._ending)
            if os.path.isdir(self._path):
                receipts.set_aside(self._path)
            os.replace(draft, self._path)
            on_failure.pop_all()
        os.close(self._file)
        self._file = file
