"""The panel process. It inherits the socket as descriptor 3, and leaves when idle or when the daemon dies."""

import asyncio
import math
import os
import socket
import ssl
import time

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.web.app import create_app


class Protocol(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """uvicorn times a connection out only after an answer, so a silent one would keep this process for ever."""
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )


class Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, idle_ms: float) -> None:
        super().__init__(config)
        self._idle, self._used_at, self._served = idle_ms / 1000, time.monotonic(), 0

    async def main_loop(self) -> None:
        asyncio.get_running_loop().add_reader(0, self._orphaned)
        await super().main_loop()

    def _orphaned(self) -> None:
        asyncio.get_running_loop().remove_reader(0)
        self.should_exit = True

    async def on_tick(self, counter: int) -> bool:
        state = self.server_state
        # A connection that was accepted but is not yet counted is still a task.
        if (
            not counter
            or state.connections
            or len(asyncio.all_tasks()) > 1
            or state.total_requests != self._served
        ):
            self._used_at, self._served = time.monotonic(), state.total_requests
        elif time.monotonic() - self._used_at > self._idle:
            # Leaving within this turn of the loop accepts nothing more. What waits starts the next process.
            os._exit(0)
        return await super().on_tick(counter)


os.nice(5)  # Browsing must not delay schedules.
settings = Settings.inherited()
config = uvicorn.Config(
    create_app(Deployment(settings)),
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
# A socket object that knows its protocol, rather than `fd=`, is what makes asyncio set TCP_NODELAY.
Server(config, math.inf if settings.profile == "cluster" else settings.panel_idle).run(
    [socket.socket(fileno=3)]
)
