"""Adopting an uploaded crontab or QingLong backup.

The browser keeps the file, and sends it again for each step.
"""

import os
import shutil
import tempfile

from starlette.datastructures import UploadFile
from starlette.responses import Response

from ql3.client.local import ServiceClient
from ql3.importers import adopting, crontab
from ql3.importers.crontab import dialects
from ql3.model.adoption import Source
from ql3.model.errors import Conflict, Forbidden, Invalid
from ql3.operations.tasks.adoption_reports import Choices, Report, ReportLine
from ql3.web.backend import http_status
from ql3.web.visit import Visit, route

_MAX_LINES = 1000
_MAX_FILE_NAME = 60
_DIALECTS = [(dialect.name, dialect.title) for dialect in dialects.DIALECTS.values()]
_ACTIVE_AFTER_STEP = {"activate": True, "deactivate": False}


@route("/settings/import")
def form(visit: Visit) -> Response:
    """Show the upload form."""
    _require_permission(visit)
    return visit.page("import.html", dialects=_DIALECTS, report=None)


@route("/settings/import", "POST")
def submit(visit: Visit) -> Response:
    """Check, adopt, activate or deactivate the uploaded source, and show the report."""
    _require_permission(visit)
    try:
        source, report = _adopt_upload(visit)
    except (Invalid, Conflict) as error:
        failure = visit.say.error(error)
        status = http_status(error)
        return visit.page("import.html", status, dialects=_DIALECTS, report=None, failure=failure)
    restore_messages(report, source)
    return visit.page(
        "import.html",
        dialects=_DIALECTS,
        report=report,
        lines=sorted(report.lines, key=_urgency)[:_MAX_LINES],
        tasks={task.row: task for task in source.tasks},
        step=visit.field("step"),
    )


def restore_messages(report: Report, source: Source) -> None:
    """Put the source's Messages back into its report, so that they can be translated.

    The service copies a request through JSON, which leaves only their English text.
    """
    messages = {str(note): note for note in source.notes}
    for row in (*source.tasks, *source.variables, *source.apps):
        messages |= {str(reason): reason for reason in row.reasons}
    report.notes = [messages.get(note, note) for note in report.notes]
    for line in report.lines:
        line.reasons = [messages.get(reason, reason) for reason in line.reasons]


def _urgency(line: ReportLine) -> tuple[bool, bool]:
    """Sort the rows that need a person first, so that a long report still shows them."""
    return not line.needs_attention, not line.reasons


def _require_permission(visit: Visit) -> None:
    """Refuse before an upload is unpacked. The service decides again when anything is written."""
    if not visit.can("adoption.apply"):
        raise Forbidden(
            "importing needs the role operator, and a sign-in by link or with a second factor"
        )


def _adopt_upload(visit: Visit) -> tuple[Source, Report]:
    """Save the upload for as long as it takes to carry out the form's step."""
    upload = visit.form.get("file")
    if not isinstance(upload, UploadFile) or not upload.filename:
        raise Invalid("choose a file")
    with tempfile.TemporaryDirectory(prefix="ql3-upload-") as scratch:
        path = os.path.join(scratch, _safe_file_name(upload.filename))
        with open(path, "wb") as file:
            shutil.copyfileobj(upload.file, file)
        if visit.field("kind") == "qinglong":
            return _adopt_qinglong(visit, path)
        return _adopt_crontab(visit, path)


def _safe_file_name(name: str) -> str:
    printable = "".join(filter(str.isprintable, os.path.basename(name)))
    return printable[-_MAX_FILE_NAME:].lstrip(".-") or "upload"


def _adopt_qinglong(visit: Visit, path: str) -> tuple[Source, Report]:
    from ql3.qinglong.v2.adoption import installation, moving, tables

    zone_name = visit.field("timezone").strip() or None
    publish = visit.field("step") == "apply"
    with installation.opened(path) as backup:
        source, concurrency = tables.read(backup, zone_name, visit.now_ms)
        if concurrency:
            source.notes.append(moving.limit_note(concurrency))
        report = moving.move(_client(visit), backup, source, _choices(visit), publish=publish)
    return source, report


def _adopt_crontab(visit: Visit, path: str) -> tuple[Source, Report]:
    zone_name = visit.field("timezone").strip()
    if not zone_name:
        raise Invalid("a crontab does not state its time zone; enter the one that cron ran in")
    dialect = dialects.named(visit.field("dialect")).name if visit.field("dialect") else None
    is_system = visit.field("kind") == "system"
    crontab_format = crontab.Format(zone_name, system=is_system, dialect=dialect)
    source = crontab.read(path, crontab_format, visit.now_ms)
    source.name = os.path.basename(path)
    publish = visit.field("step") == "apply"
    return source, adopting.adopt_source(_client(visit), source, _choices(visit), publish=publish)


def _client(visit: Visit) -> ServiceClient:
    return ServiceClient(visit.service, visit.token, visit.project_id)


def _choices(visit: Visit) -> Choices:
    accepted = [row for row in visit.form.getlist("accept") if isinstance(row, str)]
    return Choices(
        accept=accepted,
        active=_ACTIVE_AFTER_STEP.get(visit.field("step")),
        node=visit.field("node").strip() or None,
    )
