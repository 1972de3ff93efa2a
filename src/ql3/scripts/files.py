"""Lists, reads and changes the files in a Project's scripts folder."""

import os
from hashlib import sha256

from msgspec import UNSET, UnsetType

from ql3.deployment import script_files
from ql3.deployment.script_files import Item
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.model.fields import Digest, Record
from ql3.model.tasks.working_directory import cwd_of
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    Request,
    WriteRequest,
    WriteResult,
    operation,
)
from ql3.operations.tasks.script_access import check_change, check_reading, root_of
from ql3.scripts import interpreters


class ListScripts(PageRequest, kw_only=True):
    """A request for one folder's entries."""

    path: str = ""


class ReadScript(Request, kw_only=True):
    """A request for one script."""

    path: str


class ScriptWrite(WriteRequest, kw_only=True):
    """A request that changes one script or folder."""

    path: str


class SaveScript(ScriptWrite, kw_only=True):
    """A request to create or replace a script."""

    content: bytes
    expected_digest: Digest | None = None
    """The SHA-256 of the content that this replaces. Null creates."""
    private: bool = False
    """Keeps other accounts from reading a new file."""


class RenameScript(ScriptWrite, kw_only=True):
    """A request to rename or move a script or a folder."""

    new_path: str
    """With a `/` at its end, the folder to move into."""


class DeleteScript(ScriptWrite, kw_only=True):
    """A request to delete a script or a folder."""

    recursive: bool | UnsetType = UNSET
    """Lets a folder go with all that it holds."""


class Moved(WriteResult, kw_only=True):
    """Where a script or a folder is now."""

    path: str = ""


class Script(Record):
    """A script's content, and the command and folder with which a Task would run it."""

    path: str
    content: bytes
    digest: str
    command: str
    cwd: str
    """The full path of its folder."""
    task_cwd: str = ""
    """Its folder as a Task's `cwd`, which holds wherever the scripts are."""


@operation("script.list", "task.update")
def list_scripts(call: Call, request: ListScripts) -> Page[Item]:
    """List the files and folders in one folder of the scripts."""
    check_reading(call, request.path)
    items = script_files.listing(root_of(call), request.path, request.after, request.limit + 1)
    return Page.cut(items, request.limit, lambda item: item.name)


@operation("script.read", "task.update")
def read(call: Call, request: ReadScript) -> Script:
    """Return a script's content."""
    check_reading(call, request.path)
    root = root_of(call)
    content = script_files.read(root, request.path)
    *folders, name = script_files.steps(request.path)
    path = "/".join([*folders, name])
    return Script(
        path=path,
        content=content,
        digest=sha256(content).hexdigest(),
        command=interpreters.command_for(path, content),
        cwd=os.path.join(root, *folders),
        task_cwd=cwd_of("/".join(folders)),
    )


@operation("script.save", "task.update", Assurance.DELEGATED)
def save(call: Call, request: SaveScript) -> WriteResult:
    """Create a script with any folders above it, or replace one whose content is as expected.

    A path that ends in `/` creates a folder, and takes no content.
    """
    call.db.lock("scripts")
    root = root_of(call)
    check_change(call, request.path)
    if request.path.endswith("/"):
        return _create_folder(call, request)
    try:
        digest = sha256(script_files.read(root, request.path)).hexdigest()
    except NotFound:
        script_files.check_listable(request.path)
        digest = None
    if digest != request.expected_digest:
        if request.expected_digest:
            raise Conflict("{path} has changed meanwhile", path=request.path)
        raise Conflict("{path} exists already", path=request.path)
    mode = 0o700 if request.private else 0o755
    script_files.write(root, request.path, request.content, mode, _owner(call))
    return WriteResult(status="updated" if digest else "created")


def _create_folder(call: Call, request: SaveScript) -> WriteResult:
    if request.content:
        raise Invalid("{path} names a folder; add the file's name to it", path=request.path)
    if _exists(call, request.path):
        raise Conflict("{path} exists already", path=request.path.rstrip("/"))
    script_files.check_listable(request.path)
    script_files.make(root_of(call), request.path, _owner(call))
    return WriteResult(status="created")


@operation("script.rename", "task.update", Assurance.DELEGATED)
def rename(call: Call, request: RenameScript) -> Moved:
    """Rename or move a script or a folder. Nothing is overwritten, and no Task is changed."""
    call.db.lock("scripts")
    check_change(call, request.path)
    new_names = _destination(call, request)
    new_path = "/".join(new_names)
    check_change(call, new_path)
    if new_names == script_files.steps(request.path):
        return Moved(status="unchanged", path=new_path)
    script_files.check_listable(new_path)
    script_files.rename(root_of(call), request.path, new_path, _owner(call))
    call.event.target = f"{request.path} to {new_path}"
    return Moved(path=new_path)


def _destination(call: Call, request: RenameScript) -> list[str]:
    """Return the names along the path that a move leads to."""
    source = script_files.item(root_of(call), request.path)
    names = script_files.steps(request.new_path)
    if not request.new_path.endswith("/"):
        return names
    # As with `mv`, a folder takes the name if no other has it.
    if source.folder and names and not _exists(call, request.new_path):
        return names
    return [*names, source.name]


@operation("script.delete", "task.update", Assurance.DELEGATED)
def delete(call: Call, request: DeleteScript) -> WriteResult:
    """Delete a script or a folder. One that is not empty needs `recursive`."""
    call.db.lock("scripts")
    root = root_of(call)
    check_change(call, request.path)
    if request.recursive and script_files.item(root, request.path).folder:
        script_files.remove_all(root, request.path)
    else:
        script_files.remove(root, request.path)
    return WriteResult()


def _exists(call: Call, path: str) -> bool:
    try:
        script_files.item(root_of(call), path)
    except NotFound:
        return False
    return True


def _owner(call: Call) -> script_files.Owner:
    return script_files.owner_for(call.deployment.settings.job_user)
