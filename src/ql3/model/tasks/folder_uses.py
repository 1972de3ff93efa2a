"""Which folders a Task's power rests on: whoever changes their files chooses what it runs."""

import shlex
from collections.abc import Sequence

from ql3.model.fields import Record
from ql3.model.tasks.commands import Command, Power, Shell
from ql3.model.tasks.folders import default_folders, folder_of_file, named_folders
from ql3.model.tasks.members import Member
from ql3.model.tasks.sandboxing import uses_scripts
from ql3.model.tasks.working_directory import TOP

PACKAGES = ".ql3-packages"
"""Stands for the package lists and for what they install."""
_LOADED_BY_QINGLONG = (TOP, "ql-config", PACKAGES)
"""`task` reads config.sh and the hooks, and lets a script import packages and files at the top."""
_NODE_MODULES = "node_modules"
"""Node looks for modules there, from whichever folder a script lies in."""


class FolderUse(Record):
    """One folder that one Task uses. The powers are values of `Power`."""

    project_id: str
    folder: str
    power: int
    author_power: int
    task_id: str


def own_folders(command: Command, scripts_paths: Sequence[str]) -> set[str]:
    """Return the folders that hold a job's scripts. The files at the top are no folder."""
    return _script_folders(command, scripts_paths) - {TOP}


def written_folders(command: Command) -> set[str]:
    """Return the folders that a sandboxed job can change for other jobs too.

    The files at the top are not among them, since a job only gets copies of those.
    """
    folders = set(command.folders) - {TOP}
    return folders | {PACKAGES} if command.packages else folders


def uses_of(
    task_key: tuple[str, str], command: Command, author: Power, scripts_paths: Sequence[str]
) -> list[FolderUse]:
    """Return the rows that a Task has in the index of folders."""
    project_id, task_id = task_key
    return [
        FolderUse(
            project_id=project_id,
            folder=folder,
            power=int(command.power),
            author_power=int(author),
            task_id=task_id,
        )
        for folder in _used_folders(command, scripts_paths)
    ]


def certain_folders(command: Command) -> set[str]:
    """Return the folders that are indexed for a Task wherever the scripts are."""
    if not command.privileged:
        return set(command.folders) - {TOP}
    return set(command.folders).union(_LOADED_BY_QINGLONG if command.qinglong else ())


def _used_folders(command: Command, scripts_paths: Sequence[str]) -> set[str]:
    """Return the folders to index for a Task: for a privileged one, all that its job loads."""
    if not command.privileged:
        return certain_folders(command)
    folders = certain_folders(command) | _script_folders(command, scripts_paths)
    return folders | {_NODE_MODULES} if folders else folders


def _script_folders(command: Command, scripts_paths: Sequence[str]) -> set[str]:
    """Return a job's own folders and, if it is privileged, any other that its command names."""
    if not (command.subscription or uses_scripts(command, scripts_paths)):
        return set()
    folders = set(command.folders)
    if command.privileged:
        folders.update(named_folders(command, scripts_paths))
    if not command.confined:
        folders.update(default_folders(command, scripts_paths))
    return folders


def folders_of_change(path: str) -> set[str]:
    """Return the folders that a change of this path among the scripts bears on."""
    name, _, rest = path.partition("/")
    folders = {name, folder_of_file(path)}
    if rest.startswith("__init__."):
        folders.add(TOP)  # That makes the folder a Python module, as a file at the top is.
    return folders


def author_power(command: Command, member: Member | None, writer_power: Power) -> Power:
    """Return the power of whoever chose what a Task runs.

    A member as a pull makes it adds nothing to its subscription, whose own author is what counts.
    """
    if member is None or member.script is None or not isinstance(command.command, Shell):
        return writer_power
    line = command.command.command.removesuffix(" now")
    runs_its_script = line == f"task {shlex.quote(member.script)}"
    has_additions = command.environment or command.pull or command.folders != [member.folder]
    return Power.OWNER if runs_its_script and not has_additions else writer_power
