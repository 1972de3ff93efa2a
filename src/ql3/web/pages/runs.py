"""The list of Runs, and one Run with its live log."""

from starlette.responses import Response

from ql3.model.errors import Invalid, error_context
from ql3.model.fields import convert
from ql3.model.utf8 import MAX_CONTINUATION_BYTES
from ql3.operations.runs import run_details, run_lists, run_logs
from ql3.web.api import as_json
from ql3.web.pages import log_search, run_filters
from ql3.web.visit import Visit, route
from ql3.words import log_lines


@route("/runs")
def run_list(visit: Visit) -> Response:
    """List Runs. If the search text fits no Task or several, list those Tasks instead."""
    filters = run_filters.read(visit)
    if filters.candidates is not None:
        return visit.page("runs.html", page=None, filters=filters)
    fields = filters.given | {"after": visit.after, "timezone": visit.say.zone_name}
    try:
        page = visit.submit(run_lists.list_runs, fields)
    except Invalid as error:
        flash = visit.error_flash(error)
        return visit.page("runs.html", 400, page=None, filters=filters, flash=flash)
    visit.learn_names(run.task_id for run in page.items)
    return visit.page("runs.html", page=page, filters=filters)


@route("/runs/{run_id}")
def run_page(visit: Visit) -> Response:
    """Show a Run and one of its Attempts, with the end of the log or the place of a hit."""
    number = None
    if visit.query.get("attempt"):
        with error_context("attempt"):
            number = convert(visit.query["attempt"], int, strict=False)
    run = visit.submit(
        run_details.show, {"runId": visit.request.path_params["run_id"], "attempt": number}
    )
    visit.learn_names([run.task_id, str(run.finding.values.get("other_task", run.task_id))])
    place = log_search.place(visit, run.run_id) if "at" in visit.query else None
    return visit.page("run.html", run=run, attempt=run.attempt_numbered(number), place=place)


@route("/runs/{run_id}/log")
def log(visit: Visit) -> Response:
    """Answer the live view with one page of a Run's log, as JSON."""
    page = visit.submit(run_logs.read_log, _log_request(visit))
    page.text = _translated(visit, page.text)
    if page.loss:
        page.loss.sentence = visit.say.message(page.loss.sentence)
    return as_json(page)


@route("/runs/{run_id}/log.txt")
def download(visit: Visit) -> Response:
    """Send a Run's whole log as a file, with a mark wherever a part was not kept."""
    parts = []
    offset = 0
    while (page := visit.submit(run_logs.read_log, {**_log_request(visit), "offset": offset})).text:
        if page.offset > offset + MAX_CONTINUATION_BYTES:
            parts.append("\n[…]\n")
        parts.append(page.text)
        offset = page.next_offset
    if page.loss:
        parts.append(f"\n[ql3: {visit.say.message(page.loss.sentence)}]\n")
    headers = {"Content-Disposition": "attachment"}
    return Response(_translated(visit, "".join(parts)), headers=headers, media_type="text/plain")


def _translated(visit: Visit, log: str) -> str:
    """Return a piece of the Run's log, with ql3's own lines in the visitor's language."""
    if not log:
        return log
    run = visit.submit(run_details.show, {"runId": visit.request.path_params["run_id"]})
    return log_lines.translate(visit.say, log, is_own_job=run.is_own_job)


def _log_request(visit: Visit) -> dict[str, object]:
    return {**visit.query, "runId": visit.request.path_params["run_id"]}
