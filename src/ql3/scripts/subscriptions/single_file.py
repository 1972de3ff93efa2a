"""Reads and replaces a single-file subscription's file, for the job that pulls it.

The file lies at the top of the scripts, where no sandboxed job can create or rename anything.
"""

from ql3.deployment import script_files
from ql3.model.errors import Invalid, NotFound
from ql3.model.fields import Record
from ql3.model.tasks.command_text import SINGLE_FILE_PREFIX
from ql3.operations.operation import Call
from ql3.operations.tasks import script_access
from ql3.scripts.subscriptions import members


class PulledFile(Record):
    """A single-file subscription's file."""

    name: str
    content: bytes = b""


def read(call: Call, file: PulledFile) -> PulledFile | None:
    """Return the file as it is among the scripts, or None if it is not there."""
    _check(call, file.name)
    try:
        return PulledFile(
            name=file.name, content=script_files.read(script_access.root_of(call), file.name)
        )
    except NotFound:
        return None


def place(call: Call, file: PulledFile) -> None:
    """Replace the file in one step."""
    _check(call, file.name)
    owner = script_files.owner_for(call.deployment.settings.job_user)
    script_files.write(script_access.root_of(call), file.name, file.content, owner=owner)


def _check(call: Call, name: str) -> None:
    """Refuse a file that the calling job does not pull."""
    members.sync_tasks(call, members.Pulled(folder=name, scripts=None, add=False, remove=False))
    if not name.startswith(SINGLE_FILE_PREFIX):
        raise Invalid("that is not this subscription's folder")
