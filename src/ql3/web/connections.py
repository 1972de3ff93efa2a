"""HTTP connections that no client can hold for good by sending or reading too little."""

import asyncio
import fcntl
import struct
import termios

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

_BYTES_THAT_EARN_A_CHECK = 500


class Protocol(H11Protocol):
    """HTTP/1.1 that drops a client which keeps it waiting.

    uvicorn times out only the silence after an answer. Here each check that finds the connection
    waiting for its client uses up some of an allowance, and the bytes that move earn it back. So
    a slow line may take as long as it needs, and a trickle of single bytes may not.
    """

    SECONDS_BETWEEN_CHECKS = 1.0
    CHECKS_ALLOWED = 20

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start the checks, and the keep-alive timeout, which ends a silent connection sooner."""
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )
        self._socket = transport.get_extra_info("socket")
        self._allowance: float = self.CHECKS_ALLOWED
        self._unsent = 0
        self._schedule_check()

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop the checks."""
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Credit the client with what it sent."""
        self._credit(len(data))
        super().data_received(data)

    def resume_writing(self) -> None:
        """Credit the client with having read a whole buffer."""
        self._allowance = self.CHECKS_ALLOWED
        super().resume_writing()

    def on_response_complete(self) -> None:
        """Give the next request an allowance of its own."""
        self._allowance = self.CHECKS_ALLOWED
        super().on_response_complete()

    def _credit(self, size: int) -> None:
        earned = size / _BYTES_THAT_EARN_A_CHECK
        self._allowance = min(self.CHECKS_ALLOWED, self._allowance + earned)

    def _schedule_check(self) -> None:
        self._next_check = self.loop.call_later(self.SECONDS_BETWEEN_CHECKS, self._check)

    def _check(self) -> None:
        if self.transport.is_closing() and self.scheme == "https":
            return  # asyncio limits the time that closing TLS may take.
        buffered = self.transport.get_write_buffer_size()
        if buffered:
            unsent = buffered + self._unsent_in_kernel()
            self._credit(max(0, self._unsent - unsent))
            self._unsent = unsent
        if buffered or self._awaits_request():
            self._allowance -= 1
        if self._allowance > 0:
            self._schedule_check()
        else:
            self.transport.abort()  # Closing would wait until the client had read everything.

    def _awaits_request(self) -> bool:
        """Tell whether a request's head or body is due, and it is not we who hold it back."""
        if self.conn.their_state is h11.IDLE:
            return True
        is_held_back = self.flow.read_paused or self.conn.they_are_waiting_for_100_continue
        return self.conn.their_state is h11.SEND_BODY and not is_held_back

    def _unsent_in_kernel(self) -> int:
        """Return the bytes in the socket's queue, which shows a slow reader's progress first."""
        try:
            answer = fcntl.ioctl(self._socket.fileno(), termios.TIOCOUTQ, struct.pack("i", 0))
        except (OSError, ValueError):  # The socket has just been closed.
            return 0
        (size,) = struct.unpack("i", answer)
        return int(size)
