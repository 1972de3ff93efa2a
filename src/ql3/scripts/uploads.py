"""Stores several files at once. All are checked before the first is written."""

import posixpath
from collections import Counter
from typing import Annotated

from msgspec import Meta

from ql3.deployment import script_files
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.model.fields import Record, clipped
from ql3.operations.operation import Call, WriteRequest, WriteResult, operation
from ql3.operations.tasks.script_access import check_change, root_of

EXISTS = "SCRIPT_EXISTS"
"""The code of the refusal that `replace` overcomes."""
MAX_FILES = 64
_MAX_NAME_BYTES = 255


class File(Record):
    """A file of an upload."""

    name: str
    content: bytes


class Upload(WriteRequest, kw_only=True):
    """A request to store files in one folder, which is created if need be."""

    folder: str = ""
    files: Annotated[list[File], Meta(min_length=1, max_length=MAX_FILES)]
    replace: bool = False


class Uploaded(WriteResult, kw_only=True):
    """The paths that an upload has stored."""

    paths: list[str] = []


@operation("script.upload", "task.update", Assurance.DELEGATED)
def upload(call: Call, request: Upload) -> Uploaded:
    """Store files in a folder of the scripts. If one is refused, none is stored."""
    call.db.lock("scripts")
    root = root_of(call)
    _check_names([file.name for file in request.files])
    folder = "/".join(script_files.steps(request.folder))
    contents = {posixpath.join(folder, file.name): file.content for file in request.files}
    for path, content in contents.items():
        check_change(call, path)
        script_files.check_listable(path)
        script_files.check_limit(path, content)
    taken = [path for path in contents if _is_taken(root, path)]
    if taken and not request.replace:
        raise Conflict(
            "nothing was stored, since these exist already: {paths}",
            code=EXISTS,
            paths=", ".join(taken),
        )
    _write(root, contents, script_files.owner_for(call.deployment.settings.job_user))
    call.event.target = clipped(", ".join(contents))
    return Uploaded(status="updated" if taken else "created", paths=list(contents))


def _check_names(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if script_files.steps(name) != [name] or len(name.encode()) > _MAX_NAME_BYTES:
            raise Invalid("nothing was stored, since {name!r} cannot be a file's name", name=name)
        if count > 1:
            raise Invalid("nothing was stored, since two files are called {name}", name=name)


def _is_taken(root: str, path: str) -> bool:
    """Return whether there is a file to replace. A folder cannot be replaced."""
    try:
        if script_files.item(root, path).folder:
            raise Conflict("nothing was stored, since {path} is a folder", path=path)
    except NotFound:
        return False
    return True


def _write(root: str, contents: dict[str, bytes], owner: script_files.Owner) -> None:
    """Write the files. If the disk fails midway, the error names those that are stored."""
    stored: list[str] = []
    for path, content in contents.items():
        try:
            script_files.write(root, path, content, owner=owner)
        except Conflict as error:
            if not stored:
                raise
            raise Conflict(
                "{problem}; only these were stored: {paths}",
                problem=error.message,
                paths=", ".join(stored),
            ) from None
        stored.append(path)
