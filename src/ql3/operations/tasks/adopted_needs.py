"""What an adopted Task lacks in order to work as it did."""

from ql3.model.adoption import TaskRow
from ql3.model.messages import Message
from ql3.model.tasks.heads import CurrentTask
from ql3.model.tasks.sandboxing import command_of
from ql3.operations.operation import Call
from ql3.operations.tasks.adopted_files import AdoptedFiles


def check(row: TaskRow, files: AdoptedFiles) -> None:
    """Judge a row incomplete if its script will not be among the scripts."""
    if row.script_paths and not any(map(files.will_exist, row.script_paths)):
        reason = Message(
            "its script {script} is missing, so its Runs fail until it is there",
            script=row.script_paths[-1],
        )
        row.judge("incomplete", reason)


def script_arrives(row: TaskRow, files: AdoptedFiles) -> bool:
    """Return whether this adoption brings a row's script for the first time."""
    return any(map(files.arrives, row.script_paths or ()))


def still_hold(call: Call, row: TaskRow, current: CurrentTask) -> bool:
    """Return whether a Task still names its row's script. It may have been given another here."""
    if not row.script_paths:
        return False
    command = command_of(current.stored.intact(), call.schemas)
    _, _, name = row.script_paths[-1].rpartition("/")
    return command is None or any(name in word for word in command.command.argv)
