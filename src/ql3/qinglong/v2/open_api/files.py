"""The routes under `/scripts` and `/configs`: a Project's scripts, and its 2.x configuration."""

import posixpath
import shlex
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, field

from ql3.deployment import script_files
from ql3.deployment.folder import CONFIG, RUNTIME
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid, NotFound
from ql3.operations.operation import Call
from ql3.operations.tasks import script_access
from ql3.qinglong.v2 import crons
from ql3.qinglong.v2.open_api import batches
from ql3.qinglong.v2.open_api.bodies import NonEmpty, Query
from ql3.qinglong.v2.open_api.route import Route, Row, route
from ql3.scripts import files, trials

_HIDDEN_EVERYWHERE = {"node_modules", "__pycache__", ".git"}
_HIDDEN_AT_TOP = {CONFIG, "projects", *_HIDDEN_EVERYWHERE}
_MAX_FOLDER_ITEMS = 100_000
_MAX_TREE_DEPTH = 16
_WRITTEN_BY_2X = {"auth.json", "token.json", "crontab.list", "env.sh", "env.js", "env.py"}
"""The files that 2.x itself writes among its configuration, and does not hand out."""


class InFolder(Query, kw_only=True):
    """A request about a folder of the scripts, or about something in it."""

    path: str | None = None

    def resolve(self, name: str) -> str:
        """Return the path of a name in the folder. A `/` at its end stays, and means a folder.

        The configuration is refused, because an app needs another scope to reach it.
        """
        steps = script_files.steps(f"{self.path or ''}/{name}")
        top = steps[0] if steps else None
        if top == CONFIG:
            raise Invalid("{folder} is reached through /open/configs", folder=CONFIG)
        if top == RUNTIME:
            raise Invalid("{folder} holds ql3's own files; choose another folder", folder=RUNTIME)
        return "/".join(steps) + ("/" if name.endswith("/") else "")


class ScriptQuery(InFolder, kw_only=True):
    """A script, as a GET names it."""

    file: NonEmpty


class Script(InFolder, kw_only=True):
    """A script, as a body names it."""

    filename: NonEmpty


class ScriptContent(Script, kw_only=True):
    """A script with its text."""

    content: str = ""


class NewItem(InFolder, kw_only=True):
    """A new folder, or a new script with its text or its uploaded bytes."""

    filename: str = ""
    directory: str = ""
    content: str = ""
    upload: bytes | None = None


class Renaming(Script, kw_only=True):
    """A script with its new name."""

    new_name: NonEmpty = field(name="newFilename")


class ConfigQuery(Query, kw_only=True):
    """A file of the configuration."""

    path: NonEmpty


class ConfigContent(Query, kw_only=True):
    """A file of the configuration with its text."""

    name: Annotated[str, Meta(pattern="[^/]")]
    content: str = ""


def _tree(call: Call, folder: str, depth: int) -> list[Row]:
    """Return a folder's subfolders and then its files, with `depth` further levels below them."""
    hidden = _HIDDEN_EVERYWHERE if folder else _HIDDEN_AT_TOP
    folder_rows: list[Row] = []
    file_rows: list[Row] = []
    for item in script_files.listing(script_access.root_of(call), folder, "", _MAX_FOLDER_ITEMS):
        if item.name in hidden:
            continue
        path = posixpath.join(folder, item.name)
        row = {"title": item.name, "key": path, "parent": folder, "createTime": item.changed_at_ms}
        if item.folder:
            children = _tree(call, path, depth - 1) if depth else []
            folder_rows.append({**row, "type": "directory", "children": children})
        else:
            file_rows.append({**row, "type": "file", "size": item.size})
    return folder_rows + file_rows


def _read_text(call: Call, path: str) -> str:
    """Return a file's text. A missing file reads as empty."""
    try:
        return call.nested(files.read, path=path).content.decode(errors="replace")
    except NotFound:
        return ""


def _save(call: Call, path: str, content: bytes, *, private: bool = False) -> None:
    """Write a file whatever it held. The last writer wins, as 2.x's clients expect."""
    call.db.lock("scripts")
    call.event.target = path
    try:
        digest = call.nested(files.read, path=path).digest
    except NotFound:
        digest = None
    call.nested(files.save, path=path, content=content, expected_digest=digest, private=private)


