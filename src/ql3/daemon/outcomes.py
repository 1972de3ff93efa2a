"""Turns the runner's events into Outcomes, and its problem codes into sentences."""

from typing import assert_never

from ql3.model.messages import Message
from ql3.model.runs.run import Outcome
from ql3.runner.interface import JobEvent, JobLost, JobWithdrawn
from ql3.runner.reports import Problem


def outcome_of(event: JobEvent) -> Outcome:
    """Return what to record for an Attempt that is over."""
    if isinstance(event, JobWithdrawn):
        return Outcome(state="withdrawn")
    if isinstance(event, JobLost):
        return Outcome(state="lost", error=explain(event.problem), log_bytes=event.log_bytes)
    ending = event.ending
    return Outcome(
        state=ending.state,
        exit_code=ending.exit_code,
        error=None if ending.error is None else explain(ending.error),
        start_offset_ms=ending.start_offset_ms,
        end_offset_ms=ending.end_offset_ms,
        cpu_ms=ending.cpu_ms,
        peak_memory_bytes=ending.peak_memory_bytes,
        log_bytes=ending.log_bytes,
        messages=ending.messages,
        origin=ending.origin,
    )


def explain(problem: Problem | str) -> Message:
    """Return the sentence for a problem. A receipt of release 0.1.0 holds a finished one."""
    if isinstance(problem, str):
        return Message("{problem}", problem=problem)
    parameters = problem.parameters
    match problem.code:
        case "account_missing":
            return Message("this machine has no account {user}", **parameters)
        case "account_needs_root":
            return Message("only a daemon that runs as root can run a job as {user}", **parameters)
        case "folder_unusable":
            return Message("the working directory {path}: {cause}", **parameters)
        case "program_unusable":
            return Message("{path}: {cause}", **parameters)
        case "scripts_unusable":
            return Message("the scripts folder {path} cannot be opened", **parameters)
        case "spawn_failed":
            return Message("the job: {cause}", **parameters)
        case "value_too_large":
            return Message(
                "{name} takes {size:,} bytes, more than Linux passes to a job; "
                "keep it in a file instead",
                **parameters,
            )
        case "supervisor_died":
            return Message("the process that supervised it died")
        case "machine_restarted":
            return Message("the machine restarted")
        case "fenced":
            return Message("it was stopped because its node could not renew its lease")
        case unknown:
            assert_never(unknown)
