"""The list of Runs, and one Run with its live log."""

from starlette.responses import Response

from ql3.operations.runs import runs
from ql3.operations.tasks import catalog
from ql3.web.api import as_json
from ql3.web.visit import Visit, route


@route("/runs")
def run_list(visit: Visit) -> Response:
    filters = {name: visit.query[name] for name in ("taskId", "state") if visit.query.get(name)}
    if text := visit.query.get("text", "").strip():
        visit.learn_names([text])
        found = (
            []
            if text in visit.say.names
            else visit.call(catalog.search_tasks, text=text, only="all", limit=50).items
        )
        if text not in visit.say.names and len(found) != 1:
            return visit.page(
                "runs.html", page=None, filters=filters | {"text": text}, candidates=found
            )
        filters["taskId"] = found[0].task_id if found else text
    page = visit.submit(runs.list_runs, {**filters, "after": visit.query.get("after", "")})
    visit.learn_names([filters.get("taskId", ""), *(run.task_id for run in page.items)])
    return visit.page("runs.html", page=page, filters=filters, candidates=[])


@route("/runs/{number}")
def run(visit: Visit) -> Response:
    found = visit.submit(runs.show, {"runId": visit.request.path_params["number"]})
    visit.learn_names([found.task_id])
    return visit.page("run.html", run=found)


@route("/runs/{number}/log")
def log(visit: Visit) -> Response:
    return as_json(
        visit.submit(runs.read_log, {**visit.query, "runId": visit.request.path_params["number"]})
    )


@route("/runs/{number}/log.txt")
def download(visit: Visit) -> Response:
    asked, parts = {**visit.query, "runId": visit.request.path_params["number"], "offset": 0}, []
    while (page := visit.submit(runs.read_log, asked)).text:
        parts += ["\n[…]\n" * (page.offset > int(asked["offset"]) + 3), page.text]
        asked["offset"] = page.next_offset
    return Response(
        "".join(parts), headers={"Content-Disposition": "attachment"}, media_type="text/plain"
    )
