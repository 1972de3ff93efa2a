"""Works out what a sandboxed job reaches among its Project's scripts, and prepares its folders."""

import os
import re
from contextlib import suppress
from hashlib import sha256

from msgspec import Struct

from ql3.deployment import notify_forwarders, script_files
from ql3.deployment.folder import HOMES, PACKAGES, PULLS
from ql3.deployment.script_files import Owner
from ql3.model.errors import Conflict
from ql3.model.tasks.command_text import SINGLE_FILE_PREFIX
from ql3.model.tasks.commands import WORK, is_folder_name
from ql3.model.tasks.working_directory import TOP
from ql3.runner.job_spec import SandboxSpec
from ql3.runner.local import working_copies

_FOR_EVERY_SCRIPT = tuple(notify_forwarders.VARIABLES)
"""The user's files that a subscription's scripts load in place of ql3's."""
_LOOSE_SCRIPTS = "top"
"""Names the working copy and the home that the user's loose scripts share."""
_READABLE_ID_LENGTH = 60


class Reach(Struct, kw_only=True):
    """The paths of one job among the scripts."""

    scripts: str
    """Where it finds the top of the scripts: the real one, or a working copy."""
    home: str | None = None
    """None if the scripts are read-only."""
    read: list[str] = []
    write: list[str] = []


class _Top(Struct, kw_only=True):
    """What lies at the top of a Project's scripts. A link counts as neither file nor folder."""

    files: list[str] = []
    folders: list[str] = []


def prepare(scripts: str, spec: SandboxSpec, owner: Owner) -> Reach:
    """Make the folders that a job writes, and return all that it reaches among the scripts."""
    reach = Reach(scripts=scripts)
    if os.access(scripts, os.W_OK):
        home = f"{HOMES}/{_home_name(spec)}"
        script_files.make_private(scripts, home, owner)
        reach.home = f"{scripts}/{home}"
        reach.write.append(reach.home)
    if spec.installs:
        _add_packages(reach, spec.installs, owner)
    if spec.pulls:
        _add_pulled_folders(reach, spec.folders, owner)
    if spec.folders:
        _add_scripts(reach, spec, owner)
    return reach


def _home_name(spec: SandboxSpec) -> str:
    """Return the name of a job's home. Only jobs that may change each other's code share one.

    They must share an account too, since no other may enter it.
    """
    if spec.pulls or spec.installs or spec.has_own_account or len(spec.folders) != 1:
        return _name_for_task(spec)
    (folder,) = spec.folders
    return _loose_name(spec) if folder == TOP else f"folder-{folder}"


def _loose_name(spec: SandboxSpec) -> str:
    """Return the name of a loose script's working copy.

    Any loose script can change the shared one, so a Task that reaches further has its own.
    """
    reaches_further = spec.read or spec.write or spec.folders != [TOP] or spec.has_own_account
    return _name_for_task(spec) if reaches_further else _LOOSE_SCRIPTS


def _name_for_task(spec: SandboxSpec) -> str:
    readable = re.sub(r"[^A-Za-z0-9_.-]", "_", spec.task_id)[:_READABLE_ID_LENGTH]
    return f"task-{readable}-{sha256(spec.task_id.encode()).hexdigest()[:16]}"


def _add_packages(reach: Reach, manager: str, owner: Owner) -> None:
    folder = f"{PACKAGES}/{manager}"
    script_files.make(reach.scripts, folder, owner)
    reach.write.append(f"{reach.scripts}/{folder}")
    if manager == "npm":
        # `import` ignores NODE_PATH, and looks only in the folders above a script.
        with suppress(FileExistsError):
            os.symlink(f"{folder}/node_modules", f"{reach.scripts}/node_modules")


def _add_pulled_folders(reach: Reach, names: list[str], owner: Owner) -> None:
    """Create the folders that a job may pull into, and add the records of its pulls."""
    for name in names:
        if name == TOP:
            continue
        script_files.make(reach.scripts, f"{PULLS}/{name}", owner)
        reach.write.append(f"{reach.scripts}/{PULLS}/{name}")
        if not name.startswith(SINGLE_FILE_PREFIX):  # The job's agent puts such a file in place.
            with suppress(Conflict):  # A file has that name.
                script_files.make(reach.scripts, name, owner)


def _add_scripts(reach: Reach, spec: SandboxSpec, owner: Owner) -> None:
    """Add a job's own folders, and the other scripts that it may read."""
    scripts = reach.scripts
    top = _list_top(scripts)
    subscribed = {*spec.subscribed_folders, *_pulled_folders(scripts)}
    own_files = [name for name in spec.folders if name in top.files]
    own_folders = [name for name in spec.folders if name in top.folders]
    if subscribed.issuperset(spec.folders):
        files = [name for name in _FOR_EVERY_SCRIPT if name in top.files]
        folders = []
    else:
        files = [name for name in top.files if name not in subscribed]
        folders = [name for name in top.folders if name not in subscribed]

    for name in own_folders:
        reach.write.append(f"{scripts}/{name}")
        if owner != script_files.UNCHANGED:  # Root may have copied the folder here.
            with suppress(Conflict):
                script_files.share(scripts, name, owner)
    reach.read += [f"{scripts}/{PULLS}/{name}/origins" for name in subscribed & {*spec.folders}]
    reach.read += [f"{scripts}/{name}" for name in (*own_files, *files, *folders)]
    is_loose = TOP in spec.folders or bool(own_files)
    if not is_loose or reach.home is None:
        return

    name = _loose_name(spec) if TOP in spec.folders else _home_name(spec)
    working_copies.refresh(
        scripts,
        name,
        files=sorted({*files, *own_files}),
        folders=sorted({*folders, *own_folders}),
        owner=owner,
    )
    reach.scripts = f"{scripts}/{WORK}/{name}"
    reach.write.append(reach.scripts)


def _list_top(scripts: str) -> _Top:
    top = _Top()
    with os.scandir(scripts) as entries:
        for entry in entries:
            # A name that is not printable may be no UTF-8, and so cannot be sent on.
            if not (is_folder_name(entry.name) and entry.name.isprintable()):
                continue
            if entry.is_dir(follow_symlinks=False):
                top.folders.append(entry.name)
            elif entry.is_file(follow_symlinks=False):
                top.files.append(entry.name)
    return top


def _pulled_folders(scripts: str) -> list[str]:
    """Return the folders that any pull has written, even one that is no subscription's."""
    try:
        names = os.listdir(f"{scripts}/{PULLS}")
    except FileNotFoundError:
        return []
    return [name for name in names if os.path.lexists(f"{scripts}/{PULLS}/{name}/origins")]
