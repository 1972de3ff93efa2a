"""The daemon's end of its two pipes to the supervisor: orders go out, and the Attempts that it lets go of come back."""

import os
from contextlib import suppress

import msgspec

from ql3.daemon.jobs import Order
from ql3.deployment.folder import Deployment
from ql3.runner import children

AttemptKey = tuple[int, int]


class SupervisorLink:
    def __init__(self, deployment: Deployment) -> None:
        self._errors = f"{deployment.spool}/supervisor.log"
        self._orders: int | None = None
        self._unsent = bytearray()
        self._unread = b""
        self.replies: int | None = None
        self.supervised: set[AttemptKey] = set()

    @property
    def congested(self) -> int | None:
        """The descriptor to wait on, while the supervisor has not taken all orders."""
        return self._orders if self._unsent else None

    def open(self) -> None:
        if self._orders is not None:
            return
        # Not our own standard error: the supervisor outlives us, and would hold a supervisor's pipe open.
        errors = os.open(self._errors, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        (their_orders, orders), (replies, their_replies) = os.pipe(), os.pipe()
        self._orders, self.replies = orders, replies
        try:
            environment = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith(("QL3_", "PG"))
            }
            children.spawn(
                "ql3.runner.supervisor", environment, {0: their_orders, 1: their_replies, 2: errors}
            )
        finally:
            for descriptor in (their_orders, their_replies, errors):
                os.close(descriptor)
        os.set_blocking(orders, False)
        os.set_blocking(replies, False)

    def send(self, orders: list[Order]) -> None:
        self.open()
        self.supervised.update(order["attempt"] for order in orders)
        self._unsent += b"".join(msgspec.json.encode(order) + b"\n" for order in orders)
        self._flush()

    def nudge(self) -> None:
        """Have the supervisor look for intents to kill now, rather than within the second."""
        if self._orders is not None:
            self._unsent += b"\n"
            self._flush()

    def receive(self) -> None:
        """Bring `supervised` up to date. If the supervisor has died, it supervises nothing."""
        self._flush()
        if self.replies is None:
            return
        with suppress(BlockingIOError):
            data = os.read(self.replies, 65_536)
            *lines, self._unread = (self._unread + data).split(b"\n")
            self.supervised -= {msgspec.json.decode(line, type=AttemptKey) for line in lines}
            if not data:
                self.close()

    def _flush(self) -> None:
        if self._unsent and self._orders is not None:
            with suppress(BlockingIOError, BrokenPipeError):
                del self._unsent[: os.write(self._orders, self._unsent)]

    def close(self) -> None:
        """Let the supervisor go. It sees its jobs to their end first."""
        for descriptor in (self._orders, self.replies):
            if descriptor is not None:
                os.close(descriptor)
        self._orders = self.replies = None
        self._unsent, self._unread = bytearray(), b""
        self.supervised.clear()
