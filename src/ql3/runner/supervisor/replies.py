"""Gathers the supervisor's news, and passes it to the runner without ever waiting for that."""

import json
import os
import sys

from ql3.runner.reports import AttemptKey, Ending, Problem
from ql3.runner.supervisor.protocol import Reply


class Replies:
    """The pipe to the runner. A runner that does not read it holds up no job's timeout."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        os.set_blocking(descriptor, False)
        self._news = Reply(released=[], refused=[], ended=[], draining=False)
        self._is_pinged = False
        self._unsent = bytearray()

    def note_ping(self) -> None:
        """Have the next Reply sent even if it has no news."""
        self._is_pinged = True

    def note_release(self, attempt: AttemptKey) -> None:
        """Note an Attempt that we no longer hold. Its receipt tells the runner why."""
        self._news.released.append(attempt)

    def note_refusal(self, attempt: AttemptKey, problem: Problem) -> None:
        """Note a job that we could not try to start."""
        self._news.released.append(attempt)
        self._news.refused.append((attempt, problem))

    def note_end(self, attempt: AttemptKey, ending: Ending) -> None:
        """Note a job that we saw to its end, once its receipt says so."""
        self._news.released.append(attempt)
        self._news.ended.append((attempt, ending))

    def send(self, *, draining: bool) -> None:
        """Tell the runner what has changed, as far as the pipe takes that."""
        if self._news.released or self._is_pinged or draining != self._news.draining:
            self._unsent += json.dumps(self._news._replace(draining=draining)).encode() + b"\n"
            self._news = Reply(released=[], refused=[], ended=[], draining=draining)
            self._is_pinged = False
        if self._unsent:
            self._write()

    @property
    def is_behind(self) -> bool:
        """Whether `send` has more to write, once the pipe has room."""
        return bool(self._unsent)

    def hang_up(self) -> None:
        """Close the pipe, but keep its number from being given to a job's file."""
        os.dup2(sys.stdin.fileno(), self.descriptor)

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self.descriptor, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The runner has gone, and its successor reads the receipts.
