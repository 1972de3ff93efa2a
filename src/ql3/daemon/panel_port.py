"""The panel's socket. The daemon only holds it, and starts the panel process when someone connects."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

from ql3.deployment.settings import Settings
from ql3.runner import children

_UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
_LONGEST_BACK_OFF = 60.0


class PanelPort:
    def __init__(self, descriptor: int, settings: Settings) -> None:
        self._descriptor, self._settings = descriptor, settings
        self._panel: int | None = None
        self._started_at = self._retry_at = 0.0
        self._back_off = 0.5
        # Nothing is ever written to this pipe. The panel process reads its end as the daemon's death.
        self._lifeline, _ = os.pipe()
        self.url = settings.public_url

    @property
    def unattended(self) -> int | None:
        """The descriptor to watch, while no panel process accepts from it."""
        return None if self._panel else self._descriptor

    def keep_up(self) -> None:
        """For a cluster, whose panel process does not wait for a connection."""
        if not self._panel and time.monotonic() >= self._retry_at:
            self.answer()

    def answer(self) -> None:
        with suppress(OSError):
            if time.monotonic() >= self._retry_at:
                self._started_at, self._retry_at = time.monotonic(), time.monotonic() + 0.1
                self._panel = children.spawn(
                    "ql3.web", self._settings.for_child(), {0: self._lifeline, 3: self._descriptor}
                )
            else:
                self._refuse()

    def reaped(self, ended: Mapping[int, int]) -> int | None:
        """The panel process's exit code, if it is among those that ended."""
        if self._panel not in ended:
            return None
        code, self._panel, now = ended[self._panel or 0], None, time.monotonic()
        if not code or now - self._started_at > _LONGEST_BACK_OFF:
            self._back_off = 0.5
        self._back_off = min(2 * self._back_off, _LONGEST_BACK_OFF) if code else self._back_off
        self._retry_at = now + self._back_off if code else 0
        return code

    def _refuse(self) -> None:
        import socket

        with socket.socket(fileno=os.dup(self._descriptor)) as listener:
            listener.setblocking(False)
            with listener.accept()[0] as connection:
                # Closing with the request unread would reset the connection, and the answer with it.
                connection.settimeout(0.005)
                with suppress(TimeoutError):
                    connection.recv(65_536)
                if not self._settings.tls_cert:
                    connection.send(_UNAVAILABLE)
