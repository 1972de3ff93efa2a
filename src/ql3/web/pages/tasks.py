"""The overview, the list of Tasks, and a Task's own pages."""

from itertools import pairwise

from starlette.responses import Response

from ql3.admin import catalog, runs, status, timelines
from ql3.model.units import HOUR
from ql3.web.visit import Visit, route

ROWS = 50


@route("/")
def overview(visit: Visit) -> Response:
    return visit.page(
        "overview.html",
        status=visit.call(status.status),
        running=visit.call(runs.list_runs, state="running", limit=8).items,
        recent=[run for run in visit.call(runs.list_runs, limit=16).items if run.state != "running"][:8],
        day=visit.call(timelines.day),
        HOUR=HOUR,
    )


@route("/tasks")
def task_list(visit: Visit) -> Response:
    filters = {name: visit.query[name].strip() for name in ("text", "label", "only") if visit.query.get(name)}
    page = visit.submit(catalog.search_tasks, {**filters, "after": visit.query.get("after", ""), "limit": ROWS})
    return visit.page("tasks.html", page=page, filters=filters)


@route("/task")
def task(visit: Visit) -> Response:
    view = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
    record = visit.call(timelines.record, task_id=view.task_id, after=visit.query.get("after", ""))
    timed = [
        (run, run.finished_at_ms - run.started_at_ms)
        for run in visit.call(runs.list_runs, task_id=view.task_id, limit=40).items
        if run.finished_at_ms is not None and run.started_at_ms is not None
    ]
    return visit.page("task.html", task=view, record=record, durations=timed[::-1])


@route("/task/revisions")
def revisions(visit: Visit) -> Response:
    from ql3.sources import manifest

    view = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
    asked = {"taskId": view.task_id, "atMost": visit.query.get("from", view.revision), "limit": 21}
    found = visit.submit(catalog.task_history, asked)
    diffs = {new.revision: manifest.diff(old, new)[2:] for new, old in pairwise(found) if old.spec and new.spec}
    return visit.page("revisions.html", task=view, revisions=found[:20], older=found[20:], diffs=diffs)
