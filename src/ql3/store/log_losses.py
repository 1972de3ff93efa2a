"""Says why an Attempt's log holds less than its job printed, from what was recorded."""

from typing import Literal

import msgspec

from ql3.deployment.folder import Deployment
from ql3.model.fields import Record
from ql3.model.messages import Message
from ql3.model.runs.retention import LogRemoval
from ql3.model.runs.run import AttemptState
from ql3.store import logs
from ql3.store.database import Database, columns
from ql3.store.logs import AttemptKey

LossReason = Literal[LogRemoval, "removed", "missing", "unwritten", "unshipped", "lost"]


class LogLoss(Record, kw_only=True):
    """Why all or part of a job's output cannot be read. The cut to `log_limit` is not one."""

    attempt: int
    reason: LossReason
    sentence: str


class _RecordedLog(msgspec.Struct):
    node: str
    state: AttemptState
    late_state: AttemptState | None
    log_bytes: int
    log_dropped_bytes: int
    log_expired: bool
    log_removal: LogRemoval | None


_REMOVALS: dict[LossReason, Message] = {
    "keep_logs": Message("This log is no longer kept: it was older than keep_logs."),
    "log_total": Message("This log is no longer kept: all logs together took more than log_total."),
    "disk_space": Message("This log is no longer kept: it was deleted to make room on the disk."),
    "backup": Message("This Run was restored from a backup, and backups hold no logs."),
}


def find(db: Database, deployment: Deployment, attempt: AttemptKey) -> LogLoss | None:
    """Return what an Attempt's log has lost, or None if no loss is known."""
    run_id, number = attempt
    log = db.record(
        _RecordedLog,
        f"SELECT {columns(_RecordedLog)} FROM attempts WHERE run_id = $run_id AND number = $number",
        run_id=run_id,
        number=number,
    )
    if log is None:
        return LogLoss(attempt=number, reason="removed", sentence=_no_longer_kept())
    if log.state == "running":
        return None
    if found := _explain(log, logs.size(db, deployment, attempt), clustered=deployment.clustered):
        reason, sentence = found
        return LogLoss(attempt=number, reason=reason, sentence=sentence)
    return None


def _no_longer_kept() -> Message:
    return Message("This log is no longer kept.")


def _explain(log: _RecordedLog, size: int, *, clustered: bool) -> tuple[LossReason, Message] | None:
    """Compare the size of an ended Attempt's log with its record."""
    if log.log_expired:
        reason: LossReason = log.log_removal or "removed"
        return reason, _REMOVALS.get(reason) or _no_longer_kept()
    if log.log_bytes and not size:
        return "missing", Message(
            "This log is missing. The job printed something, and ql3 has no record of deleting it."
        )
    # A cluster cuts the logs that it adopts to its own limit, so there a smaller one is no loss.
    if size < log.log_bytes and not clustered:
        return "missing", Message(
            "Part of this log is missing, and ql3 has no record of deleting it."
        )
    if log.log_dropped_bytes:
        return "unwritten", Message(
            "{count:,} bytes of the job's output could not be written to its log.",
            count=log.log_dropped_bytes,
        )
    if log.state == "lost" and clustered and log.late_state is None:
        return "unshipped", Message(
            "The Attempt was lost, so any output that {node} had not yet sent is missing.",
            node=log.node,
        )
    if log.state == "lost" and not size:
        return "lost", Message("The Attempt was lost, so it is not known whether its job printed.")
    return None
