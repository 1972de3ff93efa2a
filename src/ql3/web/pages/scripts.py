"""The scripts folder: browse, edit, upload, rename and try."""

import posixpath
import re
from contextlib import suppress
from urllib.parse import quote

from starlette.datastructures import UploadFile
from starlette.responses import Response

from ql3.deployment.folder import CONFIG
from ql3.deployment.script_files import MAX_SIZE
from ql3.model.errors import Conflict, NotFound
from ql3.model.tasks.options import TaskOptions
from ql3.operations.runs import runs
from ql3.operations.tasks import tasks
from ql3.scripts import files
from ql3.web.language import TRIAL
from ql3.web.visit import Visit, route

_EDITABLE = 1 << 20


@route("/scripts")
def browse(visit: Visit) -> Response:
    file = visit.query.get("file")
    return _page(visit, visit.call(files.read, path=file) if file else None)


def _page(
    visit: Visit, script: files.Script | None, status: int = 200, **context: object
) -> Response:
    folder = (posixpath.dirname(script.path) if script else visit.query.get("folder", "")).strip(
        "/"
    )
    listing = visit.call(files.list_scripts, path=folder, after=visit.query.get("after", ""))
    context["config"] = None if script or folder else _config(visit)
    context.setdefault("text", script and _text(script.content))
    return visit.page(
        "scripts.html", status, folder=folder, listing=listing, script=script, **context
    )


def _config(visit: Visit) -> str | None:
    """QingLong has a screen for config.sh, so its users do not look for it among the files."""
    with suppress(NotFound, Conflict):
        if any(
            each.name == "config.sh" for each in visit.call(files.list_scripts, path=CONFIG).items
        ):
            return f"{CONFIG}/config.sh"
    return None


def _text(content: bytes) -> str | None:
    try:
        return content.decode() if len(content) <= _EDITABLE and b"\0" not in content else None
    except UnicodeDecodeError:
        return None


@route("/scripts/download")
def download(visit: Visit) -> Response:
    script = visit.call(files.read, path=visit.query.get("file", ""))
    disposition = f"attachment; filename*=UTF-8''{quote(posixpath.basename(script.path), safe='')}"
    return Response(
        script.content,
        headers={"Content-Disposition": disposition},
        media_type="application/octet-stream",
    )


@route("/scripts/save", "POST")
def save(visit: Visit) -> Response:
    path, text = visit.field("path"), visit.field("text")
    try:
        old = visit.call(files.read, path=path)
    except NotFound:
        visit.call(files.save, path=path, content=text.encode())
        message = visit.say(
            "Someone moved or deleted this file while you were editing. Your text is saved as a new one."
        )
        return visit.redirect(visit.back(), message, "warn")
    content = (text.replace("\n", "\r\n") if b"\r\n" in old.content else text).encode()
    try:
        # A browser evens out line ends, which is no edit.
        if text.encode() != re.sub(b"\r\n?", b"\n", old.content):
            visit.call(
                files.save, path=path, content=content, expected_digest=visit.field("digest")
            )
    except Conflict:
        message = visit.say(
            "Someone changed this file while you were editing. Your text is below; saving again replaces theirs."
        )
        return _page(visit, old, 409, text=text, flash=("warn", message))
    if not visit.field("try"):
        return visit.redirect(visit.url("/scripts", file=path), visit.say("Done."))
    # A trial is an ordinary Run, of one Task per user that is pointed at the script.
    script, task_id = visit.call(files.read, path=path), (TRIAL + visit.me.user_id)[:128]
    options = TaskOptions(
        name=script.path[-60:],
        command=script.command,
        cwd=script.cwd,
        timeout="10m",
        notify="never",
    )
    options.overlap, options.enabled, options.variables = (
        "replace",
        True,
        visit.field("variables").split(),
    )
    options.qinglong = True
    visit.call(tasks.add, task_id=task_id, options=options, replace=True)
    back = visit.url("/scripts", file=path, variables=visit.field("variables"))
    return visit.redirect(
        visit.url(f"/runs/{visit.call(runs.start, task_id=task_id).run.run_id}", back=back)
    )


@route("/scripts/new", "POST")
def create(visit: Visit) -> Response:
    path = posixpath.join(visit.field("folder"), visit.field("name").strip())
    visit.call(files.save, path=path, content=b"")
    return visit.redirect(visit.url("/scripts", file=path))


@route("/scripts/upload", "POST")
def upload(visit: Visit) -> Response:
    for file in visit.form.getlist("files"):
        if isinstance(file, UploadFile) and file.filename:
            path, digest = (
                posixpath.join(visit.field("folder"), posixpath.basename(file.filename)),
                None,
            )
            with suppress(NotFound):
                digest = (
                    visit.call(files.read, path=path).digest if visit.field("replace") else None
                )
            visit.call(
                files.save, path=path, content=file.file.read(MAX_SIZE + 1), expected_digest=digest
            )
    return visit.redirect(visit.back(), visit.say("Done."))


@route("/scripts/rename", "POST")
def rename(visit: Visit) -> Response:
    path = visit.field("newPath").strip()
    visit.call(files.rename, path=visit.field("path"), new_path=path)
    url = (
        visit.url("/scripts", file=path)
        if visit.field("isFile")
        else visit.url("/scripts", folder=path)
    )
    return visit.redirect(url, visit.say("Done."))
