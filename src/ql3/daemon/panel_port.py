"""The panel's socket. The daemon only holds it, and starts the panel when someone connects."""

import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress

from ql3.daemon import events, log
from ql3.deployment import wake
from ql3.deployment.settings import Settings
from ql3.runner import children

_UNAVAILABLE = (
    b"HTTP/1.1 503 Service Unavailable\r\n"
    b"Retry-After: 5\r\n"
    b"Content-Length: 0\r\n"
    b"Connection: close\r\n"
    b"\r\n"
)
_RETRY_SPAWN_AFTER = 0.1
_SHORTEST_BACK_OFF = 1.0
_LONGEST_BACK_OFF = 60.0
_REQUEST_TIMEOUT = 0.005
_MAX_REQUEST_SIZE = 65_536
_HEARTBEAT_FD = 4
STALLED_AFTER = 60
"""The seconds without a heartbeat. They cover the start of the process on a busy router."""


class PanelPort:
    """A listening socket, and the panel process that comes and goes behind it."""

    def __init__(self, descriptor: int, settings: Settings) -> None:
        self._descriptor = descriptor
        self._settings = settings
        self._panel_pid: int | None = None
        self._started_at = 0.0
        self._retry_at = 0.0
        self._back_off = _SHORTEST_BACK_OFF
        # Nothing is written to this pipe. The panel process reads its end as the daemon's death.
        self._lifeline, _ = os.pipe()
        self._heartbeats, self._heartbeat_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._heard_at = 0.0
        self.url = settings.public_url

    @property
    def unattended(self) -> int | None:
        """The descriptor to watch, while no panel process accepts from it."""
        return None if self._panel_pid else self._descriptor

    def keep_up(self) -> None:
        """Start the panel process if it is down. A cluster's does not wait for a connection."""
        if not self._panel_pid and time.monotonic() >= self._retry_at:
            self.answer()

    def answer(self) -> None:
        """Start the panel process for a caller, or turn the caller away after a recent failure."""
        with suppress(OSError):
            if time.monotonic() >= self._retry_at:
                self._start_panel()
            else:
                self._refuse()

    def end_if_stalled(self) -> None:
        """Kill a panel process whose heartbeat has stopped. The next caller starts another."""
        if self._panel_pid is None:
            return
        now = time.monotonic()
        if wake.drain(self._heartbeats):
            self._heard_at = now
        elif now - self._heard_at > STALLED_AFTER:
            os.kill(self._panel_pid, signal.SIGKILL)
            log.write(events.PANEL_STALLED, seconds=STALLED_AFTER)
            # Its exit is not awaited, since a process that hangs in the kernel may never exit.
            self._panel_pid = None

    def reaped(self, exit_codes: Mapping[int, int]) -> int | None:
        """Return the panel process's exit code, if it is among these."""
        if self._panel_pid is None or self._panel_pid not in exit_codes:
            return None
        exit_code = exit_codes[self._panel_pid]
        self._panel_pid = None
        now = time.monotonic()
        if not exit_code or now - self._started_at > _LONGEST_BACK_OFF:
            self._back_off = _SHORTEST_BACK_OFF
        if exit_code:
            self._retry_at = now + self._back_off
            self._back_off = min(2 * self._back_off, _LONGEST_BACK_OFF)
        else:
            self._retry_at = 0
        return exit_code

    def _start_panel(self) -> None:
        self._started_at = time.monotonic()
        self._retry_at = self._started_at + _RETRY_SPAWN_AFTER
        self._heard_at = self._started_at
        descriptors = {
            0: self._lifeline,
            3: self._descriptor,
            _HEARTBEAT_FD: self._heartbeat_writer,
        }
        environment = self._settings.for_child() | {"QL3_HEARTBEAT_FD": str(_HEARTBEAT_FD)}
        self._panel_pid = children.spawn("ql3.web", environment, descriptors)

    def _refuse(self) -> None:
        """Answer one connection with 503."""
        import socket  # A daemon whose panel works saves the memory.

        with socket.socket(fileno=os.dup(self._descriptor)) as listener:
            listener.setblocking(False)
            connection, _ = listener.accept()
        with connection:
            # Closing with the request unread would reset the connection, and the answer with it.
            connection.settimeout(_REQUEST_TIMEOUT)
            with suppress(TimeoutError):
                connection.recv(_MAX_REQUEST_SIZE)
            if not self._settings.tls_cert:
                connection.send(_UNAVAILABLE)
