"""Reads from a receipt whether its Attempt never started, is alive, has ended or is lost."""

import os
import signal
from contextlib import suppress

from ql3.deployment.folder import Deployment
from ql3.model.runs.run import Outcome
from ql3.runner import logs, receipts


def outcome(deployment: Deployment, run_id: int, number: int, patience_ms: int) -> Outcome | None:
    """None while a supervisor supervises the Attempt, or has `patience_ms` from the claim left to take it.

    Any other answer is final: no supervisor can start it afterwards.
    """
    file = receipts.open_existing(receipts.path_of(deployment.receipts, run_id, number))
    try:
        if file is not None and not receipts.try_lock(file):
            return None
        receipt = {} if file is None else receipts.read(file)
        if "ended" in receipt:
            return Outcome(**receipt["ended"])
        same_boot = receipt.get("claimed", [None])[0] == receipts.kernel_boot()
        if file is not None and same_boot and "starting" not in receipt:
            if "withdrawn" not in receipt:
                if receipts.uptime_ms() - receipt["claimed"][1] < patience_ms:
                    return None
                receipts.append(file, "withdrawn")
            return Outcome("withdrawn")
        if same_boot and "started" in receipt:
            _kill_leftovers(*receipt["started"])
        cause = "the process that supervised it died" if same_boot else "the machine restarted"
        return Outcome(
            "lost", error=cause, log_bytes=logs.size(logs.path_of(deployment.logs, run_id, number))
        )
    finally:
        if file is not None:
            os.close(file)


def _kill_leftovers(pid: int, ticks: int) -> None:
    """A job without its supervisor has no log and no timeout, and would overlap the Task's next Run."""
    if receipts.start_ticks(pid) == ticks:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def forget(deployment: Deployment, attempt: tuple[int, int]) -> None:
    """Remove what this machine holds of an Attempt that the database has recorded."""
    if deployment.clustered:
        logs.remove(logs.path_of(deployment.logs, *attempt))
    receipts.remove(receipts.path_of(deployment.receipts, *attempt))
