"""`scripts` and `configs`: the Project's scripts, and its folder of 2.x's configuration."""

import posixpath
import shlex
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, field

from ql3.deployment import script_files as folders
from ql3.deployment.folder import CONFIG, RUNTIME
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid, NotFound
from ql3.model.tasks.options import TaskOptions
from ql3.operations.operation import Call
from ql3.operations.runs import runs
from ql3.operations.tasks import changes, tasks
from ql3.qinglong.v2 import crons
from ql3.qinglong.v2.open_api import batches
from ql3.qinglong.v2.open_api.route import Filled, Query, Row, route
from ql3.scripts import files

_LEFT_OUT = (CONFIG, "projects", "node_modules", "__pycache__", ".git")


class Folder(Query, kw_only=True):
    path: str | None = None

    def holding(self, name: str) -> str:
        """The configuration has a scope of its own."""
        if (steps := folders.steps(f"{self.path or ''}/{name}"))[:1] == [CONFIG]:
            raise Invalid(f"{CONFIG} is reached through /open/configs")
        if steps[:1] == [RUNTIME]:
            raise Invalid(f"{RUNTIME} holds ql3's own files; choose another folder")
        return "/".join(steps)


class Reading(Folder, kw_only=True):
    file: Filled


class File(Folder, kw_only=True):
    filename: Filled


class Content(File, kw_only=True):
    content: str = ""


class NewFile(Folder, kw_only=True):
    filename: str = ""
    directory: str = ""
    content: str = ""
    upload: bytes | None = None


class Renaming(File, kw_only=True):
    new_name: Filled = field(name="newFilename")


class ConfigFile(Query, kw_only=True):
    path: Filled


class ConfigContent(Query, kw_only=True):
    name: Annotated[str, Meta(pattern="[^/]")]
    content: str = ""


def _tree(call: Call, folder: str, depth: int) -> list[Row]:
    found = []
    for item in folders.listing(files.root_of(call), folder, "", 100_000):
        if item.name not in _LEFT_OUT[2 * bool(folder) :]:
            key = posixpath.join(folder, item.name)
            row = {
                "title": item.name,
                "key": key,
                "parent": folder,
                "createTime": item.changed_at_ms,
            }
            children = _tree(call, key, depth - 1) if item.folder and depth else []
            found.append(
                row
                | (
                    {"type": "directory", "children": children}
                    if item.folder
                    else {"type": "file", "size": item.size}
                )
            )
    return sorted(found, key=lambda row: row["type"] == "file")


def _text(call: Call, path: str) -> str:
    with suppress(NotFound):
        return call.nested(files.read, path=path).content.decode(errors="replace")
    return ""


def _save(call: Call, path: str, content: bytes, *, private: bool = False) -> None:
    """The last writer wins, as 2.x's clients expect."""
    call.db.lock("scripts")
    call.event.target, digest = path, None
    with suppress(NotFound):
        digest = call.nested(files.read, path=path).digest
    call.nested(files.save, path=path, content=content, expected_digest=digest, private=private)


def _listing(call: Call, query: Folder) -> list[Row]:
    return _tree(call, query.holding(""), 0 if query.path else 16)


def _read(call: Call, query: Reading) -> str:
    return _text(call, query.holding(query.file))


listing = route("GET /scripts", "task.update")(_listing)
old_listing = route("GET /scripts/files", "task.update")(_listing)
detail = route("GET /scripts/detail", "task.update")(_read)
by_name = route("GET /scripts/{file}", "task.update")(_read)


@route("POST /scripts/download", "task.update", reads=True)
def download(call: Call, body: File) -> bytes:
    return call.nested(files.read, path=body.holding(body.filename)).content


@route("POST /scripts", "task.update")
def create(call: Call, body: NewFile) -> None:
    if body.directory:
        call.rights.require("task.update", Assurance.DELEGATED)
        owner = folders.owner_for(call.deployment.settings.job_user)
        folders.make(files.root_of(call), body.holding(body.directory), owner)
    else:
        _save(
            call,
            body.holding(body.filename),
            body.content.encode() if body.upload is None else body.upload,
        )


@route("PUT /scripts", "task.update")
def update(call: Call, body: Content) -> None:
    _save(call, body.holding(body.filename), body.content.encode())


@route("DELETE /scripts", "task.update")
def delete(call: Call, body: File) -> None:
    call.event.target = path = body.holding(body.filename)
    call.nested(files.delete, path=path)


@route("PUT /scripts/rename", "task.update")
def rename(call: Call, body: Renaming) -> None:
    call.nested(
        files.rename, path=body.holding(body.filename), new_path=body.holding(body.new_name)
    )


def _trial(call: Call) -> str:
    return f"trial:{call.rights.credential.credential_id}"


@route("PUT /scripts/run", "task.update")
def run(call: Call, body: Content) -> int:
    """Content that is given runs from a copy beside the script. The Run's number stands for the pid."""
    path = body.holding(body.filename)
    if body.content:
        _save(call, path := "{}.swap{}".format(*posixpath.splitext(path)), body.content.encode())
    command = f"task {shlex.quote(f'./{path}')} now"
    options = TaskOptions(
        name=path[-60:],
        command=command,
        timeout="10m",
        notify="never",
        overlap="replace",
        enabled=True,
    )
    changes.commit(
        call, call.prepared(tasks.add, task_id=_trial(call), options=options, replace=True)
    )
    return call.nested(runs.start, task_id=_trial(call)).run.run_id


@route("PUT /scripts/stop", "run.stop")
def stop(call: Call, body: Query) -> None:
    batches.stop(call, [_trial(call)])


@route("GET /configs/files", "task.update")
def config_files(call: Call, query: Query) -> list[Row]:
    names = {"config.sh"}
    with suppress(NotFound):
        names |= {
            item.name
            for item in call.nested(files.list_scripts, path=CONFIG).items
            if not item.folder
        }
    return [{"title": name, "value": name} for name in sorted(names)]


def _read_config(call: Call, query: ConfigFile) -> str:
    return _text(call, f"{CONFIG}/{query.path}")


config_detail = route("GET /configs/detail", "task.update")(_read_config)
config_by_name = route("GET /configs/{path}", "task.update")(_read_config)


@route("POST /configs/save", "task.update")
def save_config(call: Call, body: ConfigContent) -> None:
    content = (
        crons.relocate(body.content.replace("\r\n", "\n"))
        if body.name.endswith(".sh")
        else body.content
    )
    _save(call, f"{CONFIG}/{body.name}", content.encode(), private=True)
