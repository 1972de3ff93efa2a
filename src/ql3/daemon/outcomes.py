"""Turns the runner's events into Outcomes, and its problem codes into sentences."""

from typing import assert_never

from ql3.model.messages import Message
from ql3.model.runs.run import Outcome
from ql3.model.units import format_duration, format_size
from ql3.runner.interface import JobEvent, JobLost, JobWithdrawn
from ql3.runner.reports import Problem

_MAX_FRUITLESS_ATTEMPTS = 20
"""From this Attempt on, a job that cannot be started has failed, so that its Run ends."""


def outcome_of(event: JobEvent) -> Outcome:
    """Return what to record for an Attempt that is over."""
    if isinstance(event, JobWithdrawn):
        return _outcome_of_withdrawal(event)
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
        log_dropped_bytes=ending.dropped_bytes,
        messages=ending.messages,
        origin=ending.origin,
    )


def _outcome_of_withdrawal(event: JobWithdrawn) -> Outcome:
    if event.problem is None:
        return Outcome(state="withdrawn")
    _, number = event.attempt
    if number >= _MAX_FRUITLESS_ATTEMPTS:
        return Outcome(state="failed", error=explain(event.problem))
    return Outcome(state="withdrawn", error=explain(event.problem))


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
        case "granted_path_is_link":
            return Message(
                "{path} leads through a link, which the sandbox does not follow; "
                "an owner can grant {target} instead",
                **parameters,
            )
        case "sandbox_failed":
            return Message("its sandbox could not be set up: {cause}", **parameters)
        case "sandbox_missing":
            return Message(
                "this kernel cannot enforce the sandbox, which needs Landlock and seccomp; an "
                "owner can run the daemon as root with the setting job_user, take this Task out "
                "with --no-sandbox, or turn the setting sandbox off"
            )
        case "sandbox_folders_unusable":
            return Message("its folders among the scripts cannot be made: {cause}", **parameters)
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
        case "memory_limit":
            return Message(
                "it held {used} of memory, and its limit is {limit}",
                used=format_size(int(parameters["used"])),
                limit=format_size(int(parameters["limit"])),
            )
        case "cpu_limit":
            return Message(
                "it used up its limit of {limit} of CPU time",
                limit=format_duration(int(parameters["limit"])),
            )
        case "kill_denied":
            return Message(
                "ql3 may not signal its process {pid}; "
                "end that with `sudo kill -KILL {pid}` on the machine that runs it",
                **parameters,
            )
        case "kill_pending":
            return Message(
                "its process {pid} was sent KILL, but is held in the kernel, "
                "as by a disk or a network mount that does not answer",
                **parameters,
            )
        case "receipt_damaged":
            return Message("how it ended is not known: its receipt {path} is damaged", **parameters)
        case "receipt_unreadable":
            return Message(
                "how it ended is not known: its receipt {path} cannot be read ({cause})",
                **parameters,
            )
        case "supervision_failed":
            return Message("it was killed after an error in its supervisor: {cause}", **parameters)
        case "supervisor_failed":
            return Message("the supervisor could not start it: {cause}", **parameters)
        case "supervisor_full":
            return Message(
                "the supervisor had reached its limit of {limit} open files", **parameters
            )
        case "supervisor_stalled":
            return Message("the supervisor stopped answering before it started the job")
        case "supervisor_vanished":
            return Message("the supervisor died before it started the job, and left no message")
        case unknown:
            assert_never(unknown)
