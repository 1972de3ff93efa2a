"""Temporal as a contender. contenders.py lists its methods."""

import json
import shutil
import subprocess

import psutil
from contenders import NotInstalled, past_minutes, peer_command
from harness import JOB_ENVIRONMENT, launch, until, wait_for_rest
from postgres_server import free_address

PROGRAM = shutil.which("temporal")
"""Its command, which holds the server. pip does not install it."""

_NAME = "bench"
"""Of the task queue, the schedule and the workflow."""

_SERVER_SETTINGS = (
    # It would otherwise start 30 workflows a second at most, and let a timer slip by a second.
    "worker.schedulerNamespaceStartWorkflowRPS=10000",
    'history.timerProcessorMaxTimeShift="5ms"',
    # It would otherwise report to its makers.
    "frontend.enableServerVersionCheck=false",
)


def _workflow(lines):
    """Return the options that describe a workflow which runs these shell lines."""
    names = ["--type=Job", f"--task-queue={_NAME}", f"--workflow-id={_NAME}"]
    return [*names, f"--input={json.dumps(lines)}"]


class Temporal:
    """Commits a workflow's history, with an activity for each job.

    This is its development server on a SQLite file, and one Python worker.
    """

    name = "Temporal"

    def __init__(self, folder):
        if PROGRAM is None:
            raise NotInstalled("`temporal` is not on the PATH")
        self._folder = folder
        self._address = free_address()
        self._environment = JOB_ENVIRONMENT | {"HOME": str(folder)}
        self._schedule = None

    def load(self, count, cron, line):
        """Take only one schedule, since it cannot keep up with a burst."""
        assert count == 1
        any_year = "*"
        self._schedule = [
            f"--cron={cron} {any_year}",
            "--overlap-policy=AllowAll",
            *_workflow([line]),
        ]

    def load_backfill(self, count, line):
        self._schedule = ["--cron=* * * * *", "--paused", *_workflow([line])]
        first, last = past_minutes(count)
        self._setting_off = [
            "schedule",
            "backfill",
            f"--schedule-id={_NAME}",
            "--overlap-policy=BufferAll",
            f"--start-time={first}",
            f"--end-time={last}",
        ]

    def load_chain(self, count, line):
        self._setting_off = ["workflow", "start", *_workflow([line] * count)]

    def start(self, admit_only):
        server = self._start_server()
        yield server
        until(self._is_serving, seconds=30, every=0.3)
        worker = peer_command("temporal_peer.py", self._address, _NAME)
        yield launch(worker, self._folder / "worker.log")
        wait_for_rest(server)
        if self._schedule:
            self._order("schedule", "create", f"--schedule-id={_NAME}", *self._schedule)

    def set_off(self):
        self._order(*self._setting_off)

    def _start_server(self):
        ip, port = self._address.split(":")
        command = [PROGRAM, "server", "start-dev", "--headless", f"--ip={ip}", f"--port={port}"]
        command.append(f"--db-filename={self._folder / 'temporal.sqlite'}")
        command += [f"--dynamic-config-value={setting}" for setting in _SERVER_SETTINGS]
        with (self._folder / "server.log").open("wb") as log:
            return psutil.Popen(command, stdout=log, stderr=log, env=self._environment)

    def _is_serving(self):
        return self._call("operator", "cluster", "health").returncode == 0

    def _order(self, *arguments):
        done = self._call(*arguments)
        if done.returncode:
            raise RuntimeError(f"temporal {arguments[0]} failed: {done.stderr}")

    def _call(self, *arguments):
        command = [PROGRAM, *arguments, f"--address={self._address}"]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True)
