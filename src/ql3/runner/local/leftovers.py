"""Kills jobs without a supervisor: they have no log or timeout, and would overlap the next Run."""

import time
from contextlib import suppress

from ql3.runner import receipts
from ql3.runner.census import Census
from ql3.runner.job_processes import JobProcesses
from ql3.runner.receipts import Receipt
from ql3.runner.termination import Termination


class Leftovers:
    """The jobs that are being killed, each under the path of its receipt."""

    def __init__(self) -> None:
        self.census = Census()
        self._terminations: dict[str, Termination] = {}

    def kill(self, path: str, receipt: Receipt) -> bool:
        """Go on killing a job without waiting for it, and tell whether it is gone."""
        if path not in self._terminations:
            job = JobProcesses(receipt.mark, receipt.leader, watched=False)
            self._terminations[path] = Termination(job, grace_ms=0)
        termination = self._terminations[path]
        termination.advance(time.monotonic(), self.census)
        if termination.is_over:
            del self._terminations[path]
        elif termination.obstacle and termination.obstacle != receipt.obstacle:
            with suppress(OSError):
                receipts.add(path, "obstacle", termination.obstacle)
        return termination.is_over
