"""A deployment on a machine of its own: a small disk, and namespaces that a reboot replaces."""

import json
import subprocess
import time
import urllib.request
from contextlib import suppress
from typing import NamedTuple

import psutil
from harness import Commands, launch, until

from troubles.facts import Span

NEW_NAMESPACES = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
_DISK_SIZE = "32m"
_INIT = ("bash", "-c", "echo ready; sleep infinity & wait")
"""A first process that collects orphans."""


class Answer(NamedTuple):
    """What ql3 said, and when."""

    asked: Span
    exit_code: int
    body: dict


class Machine(Commands):
    """Runs the daemon and the commands of one deployment inside the current boot."""

    def __init__(self, folder, program, settings):
        super().__init__(folder, program)
        self.disk = self.folder / "disk"
        self.root = self.disk / "root"
        self.environment |= {"QL3_ROOT": str(self.root), "TZ": "UTC", **settings}
        self.disk.mkdir(parents=True)
        options = f"size={_DISK_SIZE},mode=700"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", self.disk], check=True)
        self.ql3("init")
        self._token = self.ql3("token", "add", "soak", "--role", "viewer")["token"]
        self._direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def boot(self):
        """Start the machine, without a daemon."""
        self._unshare = launch([*NEW_NAMESPACES, *_INIT], self.folder / "boot.log")
        (self._init,) = self._unshare.children()

    def cut_power(self):
        """End every process of this boot at once."""
        self._init.kill()
        self._unshare.wait()
        self._nsenter.wait()

    def start_daemon(self):
        """Start the daemon, and wait until it is ready."""
        self._nsenter = launch(self._inside(self.program, "serve"), self.log, self.environment)
        (self._daemon,) = self._nsenter.children()
        sockets = until(self._daemon.net_connections)
        self._port = sockets[0].laddr.port

    def stop_daemon(self, signal_number):
        """Signal the daemon, and wait for its end."""
        self._daemon.send_signal(signal_number)
        self.thaw_daemon()
        self._nsenter.wait(timeout=60)

    def freeze_daemon(self):
        """Stop the daemon with SIGSTOP."""
        self._daemon.suspend()

    def thaw_daemon(self):
        """Let the daemon go on, and nsenter too, which stops whenever its child does."""
        for process in (self._daemon, self._nsenter):
            with suppress(psutil.NoSuchProcess):
                process.resume()

    def run(self, *command):
        """Run a program on the machine."""
        subprocess.run(self._inside(*command), env=self.environment, check=True)

    def ask(self, *arguments):
        """Run a ql3 command on the machine, and return its answer even if it is a refusal."""
        command = self._inside(self.program, "--json", *arguments)
        start = time.time()
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        asked = Span(start, time.time())
        try:
            body = json.loads(done.stdout or done.stderr)
        except ValueError:
            body = {"code": "NO_JSON", "message": done.stdout + done.stderr}
        return Answer(asked=asked, exit_code=done.returncode, body=body)

    def ask_why_by_http(self, task, due):
        """Ask about one due time through the API, which costs far less than a command."""
        request = urllib.request.Request(
            f"http://127.0.0.1:{self._port}/api/v1/why?taskId={task}&atMs={due * 1000}",
            headers={"Authorization": f"Bearer {self._token}"},
        )
        start = time.time()
        with self._direct.open(request, timeout=60) as response:
            body = json.load(response)
        return Answer(asked=Span(start, time.time()), exit_code=0, body=body)

    def _inside(self, *command):
        return ["nsenter", "--target", str(self._init.pid), "--pid", "--mount", *command]