def _list_scripts(call: Call, query: InFolder) -> list[Row]:
    """Return one folder's items, or the whole tree if no folder is named."""
    return _tree(call, query.resolve(""), depth=0 if query.path else _MAX_TREE_DEPTH)


def _read_script(call: Call, query: ScriptQuery) -> str:
    return _read_text(call, query.resolve(query.file))


listing = Route("GET /scripts", _list_scripts, permission="task.update", name="listing")
old_listing = Route("GET /scripts/files", _list_scripts, permission="task.update", name="listing")
detail = Route("GET /scripts/detail", _read_script, permission="task.update", name="read")
by_name = Route("GET /scripts/{file}", _read_script, permission="task.update", name="read")


@route("POST /scripts/download", "task.update", read_only=True)
def download(call: Call, body: Script) -> bytes:
    """Return a script's bytes."""
    return call.nested(files.read, path=body.resolve(body.filename)).content


@route("POST /scripts", "task.update")
def create(call: Call, body: NewItem) -> None:
    """Make a folder, or write a script."""
    if body.directory:
        call.rights.require("task.update", Assurance.DELEGATED)
        path = body.resolve(body.directory)
        script_access.check_change(call, path)
        owner = script_files.owner_for(call.deployment.settings.job_user)
        script_files.make(script_access.root_of(call), path, owner)
    else:
        content = body.content.encode() if body.upload is None else body.upload
        _save(call, body.resolve(body.filename), content)


@route("PUT /scripts", "task.update")
def update(call: Call, body: ScriptContent) -> None:
    """Write a script."""
    _save(call, body.resolve(body.filename), body.content.encode())


@route("DELETE /scripts", "task.update")
def delete(call: Call, body: Script) -> None:
    """Delete a script or a folder."""
    path = body.resolve(body.filename)
    call.event.target = path
    call.nested(files.delete, path=path)


@route("PUT /scripts/rename", "task.update")
def rename(call: Call, body: Renaming) -> None:
    """Rename a script or a folder."""
    path = body.resolve(body.filename)
    call.nested(files.rename, path=path, new_path=body.resolve(body.new_name))


@route("PUT /scripts/run", "task.update")
def run(call: Call, body: ScriptContent) -> int:
    """Try a script out, and return the Run's id, which stands for the pid.

    If the request has content, that runs instead, from a file beside the script.
    """
    path = body.resolve(body.filename)
    if body.content:
        stem, extension = posixpath.splitext(path)
        path = f"{stem}.swap{extension}"
        _save(call, path, body.content.encode())
    command = shlex.join(["task", f"./{path}", "now"])
    return call.nested(trials.start, path=path, command=command, variables=["*"]).run.run_id


@route("PUT /scripts/stop", "run.stop")
def stop(call: Call, body: Query) -> None:
    """Stop the script that the caller is trying out."""
    task_id = trials.task_of_caller(call)
    batches.stop(call, [task_id] if task_id else [])


@route("GET /configs/files", "task.update")
def config_files(call: Call, query: Query) -> list[Row]:
    """List the files of the configuration. config.sh is listed even if it does not exist yet."""
    names = {"config.sh"}
    with suppress(NotFound):
        items = call.nested(files.list_scripts, path=CONFIG).items
        names.update(item.name for item in items if not item.folder)
    return [{"title": name, "value": name} for name in sorted(names)]


def _config_path(name: str) -> str:
    """Return the path of a file of the configuration. Refuse names that lead 2.x elsewhere."""
    if name.startswith("data/scripts/"):
        raise Invalid("{name} is reached through /open/scripts", name=name)
    if name.startswith("sample/") or name in _WRITTEN_BY_2X:
        raise Invalid("{name} is one of QingLong's own files, which ql3 does not serve", name=name)
    return f"{CONFIG}/{name}"


def _read_config(call: Call, query: ConfigQuery) -> str:
    return _read_text(call, _config_path(query.path))


config_detail = Route(
    "GET /configs/detail", _read_config, permission="task.update", name="read_config"
)
config_by_name = Route(
    "GET /configs/{path}", _read_config, permission="task.update", name="read_config"
)


@route("POST /configs/save", "task.update")
def save_config(call: Call, body: ConfigContent) -> None:
    """Write a file of the configuration. In a shell file, 2.x's folders become ql3's."""
    content = body.content
    if body.name.endswith(".sh"):
        content = crons.relocate(content.replace("\r\n", "\n"))
    _save(call, _config_path(body.name), content.encode(), private=True)
