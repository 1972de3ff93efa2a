"""Takes a job's calls on its port, to which any process of the machine can connect.

Each call has a connection of its own. The job sends the first half of its key as a line, and we
answer with the second half. Only then does it send its request, as a line, so a stranger who takes
the port after the job's end sees no request and can forge no answer. The half that it does see is
good only on a port that no longer exists.
"""

import hmac
import selectors
import socket
from collections.abc import Iterator
from contextlib import suppress

_IDLE_TIMEOUT_SECONDS = 10
_SEND_TIMEOUT_SECONDS = 5
_MAX_UNPROVEN = 512
"""The connections that may wait without having shown the key. One more drops the oldest."""
_MAX_CALL_BYTES = 16 << 20
_CHUNK_BYTES = 64 << 10


class CallServer:
    """Reads from all connections at once, so that one which stalls holds up no other."""

    def __init__(self, listener: socket.socket, key: bytes) -> None:
        if listener.family == socket.AF_UNIX:
            # A job that release 0.1.0 started sends its whole key, and expects no proof.
            self._password = key + b"\n"
            self._proof = b""
        else:
            half = len(key) // 2
            self._password = key[:half] + b"\n"
            self._proof = key[half:] + b"\n"
        self._listener = listener
        self._unproven: dict[socket.socket, bytearray] = {}
        self._proven: dict[socket.socket, bytearray] = {}
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ, listener)
        listener.setblocking(False)

    def requests(self) -> Iterator[tuple[socket.socket, bytes]]:
        """Yield each request with its connection, until nobody has been connected for a while."""
        while True:
            is_idle = not self._unproven and not self._proven
            events = self._selector.select(_IDLE_TIMEOUT_SECONDS if is_idle else None)
            if is_idle and not events:
                return
            for event, _ in events:
                ready = event.data
                if ready is self._listener:
                    self._accept()
                elif ready in self._unproven:
                    self._read_password(ready)
                elif ready in self._proven:
                    yield from self._read_request(ready)

    def answer(self, connection: socket.socket, answer: bytes) -> None:
        """Send an answer, and hang up. A caller that stalls or has left loses only that answer."""
        with suppress(OSError):
            connection.sendall(answer)
        self._hang_up(connection)

    def close(self) -> None:
        """Hang up on everyone. The listener stays open, for the next agent."""
        for connection in (*self._unproven, *self._proven):
            self._hang_up(connection)
        self._selector.close()

    def _accept(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            connection, _ = self._listener.accept()
            connection.settimeout(_SEND_TIMEOUT_SECONDS)
            self._selector.register(connection, selectors.EVENT_READ, connection)
            self._unproven[connection] = bytearray()
        if len(self._unproven) > _MAX_UNPROVEN:
            self._hang_up(next(iter(self._unproven)))

    def _read_password(self, connection: socket.socket) -> None:
        received = self._unproven[connection]
        chunk = _receive(connection, len(self._password) - len(received))
        received += chunk
        if hmac.compare_digest(received, self._password):
            del self._unproven[connection]
            self._proven[connection] = bytearray()
            with suppress(OSError):
                connection.sendall(self._proof)
        elif not chunk or b"\n" in chunk or len(received) == len(self._password):
            self._hang_up(connection)

    def _read_request(self, connection: socket.socket) -> Iterator[tuple[socket.socket, bytes]]:
        received = self._proven[connection]
        chunk = _receive(connection, _CHUNK_BYTES)
        received += chunk
        if not chunk:
            self._hang_up(connection)
        elif chunk.endswith(b"\n"):
            yield connection, bytes(received)
        else:
            # The rest is read and dropped, since hanging up on it would lose our refusal too.
            del received[_MAX_CALL_BYTES:]

    def _hang_up(self, connection: socket.socket) -> None:
        self._unproven.pop(connection, None)
        self._proven.pop(connection, None)
        self._selector.unregister(connection)
        connection.close()


def _receive(connection: socket.socket, size: int) -> bytes:
    """Return what has arrived. A broken connection reads as a closed one."""
    try:
        return connection.recv(size)
    except OSError:
        return b""
