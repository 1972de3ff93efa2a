"""The port on which a QingLong job calls ql3.

It is TCP on loopback, because a sandboxed job can reach no local socket of ours.
"""

import os
import signal
from contextlib import suppress

from ql3.runner import secrets_file
from ql3.runner.supervisor.job_secrets import JobSecrets
from ql3.runner.supervisor.protocol import Agent

_BACKLOG = 128
_MAX_KILLED_AGENTS = 3
_SECRETS_DESCRIPTOR = 3


class AgentPort:
    """A listening socket. The supervisor only holds it, and starts an agent when the job calls."""

    def __init__(self, agent: Agent, secrets: JobSecrets) -> None:
        import socket  # Only QingLong jobs need it, and the others should not wait for it.

        self._agent = agent
        self._secrets = secrets
        self._listener = socket.socket(socket.AF_INET)
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen(_BACKLOG)
        self.descriptor = self._listener.fileno()
        _, self.number = self._listener.getsockname()
        self.agent_pid: int | None = None
        self._killed_agents = 0

    def start_agent(self) -> None:
        """Start the agent, with the socket as its standard input."""
        actions = [
            (os.POSIX_SPAWN_DUP2, self.descriptor, 0),
            # Our standard output is the pipe to the runner, so the agent prints to the error log.
            (os.POSIX_SPAWN_DUP2, 2, 1),
            (os.POSIX_SPAWN_DUP2, self._secrets.share(), _SECRETS_DESCRIPTOR),
        ]
        argv = self._agent.argv
        environment = self._agent.environment | {secrets_file.VARIABLE: str(_SECRETS_DESCRIPTOR)}
        self.agent_pid = os.posix_spawn(argv[0], argv, environment, file_actions=actions)

    def agent_exited(self, status: int) -> bool:
        """Note the agent's end, and tell whether the job's next call should start another.

        One that stalled was killed, and is replaced. But starting a failing agent again and again
        would hold the job's call for ever.
        """
        self.agent_pid = None
        if os.WIFSIGNALED(status):
            self._killed_agents += 1
            return self._killed_agents <= _MAX_KILLED_AGENTS
        return status == 0

    def close(self) -> None:
        """Close the socket, and kill the agent if one runs."""
        self._listener.close()
        if self.agent_pid:
            with suppress(ProcessLookupError):
                os.kill(self.agent_pid, signal.SIGKILL)
            self.agent_pid = None
        self._secrets.stop_sharing()
