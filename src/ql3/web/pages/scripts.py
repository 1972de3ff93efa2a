"""The scripts folder: browse, create, upload, move and delete."""

import posixpath
from urllib.parse import quote

from starlette.datastructures import UploadFile
from starlette.responses import Response

from ql3.deployment import script_files
from ql3.deployment.folder import CONFIG
from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.scripts import files, trials, uploads, uses
from ql3.web.visit import MAX_FLASH, Link, Offer, Visit, route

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
        variables=visit.call(trials.last_variables, path=script.path) if script else [],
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


@route("/scripts/new", "POST")
def create(visit: Visit) -> Response:
    """Create an empty file, or a folder if the name ends in `/`, and open it."""
    name = visit.field("name").strip()
    if not name:
        raise Invalid("the new file needs a name")
    path = posixpath.join(visit.field("folder"), name)
    visit.call(files.save, path=path, content=b"")
    url = _url_of(visit, path, is_folder=path.endswith("/"))
    return visit.redirect(url, visit.say("Created {path}.", path=path))


def _url_of(visit: Visit, path: str, *, is_folder: bool) -> str:
    path = "/".join(script_files.steps(path))
    return visit.url("/scripts", folder=path) if is_folder else visit.url("/scripts", file=path)


@route("/scripts/upload", "POST")
def upload(visit: Visit) -> Response:
    """Store all the uploaded files in a folder, or none. It asks before it replaces any."""
    chosen = [
        # One byte more is enough to be refused.
        uploads.File(name=file.filename, content=file.file.read(script_files.MAX_SIZE + 1))
        for file in visit.form.getlist("files")
        if isinstance(file, UploadFile) and file.filename
    ]
    if not chosen:
        raise Invalid("no file was chosen")
    replace = bool(visit.field("replace"))
    try:
        visit.call(uploads.upload, folder=visit.field("folder"), files=chosen, replace=replace)
    except Conflict as error:
        # Only a script still has the files to send again.
        if error.code != uploads.EXISTS or not visit.is_scripted:
            raise
        offer = Offer(visit.say("Replace them, and store all"), {"replace": "on"})
        return visit.refuse(visit.say.error(error), offer=offer)
    message = visit.say("Stored {path}.", path=", ".join(file.name for file in chosen))
    if len(message) > MAX_FLASH:
        message = visit.say("Stored all {count} files.", count=len(chosen))
    return visit.redirect(visit.back(), message)


@route("/scripts/rename", "POST")
def rename(visit: Visit) -> Response:
    """Move a file or a folder, and follow it. If Tasks use it, this asks first."""
    path = visit.field("path")
    new_path = visit.field("newPath").strip()
    if moved := visit.done_before(files.rename):
        url = _url_of(visit, posixpath.dirname(moved.path), is_folder=True)
        return _tell(visit, url, _moved(visit, path, moved), _agreed_uses(visit))
    found = visit.call(uses.show, path=path)
    if found.task_ids and new_path != path and not _has_agreed(visit, found):
        return _ask(visit, found, _users_of(visit, path, found), visit.say("Move it anyway"))
    moved = visit.call(files.rename, path=path, new_path=new_path)
    url = _url_of(visit, moved.path, is_folder=found.folder)
    if moved.status == "unchanged":
        return visit.redirect(url, visit.say("Nothing to change."))
    return _tell(visit, url, _moved(visit, path, moved), found)


def _moved(visit: Visit, path: str, moved: files.Moved) -> str:
    return visit.say("Moved {path} to {new_path}.", path=path, new_path=moved.path)


@route("/scripts/delete", "POST")
def delete(visit: Visit) -> Response:
    """Delete a file or a whole folder. If it holds files, or Tasks use it, this asks first."""
    path = visit.field("path")
    if visit.done_before(files.delete):
        return _tell_deleted(visit, path, _agreed_uses(visit))
    found = visit.call(uses.show, path=path)
    stakes = []
    if found.files:
        stakes.append(
            visit.say(
                "Deleting {path} also deletes the files in it, {count} in all, for good.",
                path=path,
                count=found.files,
            )
        )
    if found.task_ids:
        stakes.append(_users_of(visit, path, found))
    if stakes and not _has_agreed(visit, found):
        return _ask(visit, found, " ".join(stakes), visit.say("Delete it anyway"))
    visit.call(files.delete, path=path, recursive=found.folder)
    return _tell_deleted(visit, path, found)


def _tell_deleted(visit: Visit, path: str, found: uses.Uses) -> Response:
    url = _url_of(visit, posixpath.dirname(path), is_folder=True)
    return _tell(visit, url, visit.say("Deleted {path}.", path=path), found)


def _users_of(visit: Visit, path: str, found: uses.Uses) -> str:
    return visit.say(
        "These Tasks use {path}, and would no longer find it: {tasks}.",
        path=path,
        tasks=_task_names(visit, found),
    )


def _task_names(visit: Visit, found: uses.Uses) -> str:
    visit.learn_names(found.task_ids)
    names = ", ".join(map(visit.say.task, found.task_ids))
    return f"{names} {visit.say('and more')}" if found.more_tasks else names


def _ask(visit: Visit, found: uses.Uses, stakes: str, consent: str) -> Response:
    """Say what is at stake, and offer to go on."""
    link = None
    if len(found.task_ids) == 1:
        link = Link(visit.say("Open that Task"), visit.url("/task", id=found.task_ids[0]))
    return visit.refuse(stakes, offer=Offer(consent, {"agreed": _summary(found)}), link=link)


def _has_agreed(visit: Visit, found: uses.Uses) -> bool:
    """Return whether the visitor took the offer, and no file or Task has come or gone since."""
    return visit.field("agreed") == _summary(found)


def _summary(found: uses.Uses) -> str:
    return " ".join([str(found.files), *found.task_ids])


def _agreed_uses(visit: Visit) -> uses.Uses:
    """Return the Tasks that the form's summary names, for a path that is gone."""
    task_ids = visit.field("agreed").split()[1:]
    return uses.Uses(folder=False, files=0, task_ids=task_ids, more_tasks=False)


def _tell(visit: Visit, url: str, message: str, found: uses.Uses) -> Response:
    """Redirect with a message, and name the Tasks that are left without their script."""
    if not found.task_ids:
        return visit.redirect(url, message)
    advice = visit.say("Edit the Tasks that used it: {tasks}.", tasks=_task_names(visit, found))
    return visit.redirect(url, f"{message} {advice}", tone="warn")
