"""The panel process.

It inherits the listening socket from the daemon, and leaves when it is idle or the daemon dies.
"""

import asyncio
import math
import os
import signal
import socket
import ssl
import sys
import tempfile
import time
from contextlib import suppress

import uvicorn

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.units import SECOND
from ql3.web.app import create_app
from ql3.web.backend import Backend
from ql3.web.connections import Protocol

_DAEMON_PIPE_FD = 0
"""Standard input, which ends when the daemon dies."""
_LISTENER_FD = 3
_NICENESS = 5
_TICKS_BETWEEN_HEARTBEATS = 10


class Server(uvicorn.Server):
    """A server that ends when it has been idle for `idle_timeout_ms`, or the daemon is gone."""

    def __init__(self, config: uvicorn.Config, backend: Backend, idle_timeout_ms: float) -> None:
        super().__init__(config)
        self._backend = backend
        # A daemon of an older release, which may still be running, takes no heartbeats.
        self._heartbeat_fd = os.environ.get("QL3_HEARTBEAT_FD")
        self._idle_timeout_seconds = idle_timeout_ms / SECOND
        self._last_used_at = time.monotonic()
        self._requests_seen = 0

    async def main_loop(self) -> None:
        """Serve, and watch for the daemon's death."""
        asyncio.get_running_loop().add_reader(_DAEMON_PIPE_FD, self._on_daemon_death)
        await super().main_loop()

    def _on_daemon_death(self) -> None:
        asyncio.get_running_loop().remove_reader(_DAEMON_PIPE_FD)
        self.should_exit = True

    async def on_tick(self, counter: int) -> bool:
        """Send a heartbeat, and end the process if it has been idle for long enough.

        It is not idle while it keeps an upload for someone's next step.
        """
        if counter % _TICKS_BETWEEN_HEARTBEATS == 0:
            self._send_heartbeat()
            self._backend.uploads.drop_expired(time.monotonic())
        if counter == 0 or self._was_used() or self._backend.uploads:
            self._last_used_at = time.monotonic()
            self._requests_seen = self.server_state.total_requests
        elif time.monotonic() - self._last_used_at > self._idle_timeout_seconds:
            # Leaving within this turn of the loop accepts nothing more. A connection that waits
            # starts the next process.
            os._exit(0)
        return await super().on_tick(counter)

    def _send_heartbeat(self) -> None:
        """Tell the daemon that requests are being served. Without that, it ends this process."""
        if self._heartbeat_fd and not self._backend.is_stalled():
            with suppress(OSError):
                os.write(int(self._heartbeat_fd), b".")

    def _was_used(self) -> bool:
        """Return whether a connection is open, or a request was served since the last tick."""
        state = self.server_state
        # A connection that was accepted but is not yet counted is still a task.
        is_accepting = len(asyncio.all_tasks()) > 1
        has_served = state.total_requests != self._requests_seen
        return bool(state.connections) or is_accepting or has_served


def _config(settings: Settings, backend: Backend) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(backend),
        loop="asyncio",
        http=Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        limit_concurrency=512,
        timeout_graceful_shutdown=2,
        proxy_headers=bool(settings.trusted_proxy),
        forwarded_allow_ips=settings.trusted_proxy or None,
        ssl_certfile=settings.tls_cert or None,
        ssl_keyfile=settings.tls_key or None,
        ssl_ca_certs=settings.tls_ca or None,
        ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_ca else ssl.CERT_NONE,
    )


def _exit_in_order(number: int, _: object) -> None:
    """Exit once the threads have finished, so that a backup under way leaves nothing behind."""
    sys.exit(128 + number)


def main() -> None:
    """Serve on the inherited socket. A cluster's node never leaves for being idle."""
    os.nice(_NICENESS)  # Browsing must not delay schedules.
    settings = Settings.inherited()
    idle_timeout_ms = math.inf if settings.profile == "cluster" else settings.panel_idle
    # asyncio sets TCP_NODELAY only for a socket object that knows its protocol, not for `fd=`.
    listener = socket.socket(fileno=_LISTENER_FD)
    # uvicorn takes TERM and INT while it serves, and raises them again when it has shut down.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _exit_in_order)
    backend = Backend(Deployment(settings))
    # Uploads and what they unpack to may be large, and /tmp is often memory.
    tempfile.tempdir = backend.deployment.spool
    server = Server(_config(settings, backend), backend, idle_timeout_ms)
    signal.signal(signal.SIGHUP, server.handle_exit)
    server.run([listener])
