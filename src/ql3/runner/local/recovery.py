"""Reads from a receipt whether its Attempt never started, is alive, has ended or is lost."""

import os
import signal

from ql3.deployment.folder import Deployment
from ql3.runner import logs, processes, receipts
from ql3.runner.interface import JobEnded, JobEvent, JobLost, JobWithdrawn
from ql3.runner.receipts import Leader
from ql3.runner.reports import AttemptKey, Problem, ProblemCode


def final_event(
    deployment: Deployment, attempt: AttemptKey, start_timeout_ms: int
) -> JobEvent | None:
    """Return what became of an Attempt. No supervisor can start it afterwards.

    Return None while a supervisor holds it, or may still take it: that is, for `start_timeout_ms`
    after the claim.
    """
    file = receipts.open_existing(receipts.path_of(deployment.receipts, *attempt))
    if file is None:
        return _lost(deployment, attempt, "machine_restarted")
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
    receipt = receipts.read(file)
    if receipt.ending:
        return JobEnded(attempt=attempt, ending=receipt.ending)
    if receipt.claim is None or receipt.claim.boot != receipts.kernel_boot():
        return _lost(deployment, attempt, "machine_restarted")
    if "starting" in receipt.words:
        if receipt.leader:
            _kill_leftovers(receipt.leader)
        return _lost(deployment, attempt, "supervisor_died")
    if "withdrawn" not in receipt.words:
        if receipts.uptime_ms() - receipt.claim.uptime_ms < start_timeout_ms:
            return None
        receipts.append(file, "withdrawn")
    return JobWithdrawn(attempt=attempt)


def _lost(deployment: Deployment, attempt: AttemptKey, code: ProblemCode) -> JobLost:
    log_bytes = logs.size(logs.path_of(deployment.logs, *attempt))
    return JobLost(attempt=attempt, problem=Problem(code, {}), log_bytes=log_bytes)


def _kill_leftovers(leader: Leader) -> None:
    """Kill a job without a supervisor: it has no log or timeout, and would overlap the next Run."""
    process = processes.find(leader.pid)
    if process and process.start_ticks == leader.start_ticks:
        processes.signal_group(leader.pid, signal.SIGKILL)
