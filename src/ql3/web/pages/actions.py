"""Buttons. Each posts the fields of one operation, so most need no code of their own."""

from starlette.responses import Response

from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.operations.operation import WriteRequest
from ql3.operations.runs.runs import RunResult
from ql3.operations.tasks.changes import ChangeResult
from ql3.registry import OPERATIONS
from ql3.scripts.packages.operations import Installing
from ql3.web.language import LANGUAGES
from ql3.web.visit import Visit, route

_OWN_FIELDS = ("csrf", "back", "project", "operation")


@route("/do", "POST")
def do(visit: Visit) -> Response:
    operation = OPERATIONS.get(visit.field("operation"))
    if not operation or not issubclass(operation.request_type, WriteRequest):
        raise NotFound("there is no such action")
    result = visit.submit(
        operation, {name: visit.field(name) for name in visit.form if name not in _OWN_FIELDS}
    )
    if isinstance(result, RunResult):
        return visit.redirect(visit.url(f"/runs/{result.run.run_id}"))
    if isinstance(result, Installing):
        return visit.redirect(visit.url(f"/runs/{result.run_id}", back=visit.back()))
    return done(visit, visit.back(), result)


def done(visit: Visit, url: str, result: object) -> Response:
    if isinstance(result, ChangeResult) and result.stale:
        return visit.redirect(
            url, visit.say("Saved. Its Triggers are stale, and do not fire until repinned."), "warn"
        )
    if warnings := getattr(result, "warnings", None):
        return visit.redirect(url, visit.say.error(warnings[0]), "warn")
    return visit.redirect(
        url,
        visit.say(
            "Nothing to change." if getattr(result, "status", "") == "unchanged" else "Done."
        ),
    )


@route("/tasks/batch", "POST")
def batch(visit: Visit) -> Response:
    name, chosen, refusals = visit.field("operation"), visit.form.getlist("taskId"), []
    if name not in ("run.start", "task.enable", "task.disable", "task.archive", "trigger.repin"):
        raise NotFound("there is no such action")
    visit.learn_names(map(str, chosen))
    for task_id in chosen:
        try:
            visit.submit(
                OPERATIONS[name], {"triggerId" if name == "trigger.repin" else "taskId": task_id}
            )
        except (Conflict, Invalid, NotFound) as error:
            refusals.append(visit.say.error(error))
    message = visit.say(
        "Done for {done} of {count} Tasks.", done=len(chosen) - len(refusals), count=len(chosen)
    )
    return visit.redirect(
        visit.back(), " ".join([message, *refusals[:2]]), "warn" if refusals else "good"
    )


@route("/prefer", "POST", public=True)
def prefer(visit: Visit) -> Response:
    response = visit.redirect(visit.back())
    if visit.field("language") in LANGUAGES:
        visit.set_cookie(response, "ql3_language", visit.field("language"))
    if visit.field("theme") in ("auto", "light", "dark"):
        visit.set_cookie(response, "ql3_theme", visit.field("theme"))
    if visit.field("choose"):
        visit.set_cookie(
            response, "ql3_project", visit.field("choose").encode("ascii", "ignore").decode()[:128]
        )
    return response
