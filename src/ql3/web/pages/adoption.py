"""Adopting a crontab or a QingLong backup: check it, adopt it, and switch it on.

The form is sent for each step. A step acts only on what the page's report was made from.
"""

from http import HTTPStatus

from starlette.responses import Response

from ql3.client.local import ServiceClient
from ql3.importers import adopting, crontab
from ql3.importers.crontab import dialects
from ql3.model import zones
from ql3.model.adoption import Source
from ql3.model.errors import Forbidden, Invalid
from ql3.model.units import format_size
from ql3.operations.health import nodes
from ql3.operations.tasks.adoption_reports import Choices, Report
from ql3.web import import_form, import_rows
from ql3.web.backend import backend, http_status
from ql3.web.import_form import Backup, Crontab
from ql3.web.uploads import Upload
from ql3.web.visit import Offer, Visit, route

MAX_UPLOAD = 4 << 30
_DIALECTS = [(dialect.name, dialect.title) for dialect in dialects.DIALECTS.values()]
_ACTIVE_AFTER_STEP = {"activate": True, "deactivate": False}


def _upload_limit(visit: Visit) -> int:
    """Return how large a backup may be, to someone who may import one."""
    _require_permission(visit)
    return MAX_UPLOAD


@route("/settings/import")
def form(visit: Visit) -> Response:
    """Show the form."""
    _require_permission(visit)
    return _page(visit)


@route("/settings/import", "POST", form_limit=_upload_limit)
def submit(visit: Visit) -> Response:
    """Check, adopt, activate or deactivate the source, and show the report."""
    _require_permission(visit)
    upload = import_form.upload_of(visit)
    if upload is None and visit.field("kept") and visit.field("kind") != "pasted":
        return visit.refuse(
            visit.say("The panel no longer has the uploaded file, so nothing was done."),
            offer=Offer(visit.say("Upload it again"), {"kept": ""}),
        )
    kept = _keep(visit, upload)
    try:
        return _take_step(visit, import_form.read(visit, upload), kept)
    except Invalid as error:
        if visit.is_scripted and kept == visit.field("kept"):
            raise  # The page stays as it is, with its ticks.
        return _page(visit, http_status(error), failure=visit.say.error(error), kept=kept)


def _require_permission(visit: Visit) -> None:
    """Refuse before an upload is read. The service decides again when anything is written."""
    if not visit.can("adoption.apply"):
        raise Forbidden(
            "importing needs the role operator, and a sign-in by link or with a second factor"
        )


def _keep(visit: Visit, upload: Upload | None) -> str:
    """Keep a large upload for the next step, and return the digest by which the form names it."""
    if upload and backend(visit.request).uploads.keep(visit.me.user_id, upload):
        return upload.digest
    return ""


def _take_step(visit: Visit, given: Backup | Crontab, kept: str) -> Response:
    """Carry out the form's step. What has not been checked is only checked, and without ticks."""
    seal = import_form.seal(visit, given)
    is_checked = visit.field("checked") == seal
    step = visit.field("step") if is_checked else "check"
    ticked = [row for row in visit.form.getlist("accept") if isinstance(row, str)]
    choices = Choices(
        accept=ticked if is_checked else [],
        active=_ACTIVE_AFTER_STEP.get(step),
        node=visit.field("node").strip() or None,
    )
    source, report = _adopt(visit, given, choices, publish=step == "apply")
    import_rows.restore_messages(report, source)
    is_unchecked = step != visit.field("step")
    return _page(
        visit,
        HTTPStatus.CONFLICT if is_unchecked else HTTPStatus.OK,
        report=report,
        rows=import_rows.shown(report, source, given.content if isinstance(given, Crontab) else ""),
        source_zones=import_rows.zone_names(source),
        is_crontab=isinstance(given, Crontab),
        is_unchecked=is_unchecked,
        accepted=set(choices.accept),
        step=step,
        seal=seal,
        kept=kept,
    )


def _adopt(
    visit: Visit, given: Backup | Crontab, choices: Choices, *, publish: bool
) -> tuple[Source, Report]:
    client = ServiceClient(visit.service, visit.token, visit.project_id)
    if isinstance(given, Crontab):
        source = crontab.read_text(given.content, given.name, given.form, visit.now_ms)
        return source, adopting.adopt_source(client, source, choices, publish=publish)

    from ql3.qinglong.v2.adoption import installation, moving, tables

    with installation.opened(given.upload.path) as backup:
        source, concurrency = tables.read(backup, given.zone_name, visit.now_ms)
        if concurrency:
            source.notes.append(moving.limit_note(concurrency))
        return source, moving.move(client, backup, source, choices, publish=publish)


def _page(visit: Visit, status: int = HTTPStatus.OK, **outcome: object) -> Response:
    is_cluster = visit.service.deployment.clustered
    return visit.page(
        "import.html",
        status,
        dialects=_DIALECTS,
        zones=sorted(set(zones.names().values())),
        nodes=visit.call(nodes.list_nodes) if is_cluster else None,
        max_upload=MAX_UPLOAD,
        max_size=format_size(MAX_UPLOAD),
        pasted_name=import_form.PASTED_NAME,
        **outcome,
    )
