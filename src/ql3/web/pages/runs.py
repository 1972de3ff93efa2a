"""The list of Runs, and one Run with its live log."""

from starlette.responses import Response

from ql3.admin import runs
from ql3.web.api import as_json
from ql3.web.visit import Visit, route


@route("/runs")
def run_list(visit: Visit) -> Response:
    filters = {name: visit.query[name] for name in ("taskId", "state") if visit.query.get(name)}
    page = visit.submit(runs.list_runs, {**filters, "after": visit.query.get("after", "")})
    return visit.page("runs.html", page=page, filters=filters)


@route("/runs/{number}")
def run(visit: Visit) -> Response:
    return visit.page("run.html", run=visit.submit(runs.show, {"runId": visit.request.path_params["number"]}))


@route("/runs/{number}/log")
def log(visit: Visit) -> Response:
    return as_json(visit.submit(runs.read_log, {**visit.query, "runId": visit.request.path_params["number"]}))


@route("/runs/{number}/log.txt")
def download(visit: Visit) -> Response:
    asked, parts = {**visit.query, "runId": visit.request.path_params["number"], "offset": 0}, []
    while (page := visit.submit(runs.read_log, asked)).text:
        parts += ["\n[…]\n" * (page.offset > int(asked["offset"]) + 3), page.text]
        asked["offset"] = page.next_offset
    return Response("".join(parts), headers={"Content-Disposition": "attachment"}, media_type="text/plain")
