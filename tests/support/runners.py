"""A local runner on its own, with real supervisors and no database."""

import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.runner import children, logs, receipts
from ql3.runner.job_spec import JobSpec
from ql3.runner.local.runner import LocalRunner
from ql3.runner.process_settings import ProcessSettings
from support.jobs import alive
from support.site import until

SUPERVISOR = "import runpy; runpy.run_module('ql3.runner.supervisor')"


def prepare_supervisors(monkeypatch, code):
    """Have each supervisor run some Python first."""
    arguments = [sys.executable, "-c", f"{code}\n{SUPERVISOR}"]
    monkeypatch.setattr(children, "arguments", lambda module: arguments)


class Rig:
    """Gives shell lines to a runner, and collects what became of them."""

    def __init__(self, folder):
        self.folder = folder
        self.deployment = Deployment(Settings.load({"root": str(folder / "root")}, {}))
        self.deployment.make_folders()
        self.runner = LocalRunner(self.deployment)
        self.supervisors = []
        self._last_run_id = 0

    def reserve(self):
        """Reserve a new Attempt, and return its key."""
        self._last_run_id += 1
        attempt = (self._last_run_id, 1)
        self.runner.reserve(attempt)
        return attempt

    def start(self, line, *, fenced=False, qinglong=False, secrets=(), timeout_ms=None):
        """Start a job, and return its Attempt's key."""
        spec = JobSpec(
            attempt=self.reserve(),
            project_id="default",
            argv=["/bin/sh", "-c", line],
            environment={},
            secrets=list(secrets),
            account=None,
            folder=str(self.folder),
            process=ProcessSettings(timeout_ms=timeout_ms),
            qinglong=qinglong,
            fenced=fenced,
        )
        self.runner.start([spec])
        return spec.attempt

    def event(self, attempt):
        """Wait for an Attempt to be over, and return its event."""
        (event,) = until(lambda: self.runner.collect([attempt]))
        return event

    def restart(self):
        """Replace the runner, as a restart of the daemon does."""
        self.runner.close()
        self.runner = LocalRunner(self.deployment)

    def receipt(self, attempt):
        """Return the path of an Attempt's receipt."""
        return Path(receipts.path_of(self.deployment.receipts, *attempt))

    def log(self, attempt):
        """Return the start of an Attempt's log."""
        piece, _ = logs.read(logs.path_of(self.deployment.logs, *attempt), 0, 65_536)
        return piece.data.decode()

    def close(self):
        """Let the supervisor go, and wait until all of them have left."""
        self.runner.close()
        until(lambda: not any(map(alive, self.supervisors)))


@pytest.fixture(name="rig")
def rig_fixture(tmp_path, monkeypatch):
    """Yield a Rig, and see its supervisors out afterwards."""
    spawn = children.spawn

    def spawn_and_note(*arguments):
        rig.supervisors.append(spawn(*arguments))
        return rig.supervisors[-1]

    monkeypatch.setattr(children, "spawn", spawn_and_note)
    with closing(Rig(tmp_path)) as rig:
        yield rig
    for pid in rig.supervisors:
        os.waitpid(pid, 0)
