"""Says what a Task's jobs may reach."""

from ql3.model.fields import Record
from ql3.model.messages import Message
from ql3.model.runs.run import Attempt, Containment
from ql3.model.tasks.commands import Command
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.sandboxing import command_of
from ql3.model.tasks.working_directory import TOP
from ql3.operations.operation import Call
from ql3.store import purposes


class Reach(Record, kw_only=True):
    """What a job may reach, in words."""

    sandboxed: bool
    summary: str
    reads: list[str] = []
    writes: list[str] = []


def of_task(call: Call, task: Task | None) -> Reach | None:
    """Return what a Task's next job would reach, or None if the caller may not see the Task."""
    command = _visible_command(call, task)
    if command is None:
        return None
    if not command.confined:
        return _outside()
    if call.deployment.clustered:  # Each node has its own kernel and settings.
        return _described(call, command, "sandbox" if command.sandbox else "account")

    from ql3.runner.local import containment  # It asks the kernel, which few commands need.

    found = containment.here(
        call.deployment.settings, command.user, unless_job_user=command.needs_job_user
    )
    if found is None:
        summary = Message("This machine cannot enforce it, so the job does not start.")
        return Reach(sandboxed=False, summary=summary)
    return _described(call, command, found)


def of_attempt(call: Call, task: Task | None, attempt: Attempt) -> Reach | None:
    """Return what an Attempt's job could reach, or None if it never started."""
    command = _visible_command(call, task)
    if command is None or (attempt.containment is None and attempt.error and command.confined):
        return None
    if attempt.containment is None:
        return _outside()
    return _described(call, command, attempt.containment)


def _visible_command(call: Call, task: Task | None) -> Command | None:
    return command_of(task, call.schemas) if call.rights.allows("task.update") else None


def _outside() -> Reach:
    return Reach(sandboxed=False, summary=Message("Off. The job reaches all that its account can."))


def _described(call: Call, command: Command, containment: Containment) -> Reach:
    if containment == "none":
        summary = Message("Off by the setting sandbox. The job reaches all that its account can.")
        return Reach(sandboxed=False, summary=summary)
    if containment == "account":
        summary = Message(
            "Off. Only job_user keeps the job from the keys; it reaches other jobs and scripts."
        )
        return Reach(sandboxed=False, summary=summary)
    return Reach(
        sandboxed=True,
        summary=Message("On. The job uses the network, and only these files."),
        reads=_reads(call, command),
        writes=_writes(command),
    )


def _reads(call: Call, command: Command) -> list[str]:
    places: list[str] = [Message("the system's public files")]
    if command.qinglong:
        places.append(Message("the packages"))
        if "*" in command.variables:
            places.append("config.sh")
    if command.folders:
        subscribed = purposes.subscribed_folders(call.db, call.project_id)
        if not set(subscribed).issuperset(command.folders):
            places.append(Message("your own scripts, but no other subscription's"))
    return [*places, *command.read]


def _writes(command: Command) -> list[str]:
    places: list[str] = [Message("its own HOME and TMPDIR")]
    for folder in command.folders:
        if folder == TOP:
            places.append(Message("a copy of the scripts at the top, in scripts:/ql-work"))
        else:
            places.append(f"scripts:/{folder}")
    if command.packages:
        places.append(Message("the packages"))
    return [*places, *command.write]
