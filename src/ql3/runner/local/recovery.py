"""Reads from a receipt whether its Attempt never started, is alive, has ended or is lost."""

import errno
import os
import signal
from contextlib import suppress

from ql3.deployment.folder import Deployment
from ql3.runner import holds, logs, processes, receipts
from ql3.runner.interface import JobEnded, JobEvent, JobLost, JobWithdrawn
from ql3.runner.receipts import Leader
from ql3.runner.reports import AttemptKey, Problem

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
"""Errors that pass, and say nothing about a receipt."""


def final_event(
    deployment: Deployment, attempt: AttemptKey, start_timeout_ms: int
) -> JobEvent | None:
    """Return what became of an Attempt. No supervisor can start it afterwards.

    Return None while a supervisor holds it, or may still take it: that is, for `start_timeout_ms`
    after the claim.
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
        return _read_event(deployment, attempt, file, start_timeout_ms)
    finally:
        os.close(file)


def _read_event(
    deployment: Deployment, attempt: AttemptKey, file: int, start_timeout_ms: int
) -> JobEvent | None:
    """Interpret a receipt whose lock we hold."""
    path = receipts.path_of(deployment.receipts, *attempt)
    receipt = receipts.read(file)
    if receipt.ending:
        return JobEnded(attempt=attempt, ending=receipt.ending)
    damage = Problem("receipt_damaged", {"path": path})
    if receipt.claim is None:
        return _lost(deployment, attempt, damage)
    if receipt.claim.boot != receipts.kernel_boot():
        return _lost(deployment, attempt, Problem("machine_restarted", {}))
    if receipt.leader:
        _kill_leftovers(receipt.leader)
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


def _kill_leftovers(leader: Leader) -> None:
    """Kill a job without a supervisor: it has no log or timeout, and would overlap the next Run."""
    process = processes.find(leader.pid)
    if process and process.start_ticks == leader.start_ticks:
        processes.signal_group(leader.pid, signal.SIGKILL)
