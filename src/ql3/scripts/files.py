"""The Project's scripts."""

import os
import re
import shlex
from hashlib import sha256

from ql3.deployment import script_files
from ql3.deployment.script_files import Item
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, NotFound
from ql3.model.fields import Digest, Record
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    Request,
    WriteRequest,
    WriteResult,
    operation,
)

_INTERPRETERS = {".py": "python3 -u", ".js": "node", ".mjs": "node", ".sh": "sh"}
_FOR_TASK = (".py", ".js", ".mjs", ".ts")
"""Unless they ask for an interpreter of their own, these get the packages and modules that `task` provides."""


class ListScripts(PageRequest, kw_only=True):
    path: str = ""


class ReadScript(Request, kw_only=True):
    path: str


class ScriptWrite(WriteRequest, kw_only=True):
    path: str


class SaveScript(ScriptWrite, kw_only=True):
    content: bytes
    expected_digest: Digest | None = None
    """The SHA-256 of the content that this replaces. Null creates."""
    private: bool = False
    """Keeps other accounts from reading a new file."""


class RenameScript(ScriptWrite, kw_only=True):
    new_path: str


class Script(Record):
    path: str
    content: bytes
    digest: str
    command: str
    cwd: str
    """With `command`, how a Task would run it."""


def root_of(call: Call) -> str:
    """Another Project's folder lies among the default Project's scripts, where a link could take its place."""
    root, top = call.deployment.scripts_of(call.project_id), call.deployment.scripts
    if os.path.relpath(os.path.realpath(root), os.path.realpath(top)) != os.path.relpath(root, top):
        raise Conflict(
            "a link stands in place of this Project's folder of scripts, and links are not followed"
        )
    return root


@operation("script.list", "task.update")
def list_scripts(call: Call, request: ListScripts) -> Page[Item]:
    """The files and folders in one folder of the scripts."""
    found = script_files.listing(root_of(call), request.path, request.after, request.limit + 1)
    return Page.cut(found, request.limit, lambda item: item.name)


@operation("script.read", "task.update")
def read(call: Call, request: ReadScript) -> Script:
    """A script's content."""
    content, (*folders, name) = (
        script_files.read(root_of(call), request.path),
        script_files.steps(request.path),
    )
    # A first line that names an interpreter wins over the ending.
    first_line = (
        content[2:256].split(b"\n")[0].decode(errors="replace").strip()
        if content.startswith(b"#!")
        else None
    )
    interpreter = first_line or _INTERPRETERS.get(os.path.splitext(name)[1].lower(), "")
    command = f"{shlex.join(interpreter.split())} {shlex.quote(f'./{name}')}".strip()
    path, cwd = "/".join([*folders, name]), os.path.join(root_of(call), *folders)
    if name.endswith(_FOR_TASK) and re.fullmatch(
        r"|/usr/bin/(env )?(python3?|node)", first_line or ""
    ):
        command = f"task {shlex.quote(f'./{path}' if path.startswith('-') else path)}"
    return Script(path, content, sha256(content).hexdigest(), command, cwd)


@operation("script.save", "task.update", Assurance.DELEGATED)
def save(call: Call, request: SaveScript) -> WriteResult:
    """Create a script with any folders above it, or replace one whose content is as expected."""
    call.db.lock("scripts")
    try:
        digest = sha256(script_files.read(root_of(call), request.path)).hexdigest()
    except NotFound:
        digest = None
    if digest != request.expected_digest:
        raise Conflict(
            f"{request.path} "
            + ("has changed meanwhile" if request.expected_digest else "exists already")
        )
    owner = script_files.owner_for(call.deployment.settings.job_user)
    script_files.write(
        root_of(call), request.path, request.content, 0o700 if request.private else 0o755, owner
    )
    return WriteResult(status="updated" if digest else "created")


@operation("script.rename", "task.update", Assurance.DELEGATED)
def rename(call: Call, request: RenameScript) -> WriteResult:
    """Rename or move a script or a folder. Nothing is overwritten."""
    call.db.lock("scripts")
    script_files.rename(root_of(call), request.path, request.new_path)
    call.event.target = f"{request.path} to {request.new_path}"
    return WriteResult()


@operation("script.delete", "task.update", Assurance.DELEGATED)
def delete(call: Call, request: ScriptWrite) -> WriteResult:
    """Delete a script, or an empty folder."""
    call.db.lock("scripts")
    script_files.remove(root_of(call), request.path)
    return WriteResult()
