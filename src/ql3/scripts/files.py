"""Lists, reads and changes the files in a Project's scripts folder."""

import os
import re
import shlex
from hashlib import sha256

from ql3.deployment import script_files
from ql3.deployment.script_files import Item
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, NotFound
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

_INTERPRETERS = {".py": "python3 -u", ".js": "node", ".mjs": "node", ".sh": "sh"}
_TASK_ENDINGS = (".py", ".js", ".mjs", ".ts")
"""Scripts that run under `task`, for the packages and modules that it provides.

One that asks for an interpreter of its own does not.
"""
_USUAL_INTERPRETER = re.compile(r"/usr/bin/(env )?(python3?|node)")
_MAX_SHEBANG_BYTES = 256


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
        command=_command(path, content),
        cwd=os.path.join(root, *folders),
        task_cwd=cwd_of("/".join(folders)),
    )


@operation("script.save", "task.update", Assurance.DELEGATED)
def save(call: Call, request: SaveScript) -> WriteResult:
    """Create a script with any folders above it, or replace one whose content is as expected."""
    call.db.lock("scripts")
    root = root_of(call)
    check_change(call, request.path)
    try:
        digest = sha256(script_files.read(root, request.path)).hexdigest()
    except NotFound:
        digest = None
    if digest != request.expected_digest:
        if request.expected_digest:
            raise Conflict("{path} has changed meanwhile", path=request.path)
        raise Conflict("{path} exists already", path=request.path)
    mode = 0o700 if request.private else 0o755
    owner = script_files.owner_for(call.deployment.settings.job_user)
    script_files.write(root, request.path, request.content, mode, owner)
    return WriteResult(status="updated" if digest else "created")


@operation("script.rename", "task.update", Assurance.DELEGATED)
def rename(call: Call, request: RenameScript) -> WriteResult:
    """Rename or move a script or a folder. Nothing is overwritten."""
    call.db.lock("scripts")
    check_change(call, request.path)
    check_change(call, request.new_path)
    script_files.rename(root_of(call), request.path, request.new_path)
    call.event.target = f"{request.path} to {request.new_path}"
    return WriteResult()


@operation("script.delete", "task.update", Assurance.DELEGATED)
def delete(call: Call, request: ScriptWrite) -> WriteResult:
    """Delete a script, or an empty folder."""
    call.db.lock("scripts")
    check_change(call, request.path)
    script_files.remove(root_of(call), request.path)
    return WriteResult()


def _command(path: str, content: bytes) -> str:
    """Return the command that runs a script. A `#!` line wins over the ending of its name."""
    name = os.path.basename(path)
    shebang = _shebang(content)
    if name.endswith(_TASK_ENDINGS) and (not shebang or _USUAL_INTERPRETER.fullmatch(shebang)):
        # `task` would take a leading dash for an option.
        argument = f"./{path}" if path.startswith("-") else path
        return shlex.join(["task", argument])
    _, ending = os.path.splitext(name)
    interpreter = shebang or _INTERPRETERS.get(ending.lower(), "")
    return shlex.join([*interpreter.split(), f"./{name}"])


def _shebang(content: bytes) -> str:
    """Return the interpreter that a script's `#!` line names, or an empty string."""
    if not content.startswith(b"#!"):
        return ""
    first_line, _, _ = content[:_MAX_SHEBANG_BYTES].partition(b"\n")
    return first_line.removeprefix(b"#!").decode(errors="replace").strip()
