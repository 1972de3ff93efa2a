"""Blackouts: the list, the form that adds one, and the emergency stop."""

from hashlib import sha256

from starlette.datastructures import UploadFile
from starlette.responses import Response

from ql3.model.blackouts.options import MAX_DATES_SIZE, BlackoutOptions
from ql3.model.errors import Invalid
from ql3.model.fields import convert
from ql3.model.units import format_size
from ql3.operations.blackouts import blackouts
from ql3.web.confirmations import first_few
from ql3.web.visit import Visit, route

_TEXT_OPTIONS = ("from", "until", "lasting", "cron", "timezone", "reason")
_FIELDS = ("name", "tasks", "labels", "replace", *_TEXT_OPTIONS)
_ID_CHARACTERS_IN_NAME = 6


@route("/blackouts")
def blackouts_page(visit: Visit) -> Response:
    """List the Blackouts beside the form."""
    with_past = bool(visit.query.get("all"))
    page = visit.call(blackouts.list_blackouts, after=visit.after, all=with_past)
    values = dict.fromkeys(_FIELDS, "") | {"timezone": visit.say.zone_name}
    return visit.page("blackouts.html", page=page, with_past=with_past, values=values)


@route("/blackouts", "POST")
def add_blackout(visit: Visit) -> Response:
    """Add the Blackout that the form states. An emergency stop needs no name."""
    suffix = sha256(visit.field("mutationId").encode()).hexdigest()[:_ID_CHARACTERS_IN_NAME]
    added = visit.call(
        blackouts.add,
        name=visit.field("name").strip() or f"stop-{suffix}",
        options=_options(visit),
        replace=bool(visit.field("replace")),
    )
    warnings = [visit.say.error(warning) for warning in added.warnings]
    if added.running:
        named = first_few(sorted({job.task_id for job in added.running}))
        warnings.insert(0, visit.say("Running jobs go on: {tasks}.", tasks=named))
    message = " ".join([visit.confirmation(), *warnings])
    return visit.redirect(visit.url("/blackouts"), message, tone="warn" if warnings else "good")


def _options(visit: Visit) -> BlackoutOptions:
    typed = {name: visit.field(name).strip() for name in _TEXT_OPTIONS}
    stated: dict[str, object] = {name: text for name, text in typed.items() if text}
    stated["tasks"] = visit.lines("tasks")
    stated["labels"] = visit.labels("labels")
    upload = visit.form.get("dates")
    if isinstance(upload, UploadFile) and upload.filename:
        stated["dates"] = _text_of(upload)
    return convert(stated, BlackoutOptions)


def _text_of(upload: UploadFile) -> str:
    content = upload.file.read(MAX_DATES_SIZE + 1)
    if len(content) > MAX_DATES_SIZE:
        raise Invalid(
            "the file is over the limit of {size}; split it", size=format_size(MAX_DATES_SIZE)
        )
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise Invalid("the file is not UTF-8; save it as UTF-8") from None
