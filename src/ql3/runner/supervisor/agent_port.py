"""The socket on which a QingLong job calls ql3. The supervisor only holds it, and starts an agent when the job connects."""

import os
import signal
import socket
from contextlib import suppress
from typing import Any


class AgentPort:
    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + order["address"])
        self._listener.listen(128)
        self.descriptor = self._listener.fileno()
        self.agent: int | None = None

    def answer(self) -> None:
        argv, inherit = self._order["argv"], (os.POSIX_SPAWN_DUP2, self.descriptor, 0)
        quiet = (os.POSIX_SPAWN_DUP2, 2, 1)  # Our own output is the pipe to the daemon.
        self.agent = os.posix_spawn(
            argv[0], argv, self._order["environment"], file_actions=[inherit, quiet]
        )

    def close(self) -> None:
        self._listener.close()
        if self.agent:
            with suppress(ProcessLookupError):
                os.kill(self.agent, signal.SIGKILL)
            self.agent = None
