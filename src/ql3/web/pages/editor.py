"""The Task editor. It sends only the fields that were changed, and never over someone else's change."""

from typing import Any

import msgspec
from starlette.responses import Response

from ql3.model import zones
from ql3.model.errors import Conflict, Forbidden, Invalid
from ql3.operations.runs import timelines
from ql3.operations.tasks import catalog, tasks
from ql3.web import task_form
from ql3.web.backend import http_status
from ql3.web.pages.actions import done
from ql3.web.task_form import Values
from ql3.web.visit import Visit, route


def _form(
    visit: Visit,
    view: catalog.TaskView | None,
    values: Values,
    start: Values,
    status: int = 200,
    **context: Any,
) -> Response:
    if not visit.can("task.edit"):
        raise Forbidden(
            "changing a Task needs the role operator, and a sign-in by link or with a second factor"
        )
    context.setdefault("theirs", {})
    context |= {
        "unshown": view and task_form.unshown(view),
        "mixed": view and task_form.is_mixed(view),
    }
    start_text, zone_names = (
        msgspec.json.encode(start).decode(),
        sorted(set(zones.names().values())),
    )
    return visit.page(
        "editor.html",
        status,
        task_id=view and view.task_id,
        name=view and visit.say.task(view.task_id, view.name),
        values=values,
        start=start_text,
        zones=zone_names,
        **context,
    )


def _posted(visit: Visit) -> Values:
    return {name: visit.field(name) for name in task_form.BLANK}


@route("/tasks/new")
def new_form(visit: Visit) -> Response:
    known = {
        "timezone": visit.say.zone_name,
        "cwd": visit.service.deployment.scripts_of(visit.project_id),
    }
    known |= {
        name: visit.query[name] for name in ("command", "cwd", "qinglong") if name in visit.query
    }
    return _form(visit, None, task_form.BLANK | known, {})


@route("/tasks/new", "POST")
def create(visit: Visit) -> Response:
    task_id, values = visit.field("taskId").strip(), _posted(visit)
    try:
        fields = {
            "taskId": task_id,
            "mutationId": visit.field("mutationId"),
            "options": task_form.options(values, {}),
        }
        return done(visit, visit.url("/task", id=task_id), visit.submit(tasks.add, fields))
    except (Invalid, Conflict) as error:
        return _form(
            visit, None, values, {}, http_status(error), flash=("bad", visit.say.error(error))
        )


@route("/task/edit")
def edit_form(visit: Visit) -> Response:
    view = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
    values = task_form.values(view, visit.say.zone_name)
    return _form(visit, view, values, values)


@route("/task/edit", "POST")
def edit(visit: Visit) -> Response:
    view, values = visit.call(catalog.show_task, task_id=visit.query.get("id", "")), _posted(visit)
    try:
        start = task_form.BLANK | msgspec.json.decode(visit.field("start"), type=Values)
    except msgspec.DecodeError:
        raise Invalid("this form is out of date; go back, load the page again and retry") from None
    stored = task_form.values(view, start["timezone"])
    mine = {name: value for name, value in values.items() if value != start[name]}
    if theirs := {name: value for name, value in stored.items() if value != start[name]}:
        return _form(visit, view, stored | mine, stored, 409, theirs=theirs)
    try:
        fields = {
            "taskId": view.task_id,
            "options": task_form.options(mine, start),
            "repin": bool(visit.field("repin")),
            "expectedRevision": view.revision,
            "expectedTriggers": {each.trigger_id: each.revision for each in view.triggers},
            "defaultTimezone": values["timezone"],
        }
        return done(visit, visit.url("/task", id=view.task_id), visit.submit(tasks.edit, fields))
    except (Invalid, Conflict) as error:
        return _form(
            visit, view, values, start, http_status(error), flash=("bad", visit.say.error(error))
        )


@route("/schedule")
def preview(visit: Visit) -> Response:
    typed = {name: visit.query.get(name, "") for name in ("cron", "every", "timezone")}
    try:
        found = visit.submit(timelines.preview, {"options": task_form.options(typed, {})})
    except Invalid as error:
        return visit.page("preview.html", previews=[], error=visit.say.error(error))
    return visit.page("preview.html", previews=found, error=None)
