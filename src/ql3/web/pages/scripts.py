"""The scripts folder: browse, edit, upload, rename and try."""

import posixpath
import re
from urllib.parse import quote

from starlette.datastructures import UploadFile
from starlette.responses import Response

from ql3.deployment.folder import CONFIG
from ql3.deployment.script_files import MAX_SIZE
from ql3.model.errors import Conflict, NotFound
from ql3.scripts import files, trials
from ql3.web.visit import Link, Offer, Visit, route

_MAX_EDITABLE_SIZE = 1 << 20


@route("/scripts")
def browse(visit: Visit) -> Response:
    """Show a folder, and the file that is open in it."""
    path = visit.query.get("file")
    if not path:
        return _page(visit, script=None, text=None)
    script = visit.call(files.read, path=path)
    return _page(visit, script=script, text=_editable_text(script.content))


def _page(visit: Visit, *, script: files.Script | None, text: str | None) -> Response:
    folder = posixpath.dirname(script.path) if script else visit.query.get("folder", "")
    folder = folder.strip("/")
    return visit.page(
        "scripts.html",
        folder=folder,
        listing=visit.call(files.list_scripts, path=folder, after=visit.after),
        script=script,
        config=None if script or folder else _config_path(visit),
        text=text,
    )


def _config_path(visit: Visit) -> str | None:
    """Return the path of config.sh, if there is one.

    QingLong has a screen for it, so its users do not look for it among the files.
    """
    try:
        listing = visit.call(files.list_scripts, path=CONFIG)
    except (NotFound, Conflict):
        return None
    if any(entry.name == "config.sh" for entry in listing.items):
        return f"{CONFIG}/config.sh"
    return None


def _editable_text(content: bytes) -> str | None:
    """Return a file's text, or None if it is too large for the editor or is not text."""
    if len(content) > _MAX_EDITABLE_SIZE or b"\0" in content:
        return None
    try:
        return content.decode()
    except UnicodeDecodeError:
        return None


@route("/scripts/download")
def download(visit: Visit) -> Response:
    """Send a script as a file."""
    script = visit.call(files.read, path=visit.query.get("file", ""))
    name = quote(posixpath.basename(script.path), safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
    return Response(script.content, headers=headers, media_type="application/octet-stream")


@route("/scripts/save", "POST")
def save(visit: Visit) -> Response:
    """Save the editor's text, and try it if asked. The text survives someone else's change."""
    path = visit.field("path")
    text = visit.field("text")
    try:
        stored = visit.call(files.read, path=path)
    except NotFound:
        visit.call(files.save, path=path, content=text.encode())
        message = visit.say(
            "Someone moved or deleted this file while you were editing. "
            "Your text is saved as a new one."
        )
        return visit.redirect(visit.back(), message, tone="warn")
    try:
        _save_if_edited(visit, path, text, stored.content)
    except Conflict:
        return visit.refuse(
            visit.say("Someone changed this file while you were editing. Yours is not saved yet."),
            offer=Offer(visit.say("Replace theirs with mine"), {"digest": stored.digest}),
            link=Link(visit.say("See theirs"), visit.url("/scripts", file=path)),
        )
    if visit.field("try"):
        return _start_trial(visit, path)
    return visit.redirect(visit.url("/scripts", file=path), visit.confirmation())


def _save_if_edited(visit: Visit, path: str, text: str, stored: bytes) -> None:
    """Save the text with the file's line ends. A browser evens those out, which is no edit."""
    content = text.encode()
    if content == re.sub(b"\r\n?", b"\n", stored):
        return
    if b"\r\n" in stored:
        content = content.replace(b"\n", b"\r\n")
    visit.call(files.save, path=path, content=content, expected_digest=visit.field("digest"))


def _start_trial(visit: Visit, path: str) -> Response:
    """Run a script, and go to its Run."""
    script = visit.call(files.read, path=path)
    run = visit.call(
        trials.start,
        path=script.path,
        command=script.command,
        cwd=script.task_cwd,
        variables=visit.field("variables").split(),
    ).run
    back = visit.url("/scripts", file=path, variables=visit.field("variables"))
    return visit.redirect(visit.url(f"/runs/{run.run_id}", back=back))


@route("/scripts/new", "POST")
def create(visit: Visit) -> Response:
    """Create an empty file, and open it."""
    path = posixpath.join(visit.field("folder"), visit.field("name").strip())
    visit.call(files.save, path=path, content=b"")
    return visit.redirect(visit.url("/scripts", file=path))


@route("/scripts/upload", "POST")
def upload(visit: Visit) -> Response:
    """Save uploaded files in a folder. Existing ones are replaced only if that is ticked."""
    for file in visit.form.getlist("files"):
        if isinstance(file, UploadFile) and file.filename:
            path = posixpath.join(visit.field("folder"), posixpath.basename(file.filename))
            digest = _stored_digest(visit, path) if visit.field("replace") else None
            content = file.file.read(MAX_SIZE + 1)  # One byte more is enough to be refused.
            visit.call(files.save, path=path, content=content, expected_digest=digest)
    return visit.redirect(visit.back(), visit.say("Stored the uploaded files."))


def _stored_digest(visit: Visit, path: str) -> str | None:
    try:
        return visit.call(files.read, path=path).digest
    except NotFound:
        return None


@route("/scripts/rename", "POST")
def rename(visit: Visit) -> Response:
    """Move a file or a folder, and follow it."""
    new_path = visit.field("newPath").strip()
    visit.call(files.rename, path=visit.field("path"), new_path=new_path)
    query = {"file": new_path} if visit.field("isFile") else {"folder": new_path}
    return visit.redirect(visit.url("/scripts", **query), visit.confirmation())
