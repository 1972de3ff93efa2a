"""What the benchmarks share: a throw-away deployment behind the real commands, and readings of real processes."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

QL3 = Path(sys.executable).with_name("ql3")
JOB_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "TZ": "UTC",
}
JOB_ENVIRONMENT["LANG"] = os.environ.get("LANG") or "C.UTF-8"
"""What ql3 gives a job. A peer's jobs get the same, since a locale and a search path change what `date` costs."""


def until(condition, seconds=120, every=0.05):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} is still false after {seconds} s")
        time.sleep(every)
    return result


def launch(command, log, environment=JOB_ENVIRONMENT):
    """Start a scheduler, and return its process once it has printed "ready"."""
    with log.open("ab") as output:
        process = psutil.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )
        start = output.tell()

    def ready():
        if process.poll() is not None:
            raise RuntimeError(f"{command} ended: {log.read_text()[-2000:]}")
        return b"ready" in log.read_bytes()[start:]

    until(ready, every=0.003)
    return process


def at_rest(process):
    until(lambda: process.cpu_percent(0.3) < 5, every=0)


def anonymous_mib(processes):
    """Resident memory that no file backs, which the kernel cannot simply drop."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total / 2**20


class Deployment:
    def __init__(self, folder, *settings):
        self.folder = Path(folder)
        self.log = self.folder / "daemon.log"
        self._root = self.folder / "root"
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("QL3_")
        }
        self.environment = inherited | {"QL3_ROOT": str(self._root), "QL3_LISTEN": "127.0.0.1:0"}
        self.ql3("init", *settings)

    def ql3(self, *arguments):
        done = subprocess.run(
            [QL3, "--json", *arguments], env=self.environment, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"ql3 {arguments[0]} failed: {done.stdout}{done.stderr}")
        return json.loads(done.stdout)

    def apply(self, tasks):
        manifest = self.folder / "tasks.json"
        manifest.write_text(json.dumps({"timezone": "UTC", "tasks": tasks}))
        self.ql3("apply", manifest)

    def serve(self, *arguments):
        return launch([QL3, "serve", *arguments], self.log, self.environment)

    def connect(self):
        return sqlite3.connect(self._root / "ql3.sqlite", timeout=30)

    def query(self, sql, *parameters):
        # No connection stays open: it would spare a killed daemon's successor the recovery of the WAL.
        with closing(self.connect()) as connection:
            return connection.execute(sql, parameters).fetchall()

    def value(self, sql, *parameters):
        return self.query(sql, *parameters)[0][0]
