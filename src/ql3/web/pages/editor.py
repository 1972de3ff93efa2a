"""The Task editor. It sends only the changed fields, and never over someone else's change."""

from http import HTTPStatus

import msgspec
from starlette.responses import Response

from ql3.model import zones
from ql3.model.errors import Forbidden, Invalid, Ql3Error, error_context
from ql3.model.schedules.kinds.at import spelled_out
from ql3.model.schedules.timing import TIMING_OPTIONS
from ql3.model.tasks.commands import Power
from ql3.model.tasks.folders import names_script
from ql3.model.tasks.sandboxing import power_of_person
from ql3.model.tasks.working_directory import TOP, cwd_of
from ql3.operations.tasks import catalog, named_tasks, previews, tasks
from ql3.operations.variables import variables
from ql3.web import task_form, task_layout
from ql3.web.backend import http_status
from ql3.web.pages.actions import done
from ql3.web.task_form import Values
from ql3.web.visit import Visit, route

_PREFILLED_BY_LINKS = ("name", "command", "cwd", "variables", "qinglong")


@route("/tasks/new")
def new_form(visit: Visit) -> Response:
    """Show the form for a new Task."""
    defaults = {"timezone": visit.say.zone_name}
    from_link = {key: visit.query[key] for key in _PREFILLED_BY_LINKS if key in visit.query}
    return _form(visit, view=None, values=task_form.BLANK | defaults | from_link, start={})


def _refill(visit: Visit, error: Ql3Error) -> Response:
    """Show the form as it was sent, under its refusal."""
    view = _stored_task(visit) if "id" in visit.query else None
    start = _start_values(visit) if view else {}
    return _form(visit, view=view, values=_posted_values(visit), start=start, error=error)


@route("/tasks/new", "POST", refill=_refill)
def create(visit: Visit) -> Response:
    """Add a Task. Unless an id is typed, it gets one that is made from its name."""
    task_id = visit.field("taskId").strip()
    values = _with_full_times(visit, _with_default_cwd(_posted_values(visit)))
    options = task_form.options(values, {})
    if task_id:
        result = visit.submit(tasks.add, {"taskId": task_id, "options": options})
        return done(visit, visit.url("/task", id=task_id), result)
    added = visit.submit(named_tasks.add, {"options": options})
    return done(visit, visit.url("/task", id=added.task_id), added)


@route("/task/edit")
def edit_form(visit: Visit) -> Response:
    """Show the form for a stored Task."""
    view = _stored_task(visit)
    values = task_form.values(view, visit.say.zone_name)
    return _form(visit, view=view, values=values, start=values)


@route("/task/edit", "POST", refill=_refill)
def edit(visit: Visit) -> Response:
    """Save the changed fields, unless someone else has changed the Task since the form began."""
    view = _stored_task(visit)
    values = _posted_values(visit)
    start = _start_values(visit)
    stored = task_form.values(view, start["timezone"])
    our_changes = _changes(values, since=start)
    their_changes = _changes(stored, since=start)
    # Changes that equal ours are no conflict. They are ours, if the first answer was lost.
    if not their_changes.items() <= our_changes.items():
        merged = stored | our_changes
        return _form(visit, view=view, values=merged, start=stored, their_changes=their_changes)
    request = {
        "taskId": view.task_id,
        "options": task_form.options(_with_full_times(visit, our_changes), start),
        "repin": bool(visit.field("repin")),
        "expectedRevision": view.revision,
        "expectedTriggers": {trigger.trigger_id: trigger.revision for trigger in view.triggers},
        "defaultTimezone": values["timezone"],
    }
    return done(visit, visit.url("/task", id=view.task_id), visit.submit(tasks.edit, request))


@route("/schedule")
def preview(visit: Visit) -> Response:
    """Show the schedules that are being typed, in words and with their next times."""
    keys = [option.key for option in TIMING_OPTIONS.values()]
    typed = {key: visit.query[key] for key in keys if key in visit.query}
    try:
        options = task_form.options(_with_full_times(visit, typed), start={})
        found = visit.submit(previews.preview, {"options": options})
    except Invalid as error:
        return visit.page("preview.html", previews=[], error=visit.say.error(error))
    return visit.page("preview.html", previews=found, error=None)


def _with_default_cwd(values: Values) -> Values:
    """Start a new Task among the scripts if it names one.

    Any other command gets no such default, which would put an owner's own in the sandbox.
    """
    if values["cwd"].strip() or not names_script(values["command"]):
        return values
    return values | {"cwd": cwd_of(TOP)}


def _with_full_times(visit: Visit, values: Values) -> Values:
    """Spell out the one-off times among a form's values, reading them in the form's zone."""
    lines = [line for line in values.get("at", "").splitlines() if line.strip()]
    if not lines:
        return values
    zone_name = visit.field("timezone").strip() or values.get("timezone") or visit.say.zone_name
    with error_context("timezone"):
        zone = zones.zone(zone_name)
    with error_context("at"):
        return values | {"at": "\n".join(spelled_out(lines, visit.now_ms, zone))}


def _stored_task(visit: Visit) -> catalog.TaskView:
    return visit.call(catalog.show_task, task_id=visit.query.get("id", ""))


def _posted_values(visit: Visit) -> Values:
    return {key: visit.field(key) for key in task_form.CONTROLS}


def _start_values(visit: Visit) -> Values:
    """Return the texts with which the form began. It carries them in a hidden field."""
    try:
        return task_form.BLANK | msgspec.json.decode(visit.field("start"), type=Values)
    except msgspec.DecodeError:
        raise Invalid("this form is out of date; go back, load the page again and retry") from None


def _changes(values: Values, *, since: Values) -> Values:
    return {key: text for key, text in values.items() if text != since[key]}


def _may_leave_sandbox(visit: Visit) -> bool:
    power = power_of_person(
        is_owner="project.manage" in visit.me.permissions,
        job_user=visit.service.deployment.settings.job_user,
    )
    return power > Power.SANDBOX


def _form(
    visit: Visit,
    *,
    view: catalog.TaskView | None,
    values: Values,
    start: Values,
    their_changes: Values | None = None,
    error: Ql3Error | None = None,
) -> Response:
    """Draw the editor for a stored Task, or for a new one if `view` is None."""
    if not visit.can("task.edit"):
        raise Forbidden(
            "changing a Task needs the role operator, and a sign-in by link or with a second factor"
        )
    status: int = HTTPStatus.CONFLICT if their_changes else HTTPStatus.OK
    refusal = {}
    if error:
        status = http_status(error)
        refusal["flash"] = ("bad", visit.say.error(error))
    changeable = task_layout.changeable(view, visit.me.permissions)
    return visit.page(
        "editor.html",
        status,
        controls=task_form.CONTROLS,
        layout=task_layout.arrange(values, start, changeable),
        reserved=bool(view and view.reserved),
        withheld_choices=[] if _may_leave_sandbox(visit) else [("sandbox", "off")],
        may_sandbox="sandbox" in changeable,
        kept=task_layout.kept(view.options, changeable) if view else [],
        variable_names=visit.call(variables.list_names) if visit.can("variable.names") else [],
        task_id=view.task_id if view else None,
        name=visit.say.task_name(view.name) if view else None,
        unshown=task_form.unshown(view) if view else [],
        mixed=task_form.is_mixed(view) if view else False,
        several_fan_ins=task_form.has_several_fan_ins(view) if view else False,
        values=values,
        start=msgspec.json.encode(start).decode(),
        their_changes=their_changes,
        zones=sorted(set(zones.names().values())),
        **refusal,
    )
