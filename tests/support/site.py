"""A deployment that is reached only through the installed commands."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(sys.executable).parent


def until(condition, seconds=30):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result


class Site:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.root = self.folder / "root"
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("QL3_")
        }
        self.environment = inherited | {
            "QL3_ROOT": str(self.root),
            "TZ": "UTC",
            "QL3_LISTEN": "127.0.0.1:0",
        }
        self._daemons = []

    def ql3(self, *arguments, stdin="", code=0, program="ql3"):
        """Run a command to its end. `code` is the exit code that it must have; None takes any."""
        done = subprocess.run(
            [BIN / program, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env=self.environment,
            cwd=self.folder,
            timeout=120,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
        return done

    def json(self, *arguments, **options):
        return json.loads(self.ql3("--json", *arguments, **options).stdout)

    def serve(self, *arguments, wrapper=()):
        """Start a daemon, and return its process once it is ready. It writes to `process.log`."""
        log = self.folder / f"daemon-{len(self._daemons)}.log"
        with log.open("wb") as output:
            command = [*wrapper, BIN / "ql3", "serve", *map(str, arguments)]
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self.environment,
                cwd=self.folder,
            )
        process.log = log
        self._daemons.append(process)
        until(lambda: "ready" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process

    def finished(self, run_id):
        """Wait for a Run's end, and return it as `run show` does."""
        return until(
            lambda: (run := self.json("run", "show", run_id))["finishedAtMs"] is not None and run
        )

    def close(self):
        for process in self._daemons:
            process.send_signal(signal.SIGKILL)
            process.wait()
            assert "Traceback" not in process.log.read_text(), process.log.read_text()
