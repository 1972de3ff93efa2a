"""One job, from taking its receipt to writing its end there."""

import errno
import fcntl
import os
import signal
import subprocess
import time
from contextlib import suppress
from resource import struct_rusage
from typing import Any

from ql3.runner import logs, receipts
from ql3.runner.masking import Masker
from ql3.runner.supervisor.agent_port import AgentPort
from ql3.runner.supervisor.side_files import SideFiles

_PATIENCE_AFTER_KILL = 5.0
_LONGEST_WAIT = 0.05
_POLLED = 0.0005


def _wait_until(instant: float) -> None:
    """A sleep may overrun, so the end is polled. A clock that is set back meanwhile holds nothing up."""
    if (left := instant - time.time()) > 0:
        until = time.monotonic() + min(left, _LONGEST_WAIT)
        time.sleep(max(0, min(left, _LONGEST_WAIT) - _POLLED))
        while time.monotonic() < until:
            pass


class Job:
    def __init__(self, order: dict[str, Any], receipt: int) -> None:
        self._order, self._receipt = order, receipt
        self._log = logs.Writer(order["log"], order["log_limit"])
        self._secrets = [secret.encode() for secret in order["masks"]]
        self._masker = Masker(self._secrets)
        self._process: subprocess.Popen[bytes] | None = None
        self._side: SideFiles | None = None
        self._claimed_ms = self._seen = 0
        self._stopped_as: str | None = None
        self._killed = False
        self._outcome: dict[str, Any] = {}
        self.attempt = order["attempt"]
        self.pid = 0
        self.output: int | None = None
        self.port: AgentPort | None = None
        self.deadline: float | None = None

    def start(self) -> bool:
        """False if the Attempt is not ours to start: it was withdrawn, or its start cannot be recorded."""
        fcntl.flock(self._receipt, fcntl.LOCK_EX)
        receipt = receipts.read(self._receipt)
        if receipt.keys() - {"stop"} != {"claimed"}:
            return False
        self._claimed_ms = receipt["claimed"][1]
        try:
            receipts.append(self._receipt, "starting")
        except OSError:
            return False
        if due_ms := self._order.get(
            "not_before_ms"
        ):  # Its claim is dated then, and was made a moment earlier.
            self._claimed_ms = receipts.uptime_ms() + round(
                min(_LONGEST_WAIT, due_ms / 1000 - time.time()) * 1000
            )
        self._outcome["start_offset_ms"] = max(0, receipts.uptime_ms() - self._claimed_ms)
        if "stop" in receipt:
            self._outcome["state"] = "cancelled"
            return True
        try:
            self._spawn()
        except OSError as error:
            exit_code = 127 if error.errno == errno.ENOENT else 126
            self._outcome |= {
                "state": "failed",
                "exit_code": exit_code,
                "error": self._explain(error),
            }
            return True
        if timeout_ms := self._order["timeout_ms"]:
            self.deadline = time.monotonic() + timeout_ms / 1000
        with suppress(OSError):
            receipts.append(self._receipt, "started", [self.pid, receipts.start_ticks(self.pid)])
        return True

    def _spawn(self) -> None:
        order = self._order
        uid, gid, groups = order["account"] or (None, None, None)
        environment = {
            name.encode(): value.encode() for name, value in order["environment"].items()
        }
        if order["agent"]:
            self._side, self.port = SideFiles(environment), AgentPort(order["agent"])
        reader, writer = os.pipe()
        _wait_until(order.get("not_before_ms", 0) / 1000)
        try:
            self._process = subprocess.Popen(
                [word.encode() for word in order["argv"]],
                env=environment,
                pass_fds=self._side.descriptors if self._side else (),
                cwd=order["folder"].encode(),
                stdout=writer,
                stderr=writer,
                start_new_session=True,
                user=uid,
                group=gid,
                extra_groups=groups,
            )
        except OSError:
            os.close(reader)
            raise
        finally:
            os.close(writer)
        os.set_blocking(reader, False)
        self.pid, self.output = self._process.pid, reader

    def _explain(self, error: OSError) -> str:
        if error.errno == errno.E2BIG:
            size, name = max(
                (len(value.encode()), name) for name, value in self._order["environment"].items()
            )
            return f"{name} takes {size:,} bytes, more than Linux passes to a job; keep it in a file instead"
        path = os.fsdecode(error.filename or "")
        what = (
            f"the working directory {path}" if path == self._order["folder"] else path or "the job"
        )
        return f"{what}: {error.strerror}"[:1000]

    def drain(self) -> bool:
        """Move a pipe's worth of output to the log. False once nobody can write more."""
        assert self.output is not None
        try:
            data = os.read(self.output, 65_536)
        except BlockingIOError:
            return True
        self._log.write(self._masker.feed(data, last=not data))
        return bool(data)

    def close_output(self) -> None:
        assert self.output is not None
        os.close(self.output)
        self._log.close()
        self.output = None

    def exited(self, status: int, usage: struct_rusage) -> None:
        assert self._process
        code = self._process.returncode = os.waitstatus_to_exitcode(status)
        self._outcome |= {
            "state": self._stopped_as or ("failed" if code else "succeeded"),
            "exit_code": code if code >= 0 else 128 - code,
            "cpu_ms": round((usage.ru_utime + usage.ru_stime) * 1000),
            "peak_memory_bytes": usage.ru_maxrss * 1024,
        }
        if not self._stopped_as:
            self.deadline = None

    def look_for_stop(self) -> None:
        size = os.fstat(self._receipt).st_size
        if size != self._seen and not self._stopped_as and "state" not in self._outcome:
            self._seen = size
            if "stop" in receipts.read(self._receipt):
                self._terminate("cancelled")

    def pass_deadline(self) -> None:
        """The timeout, then the end of the grace, then the end of our patience."""
        if not self._stopped_as:
            self._terminate("timed_out")
        elif not self._killed:
            self._signal(signal.SIGKILL)
            self._killed, self.deadline = True, time.monotonic() + _PATIENCE_AFTER_KILL
        else:
            self.deadline = None

    def _terminate(self, state: str) -> None:
        self._stopped_as, self.deadline = (
            state,
            time.monotonic() + self._order["kill_grace_ms"] / 1000,
        )
        self._signal(signal.SIGTERM)

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    @property
    def over(self) -> bool:
        """Its command has exited; and if it was stopped, so has the rest of its process group."""
        return "state" in self._outcome and not (
            self._stopped_as and self.deadline and self._signal(0)
        )

    def record_end(self) -> bool:
        """False while a full disk refuses it. The lock stays with us until then."""
        self._outcome.setdefault("end_offset_ms", max(0, receipts.uptime_ms() - self._claimed_ms))
        self.deadline = None
        if self._side:
            self._outcome["origin"] = self._side.origin()
            self._outcome["messages"], self._side = self._side.close(self._secrets), None
        try:
            receipts.append(self._receipt, "ended", {**self._outcome, "log_bytes": self._log.size})
        except OSError:
            return False
        os.close(self._receipt)
        return True
