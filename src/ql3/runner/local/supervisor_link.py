"""The runner's end of its two pipes to the supervisor. `supervisor.protocol` says what passes."""

import os
from contextlib import suppress

import msgspec

from ql3.runner import children
from ql3.runner.reports import AttemptKey
from ql3.runner.supervisor.protocol import NUDGE, Launch, LineReader

_PRIVATE_PREFIXES = ("QL3_", "PG")
"""Variables with these names hold settings and passwords, which the supervisor has no use for."""


class SupervisorLink:
    """Starts a supervisor when one is needed, and talks to it without ever blocking."""

    def __init__(self, error_log: str) -> None:
        self._error_log = error_log
        self._requests: int | None = None
        self._replies: LineReader | None = None
        self._unsent = bytearray()
        self.supervised: set[AttemptKey] = set()
        """The Attempts that the supervisor was sent, and has not released."""

    @property
    def readers(self) -> list[int]:
        """The descriptor on which replies arrive, while there is a supervisor."""
        return [self._replies.descriptor] if self._replies else []

    @property
    def writers(self) -> list[int]:
        """The descriptor to wait on, while the supervisor has not taken all requests."""
        return [self._requests] if self._unsent and self._requests is not None else []

    def open(self) -> None:
        """Start the supervisor, unless it runs."""
        if self._requests is not None:
            return
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_PRIVATE_PREFIXES)
        }
        # Not our standard error: the supervisor outlives us, and would hold an init system's pipe.
        errors = os.open(self._error_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        their_input, self._requests = os.pipe()
        replies, their_output = os.pipe()
        self._replies = LineReader(replies)
        os.set_blocking(self._requests, False)
        os.set_blocking(replies, False)
        theirs = {0: their_input, 1: their_output, 2: errors}
        try:
            children.spawn("ql3.runner.supervisor", environment, theirs)
        finally:
            for descriptor in theirs.values():
                os.close(descriptor)

    def send(self, launches: list[Launch]) -> None:
        """Have the supervisor start jobs."""
        self.open()
        for launch in launches:
            self.supervised.add(launch.attempt)
            self._unsent += msgspec.json.encode(launch._asdict()) + b"\n"
        self._flush()

    def nudge(self) -> None:
        """Have the supervisor look for intents to kill at once, rather than within the second."""
        if self._requests is not None:
            self._unsent += NUDGE + b"\n"
            self._flush()

    def receive(self) -> None:
        """Bring `supervised` up to date. If the supervisor has died, it supervises nothing."""
        self._flush()
        if self._replies is None:
            return
        for line in self._replies.read():
            self.supervised.discard(msgspec.json.decode(line, type=AttemptKey))
        if self._replies.at_end:
            self.close()

    def close(self) -> None:
        """Let the supervisor go. It sees its jobs to their end first."""
        if self._requests is not None:
            os.close(self._requests)
        if self._replies is not None:
            os.close(self._replies.descriptor)
        self._requests = None
        self._replies = None
        self._unsent.clear()
        self.supervised.clear()

    def _flush(self) -> None:
        """Write as much of what is unsent as the pipe takes."""
        if self._unsent and self._requests is not None:
            with suppress(BlockingIOError, BrokenPipeError):
                written = os.write(self._requests, self._unsent)
                del self._unsent[:written]
