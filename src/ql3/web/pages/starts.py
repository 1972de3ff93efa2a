"""The form that starts a Task for a due time, or with values for its parameters."""

from starlette.responses import Response

from ql3.operations.runs import runs
from ql3.operations.tasks import catalog
from ql3.operations.tasks.catalog import TaskView
from ql3.web.pages.actions import to_run
from ql3.web.visit import Visit, route

_PREFIX = "param."
"""What the field of a parameter is named with, so that it collides with no other."""


@route("/task/run")
def start_form(visit: Visit) -> Response:
    """Show the form, with the defaults and any due time that a link gives."""
    visit.require("run.start")
    task = _task(visit)
    values = {"for": visit.query.get("for", "")} | _default_texts(task)
    return visit.page("start.html", task=task, values=values, prefix=_PREFIX)


@route("/task/run", "POST")
def start(visit: Visit) -> Response:
    """Start the Task and go to its Run."""
    task = _task(visit)
    posted = {name: visit.field(name) for name in visit.form}
    request: dict[str, object] = {
        "taskId": task.task_id,
        "parameters": _changed_values(posted, _default_texts(task)),
    }
    if for_time := visit.field("for").strip():
        request["for"] = for_time
        request["timezone"] = visit.say.zone_name
    return to_run(visit, visit.submit(runs.start, request))


def _task(visit: Visit) -> TaskView:
    task = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
    visit.say.learn(task.task_id, task.name, task.purpose)
    return task


def _default_texts(task: TaskView) -> dict[str, str]:
    """Return what a browser sends back for each parameter's untouched field."""
    return {
        _PREFIX + name: default.replace("\r\n", "\n").replace("\r", "\n")
        for name, default in task.parameters.items()
    }


def _changed_values(posted: dict[str, str], defaults: dict[str, str]) -> dict[str, str]:
    """Return the values that were typed. A field that was left alone gives none."""
    return {
        field.removeprefix(_PREFIX): text
        for field, text in posted.items()
        if field.startswith(_PREFIX) and text != defaults.get(field)
    }
