"""The list of Runs, and one Run with its live log."""

from starlette.responses import Response

from ql3.operations.runs import runs
from ql3.operations.tasks import catalog
from ql3.web.api import as_json
from ql3.web.visit import Visit, route

_MAX_CANDIDATES = 50
_MAX_CONTINUATION_BYTES = 3
"""How much later than asked a page of a log starts if the offset lies inside a UTF-8 character."""


@route("/runs")
def run_list(visit: Visit) -> Response:
    """List Runs. If the search text fits no Task or several, list those Tasks instead."""
    filters = {name: visit.query[name] for name in ("taskId", "state") if visit.query.get(name)}
    text = visit.query.get("text", "").strip()
    if text and _is_task_id(visit, text):
        filters["taskId"] = text
    elif text:
        found = visit.call(catalog.search_tasks, text=text, only="all", limit=_MAX_CANDIDATES).items
        if len(found) != 1:
            filters["text"] = text
            visit.learn_names(view.task_id for view in found)
            return visit.page("runs.html", page=None, filters=filters, candidates=found)
        filters["taskId"] = found[0].task_id
    page = visit.submit(runs.list_runs, {**filters, "after": visit.after})
    visit.learn_names([filters.get("taskId", ""), *(run.task_id for run in page.items)])
    return visit.page("runs.html", page=page, filters=filters, candidates=[])


def _is_task_id(visit: Visit, text: str) -> bool:
    visit.learn_names([text])
    return text in visit.say.names


@route("/runs/{run_id}")
def run_page(visit: Visit) -> Response:
    """Show one Run."""
    run = visit.submit(runs.show, {"runId": visit.request.path_params["run_id"]})
    visit.learn_names([run.task_id, str(run.finding.values.get("other_task", run.task_id))])
    return visit.page("run.html", run=run)


@route("/runs/{run_id}/log")
def log(visit: Visit) -> Response:
    """Answer the live view with one page of a Run's log, as JSON."""
    page = visit.submit(runs.read_log, _log_request(visit))
    if page.loss:
        page.loss.sentence = visit.say.message(page.loss.sentence)
    return as_json(page)


@route("/runs/{run_id}/log.txt")
def download(visit: Visit) -> Response:
    """Send a Run's whole log as a file, with a mark wherever a part was not kept."""
    parts = []
    offset = 0
    while (page := visit.submit(runs.read_log, {**_log_request(visit), "offset": offset})).text:
        if page.offset > offset + _MAX_CONTINUATION_BYTES:
            parts.append("\n[…]\n")
        parts.append(page.text)
        offset = page.next_offset
    if page.loss:
        parts.append(f"\n[ql3: {visit.say.message(page.loss.sentence)}]\n")
    headers = {"Content-Disposition": "attachment"}
    return Response("".join(parts), headers=headers, media_type="text/plain")


def _log_request(visit: Visit) -> dict[str, object]:
    return {**visit.query, "runId": visit.request.path_params["run_id"]}
