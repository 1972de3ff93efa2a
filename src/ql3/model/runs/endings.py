"""What becomes of a Run when one of its Attempts ends."""

from typing import NamedTuple

from ql3.model.runs.run import FAILURES, Attempt, Outcome, Run, RunState
from ql3.model.tasks.commands import Command
from ql3.model.units import SECOND

DEFAULT_NOTIFY = "problems"
"""What the channels hear of a Run whose Task revision does not say, or cannot be read."""


class Times(NamedTuple):
    """When an Attempt's job started and ended, by the database's clock."""

    started_at_ms: int
    finished_at_ms: int


def times_of(run: Run, outcome: Outcome, now_ms: int) -> Times:
    """Return the times of a running Run's Attempt, from its claim and the outcome's offsets."""
    claimed_at_ms = run.started_at_ms or now_ms
    started_at_ms = claimed_at_ms + (outcome.start_offset_ms or 0)
    if outcome.end_offset_ms is None:
        return Times(started_at_ms, max(started_at_ms, now_ms))
    return Times(started_at_ms, claimed_at_ms + outcome.end_offset_ms)


def is_idle(outcome: Outcome, command: Command | None) -> bool:
    """Return whether a job ended by itself, with the code that means it had nothing to do."""
    if command is None or not command.idle_exit:
        return False
    return (
        outcome.state == "failed" and not outcome.error and outcome.exit_code == command.idle_exit
    )


def advance(run: Run, outcome: Outcome, *, command: Command | None, now_ms: int) -> None:
    """Move a running Run on: to its end, to a retry, or back into the queue.

    `command` is None if the Run's Task revision cannot be read, and then there is no retry.
    """
    times = times_of(run, outcome, now_ms)
    retries = command.retries if command else 0
    run.state = _next_state(run, outcome, retries=retries)
    run.exit_code = outcome.exit_code
    run.error = outcome.error
    run.started_at_ms = None if outcome.state == "withdrawn" else times.started_at_ms
    if outcome.state in FAILURES:
        run.failures += 1

    if run.state == "retry_wait" and command:
        run.not_before_ms = now_ms + command.backoff_ms(run.failures)
    elif run.state != "queued":
        run.finished_at_ms = times.finished_at_ms
        run.concluded_at_ms = now_ms
    elif run.attempt > 1:
        # A machine that cannot start anything must not pile up Attempts at full speed.
        run.not_before_ms = now_ms + run.attempt * SECOND


def end_as(run: Run, attempt: Attempt) -> None:
    """End a Run with the result and the times of one of its Attempts, which has failed."""
    assert attempt.state != "withdrawn"
    run.state = attempt.state
    run.started_at_ms = attempt.started_at_ms
    run.finished_at_ms = attempt.finished_at_ms
    run.exit_code = attempt.exit_code
    run.error = attempt.error


def _next_state(run: Run, outcome: Outcome, *, retries: int) -> RunState:
    may_go_on = run.stop_reason is None
    if outcome.state == "withdrawn":
        return "queued" if may_go_on else "cancelled"
    if outcome.state in FAILURES and may_go_on and run.failures < retries:
        return "retry_wait"
    return outcome.state
