"""Reads from a receipt whether its Attempt never started, is alive, has ended or is lost."""

import errno
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from ql3.deployment.folder import Deployment
from ql3.runner import holds, logs, receipts
from ql3.runner.interface import JobEnded, JobEvent, JobLost, JobWithdrawn
from ql3.runner.receipts import Receipt
from ql3.runner.reports import AttemptKey, Ending, Problem

if TYPE_CHECKING:
    from ql3.runner.local.leftovers import Leftovers

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
"""Errors that pass, and say nothing about a receipt."""


class Sweeper:
    """Kills what is left of lost jobs. They are rare, so the means are loaded with the first."""

    def __init__(self) -> None:
        self._leftovers: Leftovers | None = None

    def begin_turn(self) -> None:
        """Have the next job look at the machine's processes afresh."""
        if self._leftovers:
            self._leftovers.census.begin_turn()

    def sweep(self, path: str, receipt: Receipt) -> bool:
        """Go on killing a job that no supervisor watches, and tell whether it is gone."""
        if receipt.claim is None:
            receipt = receipt._replace(leader=None)  # That may be a pid of another boot.
        elif receipt.claim.boot != receipts.kernel_boot():
            return True
        if receipt.mark is None and receipt.leader is None:
            return True
        if self._leftovers is None:
            from ql3.runner.local import leftovers

            self._leftovers = leftovers.Leftovers()
        return self._leftovers.kill(path, receipt)


def final_event(
    deployment: Deployment, attempt: AttemptKey, start_timeout_ms: int, sweeper: Sweeper
) -> JobEvent | None:
    """Return what became of an Attempt. No supervisor can start it afterwards.

    Return None while a supervisor holds it, or may still take it: that is, for `start_timeout_ms`
    after the claim. Return None too while a lost job still has a process.
    """
    if holds.is_held(deployment.spool, attempt):
        return None
    path = receipts.path_of(deployment.receipts, *attempt)
    try:
        file = receipts.open_to_read(path)
    except OSError as error:
        if error.errno in _SHORTAGES:
            raise
        problem = Problem("receipt_unreadable", {"path": path, "cause": str(error.strerror)})
        return _lost(deployment, attempt, problem)
    try:
        if not receipts.try_lock(file):
            return None
        return _read_event(deployment, attempt, file, start_timeout_ms, sweeper)
    finally:
        os.close(file)


def _read_event(
    deployment: Deployment, attempt: AttemptKey, file: int, start_timeout_ms: int, sweeper: Sweeper
) -> JobEvent | None:
    """Interpret a receipt whose lock we hold."""
    path = receipts.path_of(deployment.receipts, *attempt)
    receipt = receipts.read(file)
    is_lost = receipt.ending is None or _was_abandoned(receipt.ending)
    if is_lost and not sweeper.sweep(path, receipt):
        return None
    if receipt.ending:
        return JobEnded(attempt=attempt, ending=receipt.ending)
    damage = Problem("receipt_damaged", {"path": path})
    if receipt.claim is None:
        return _lost(deployment, attempt, damage)
    if receipt.claim.boot != receipts.kernel_boot():
        # Even without `starting` the job may have run, since that line is not synced.
        return _lost(deployment, attempt, Problem("machine_restarted", {}))
    if receipt.garbled:
        return _lost(deployment, attempt, damage)
    if receipt.leader or "starting" in receipt.words:
        return _lost(deployment, attempt, Problem("supervisor_died", {}))
    if "withdrawn" not in receipt.words:
        if receipts.uptime_ms() - receipt.claim.uptime_ms < start_timeout_ms:
            return None
        with suppress(PermissionError):  # No supervisor can take a receipt that it cannot write.
            receipts.add(path, "withdrawn")
    return JobWithdrawn(attempt=attempt)


def _lost(deployment: Deployment, attempt: AttemptKey, problem: Problem) -> JobLost:
    log_bytes = logs.size(logs.path_of(deployment.logs, *attempt))
    return JobLost(attempt=attempt, problem=problem, log_bytes=log_bytes)


def _was_abandoned(ending: Ending) -> bool:
    """Tell whether a supervisor gave the job up, and so did not see its processes end."""
    return isinstance(ending.error, Problem) and ending.error.code == "supervision_failed"
