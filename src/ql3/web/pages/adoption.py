"""Adopting an uploaded crontab or QingLong backup. The browser keeps the file, and sends it again for each step."""

import os
import shutil
import tempfile

from starlette.datastructures import UploadFile
from starlette.responses import Response

from ql3.client.local import ServiceClient
from ql3.model.adoption import Source
from ql3.model.errors import Conflict, Forbidden, Invalid
from ql3.operations.tasks.adoptions import Choices, Report
from ql3.web.backend import http_status
from ql3.web.visit import Visit, route

_LISTED = 1000


@route("/settings/import")
def form(visit: Visit) -> Response:
    _require(visit)
    return visit.page("import.html", report=None)


def _require(visit: Visit) -> None:
    """Before an upload is unpacked. The service decides again when anything is written."""
    if not visit.can("adoption.apply"):
        raise Forbidden(
            "importing needs the role operator, and a sign-in by link or with a second factor"
        )


@route("/settings/import", "POST")
def submit(visit: Visit) -> Response:
    _require(visit)
    try:
        source, report = _run(visit, step := visit.field("step"))
    except (Invalid, Conflict) as error:
        return visit.page(
            "import.html", http_status(error), report=None, failure=visit.say.error(error)
        )
    # Rows that need a person come first, so that a long report still shows them.
    lines = sorted(report.lines, key=lambda line: (line.fate != "left_out", not line.reasons))[
        :_LISTED
    ]
    tasks = {row.row: row for row in source.tasks}
    return visit.page("import.html", report=report, lines=lines, tasks=tasks, step=step)


def _run(visit: Visit, step: str) -> tuple[Source, Report]:
    from ql3.importers import adopting, crontab
    from ql3.qinglong.v2.adoption import installation, moving, tables

    upload, kind, zone = (
        visit.form.get("file"),
        visit.field("kind"),
        visit.field("timezone").strip(),
    )
    if not isinstance(upload, UploadFile) or not upload.filename:
        raise Invalid("choose a file")
    accepted = [row for row in visit.form.getlist("accept") if isinstance(row, str)]
    choices = Choices(accept=accepted, active={"activate": True, "deactivate": False}.get(step))
    client = ServiceClient(visit.service, visit.token, visit.project_id)
    with tempfile.TemporaryDirectory(prefix="ql3-upload-") as scratch:
        name = (
            "".join(filter(str.isprintable, os.path.basename(upload.filename)))[-60:].lstrip(".-")
            or "upload"
        )
        with open(path := f"{scratch}/{name}", "wb") as file:
            shutil.copyfileobj(upload.file, file)
        if kind == "qinglong":
            with installation.opened(path) as found:
                source, concurrency = tables.read(found, zone or None, visit.now_ms)
                source.notes += [moving.limit_note(concurrency)] if concurrency else []
                return source, moving.move(client, found, source, choices, publish=step == "apply")
        if not zone:
            raise Invalid("a crontab does not state its time zone; enter the one that cron ran in")
        source = crontab.read(path, crontab.Format(zone, system=kind == "system"), visit.now_ms)
    source.name = name
    return source, adopting.carry_out(client, source, choices, publish=step == "apply")
