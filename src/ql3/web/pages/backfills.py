"""The list of Backfills, and one Backfill with its progress and its Runs."""

from starlette.responses import Response

from ql3.model.spans import iso_time
from ql3.model.units import SECOND
from ql3.operations.runs import backfills
from ql3.web.visit import Visit, route


@route("/backfills")
def backfill_list(visit: Visit) -> Response:
    """List the Backfills of the Project, or of one Task."""
    task_id = visit.query.get("id") or None
    page = visit.submit(backfills.list_backfills, {"taskId": task_id, "after": visit.after})
    visit.learn_names([task_id or "", *(view.task_id for view in page.items)])
    return visit.page("backfills.html", page=page, task_id=task_id)


@route("/backfills/{backfill_id}")
def backfill_page(visit: Visit) -> Response:
    """Show one Backfill."""
    backfill_id = visit.request.path_params["backfill_id"]
    detail = visit.submit(backfills.show, {"backfillId": backfill_id, "after": visit.after})
    of_runs = [run.task_id for run in detail.runs.items]
    visit.learn_names([detail.task_id, *of_runs, *(item.task_id for item in detail.failures)])
    ends = {
        "from": iso_time(detail.from_ms, visit.say.zone),
        "to": iso_time(detail.to_ms - detail.to_ms % SECOND, visit.say.zone),
    }
    choices = {f"parameter.{name}": value for name, value in detail.parameters.items()}
    choices["parallel"] = str(detail.parallel)
    choices["all"] = "on" if detail.selection == "all" else ""
    calendar_url = visit.url("/task/calendar", id=detail.task_id, **ends, **choices)
    return visit.page("backfill.html", backfill=detail, calendar_url=calendar_url)
