"""The Finding that says how a Run ended."""

from ql3.model.findings import Finding
from ql3.model.runs.exit_codes import signal_name
from ql3.model.runs.run import Run, StopReason

_CODE_OF_STOP_REASON: dict[StopReason, str] = {
    "user": "cancelled",
    "replaced": "replaced",
    "superseded": "outdated",
    "restored": "discarded",
    "idle": "idle",
}
_EXIT_CODES_WITHOUT_A_JOB = (None, 126, 127)


def of_finished(run: Run) -> Finding:
    """Say how a Run ended."""
    took_ms = 0
    if run.started_at_ms and run.finished_at_ms:
        took_ms = max(0, run.finished_at_ms - run.started_at_ms)
    return Finding.of(
        _code_of(run),
        run.triggered_for_ms,
        task=run.task_id,
        run=run.run_id,
        other=run.taken_over_by,
        code=run.exit_code,
        signal=signal_name(run.exit_code),
        error=run.error,
        took=took_ms,
    )


def _code_of(run: Run) -> str:
    if run.taken_over_by:
        return "taken_over" if run.state == "cancelled" else "retry_taken_over"
    if run.state == "cancelled":
        return _CODE_OF_STOP_REASON[run.stop_reason or "superseded"]
    # A failed Attempt has an error only if its job never started, or was killed at a limit.
    if run.state == "failed" and run.error:
        return "unstartable" if run.exit_code in _EXIT_CODES_WITHOUT_A_JOB else "over_limit"
    if run.state == "failed" and signal_name(run.exit_code):
        return "signal_exit"
    return run.state
