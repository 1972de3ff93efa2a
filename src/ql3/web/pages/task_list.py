"""The list of Tasks, and acting on several: the ticked ones, or all that fit the filter."""

from typing import Any

from starlette.responses import Response

from ql3.model.errors import Conflict, Damaged, Invalid, NotFound, Unsupported
from ql3.model.fields import PAGE
from ql3.operations.operation import Operation, Page
from ql3.operations.runs import starts
from ql3.operations.tasks import catalog, lookups, selections, switches, triggers
from ql3.operations.tasks.catalog import TaskView
from ql3.web.pages import superseded_runs
from ql3.web.pages.tasks import learn_names
from ql3.web.visit import Tone, Visit, route

_TASKS_PER_PAGE = 50
_MOST_NAMED = 200
"""How many of the Tasks that fit a filter are shown before acting on them all."""
_MOST_REMARKS = 2
_FOR_SEVERAL: dict[str, Operation[Any, Any]] = {
    "run.start": starts.start_many,
    "task.enable": switches.enable,
    "task.disable": switches.disable,
    "task.archive": switches.archive,
}
"""By the operation for one Task, which a button names, the one that takes them all at once."""

Filters = dict[str, Any]
"""The keys of the query that narrow the list. `label` holds a list."""


@route("/tasks")
def task_list(visit: Visit) -> Response:
    """List the Tasks of one source, or those that fit the search."""
    filters = _filters(visit)
    page = _page(visit, filters, after=visit.after, limit=_TASKS_PER_PAGE)
    learn_names(visit, page.items)
    return visit.page("tasks.html", page=page, filters=filters)


@route("/tasks/matching")
def matching(visit: Visit) -> Response:
    """Offer to act on all that fit a filter. The form holds their ids, so no other can join."""
    filters = _filters(visit)
    if not filters:
        return visit.redirect(visit.url("/tasks"))
    page = _page(visit, filters, after="", limit=PAGE)
    shown = page.items[:_MOST_NAMED]
    task_ids = [view.task_id for view in page.items]
    while page.next:
        page = _page(visit, filters, after=page.next, limit=PAGE)
        task_ids += [view.task_id for view in page.items]
    learn_names(visit, shown)
    return visit.page("tasks_matching.html", shown=shown, task_ids=task_ids, filters=filters)


def _filters(visit: Visit) -> Filters:
    if source := visit.query.get("source"):
        visit.learn_names([source])
        return {"source": source}
    filters: Filters = {name: visit.query.get(name, "").strip() for name in ("text", "only")}
    labels = (label.strip() for label in visit.query.getlist("label"))
    filters["label"] = list(dict.fromkeys(filter(None, labels)))
    return {name: value for name, value in filters.items() if value}


def _page(visit: Visit, filters: Filters, *, after: str, limit: int) -> Page[TaskView]:
    paging = {"after": after, "limit": limit}
    if "source" in filters:
        return visit.submit(lookups.from_source, {"name": filters["source"], **paging})
    only = filters.get("only", "current")
    search = {
        "only": "favorite" if only == "pinned" else only,
        "text": filters.get("text", ""),
        "labels": filters.get("label", []),
    }
    return visit.submit(catalog.search_tasks, search | paging)


@route("/tasks/batch", "POST")
def batch(visit: Visit) -> Response:
    """Start or change all the Tasks of a form, or none of them."""
    name = visit.field("operation")
    # A form takes few fields, so the ids of a whole filter come as the lines of one.
    given = [*map(str, visit.form.getlist("taskId")), *visit.field("taskIds").split("\n")]
    task_ids = sorted(set(filter(None, given)))
    visit.learn_names(task_ids)
    if name == "trigger.repin":
        return _repin(visit, task_ids)
    if name not in _FOR_SEVERAL:
        raise NotFound("there is no such action")

    fields: dict[str, object] = {"taskIds": task_ids}
    if name == "run.start":
        fields["skipDisabled"] = bool(visit.field("skipDisabled"))
    return _report(visit, visit.submit(_FOR_SEVERAL[name], fields))


def _report(visit: Visit, result: starts.StartsResult | switches.SwitchResult) -> Response:
    """Go back to the list, with a message that accounts for every Task."""
    say = visit.say
    if isinstance(result, starts.StartsResult):
        sentences = [say("Runs queued: {count}.", count=len(result.runs))]
        if result.skipped:
            sentences.append(say("Disabled, and left out: {count}.", count=len(result.skipped)))
    else:
        changed = len(result.task_ids) - len(result.already)
        sentences = [say("Tasks changed: {count}.", count=changed)]
        if result.already:
            sentences.append(say("Needing no change: {count}.", count=len(result.already)))
    if result.status == "existing":
        sentences.append(say("This was sent twice, and done once."))
    sentences += _remarks(visit, result.warnings) + superseded_runs.sentences(visit, [result])
    tone: Tone = "warn" if result.warnings else "good"
    return visit.redirect(visit.back("/tasks"), " ".join(sentences), tone=tone)


def _remarks(visit: Visit, warnings: list[str]) -> list[str]:
    """Translate the first few warnings, and count the rest."""
    remarks = [visit.say.error(warning) for warning in warnings[:_MOST_REMARKS]]
    if len(warnings) > _MOST_REMARKS:
        remarks.append(visit.say("And {count} more.", count=len(warnings) - _MOST_REMARKS))
    return remarks


def _repin(visit: Visit, task_ids: list[str]) -> Response:
    """Repin each Task's Triggers. That only mends, so one refusal does not stop the others."""
    refusals = selections.try_each(
        task_ids,
        lambda task_id: visit.call(triggers.repin, trigger_id=task_id),
        expected=(Conflict, Damaged, Invalid, NotFound, Unsupported),
    )
    count = len(task_ids)
    summary = visit.say(
        "Done for {done} of {count} Tasks.", done=count - len(refusals), count=count
    )
    remarks = _remarks(visit, [refusal.sentence() for refusal in refusals])
    message = " ".join([summary, *remarks])
    return visit.redirect(visit.back("/tasks"), message, tone="warn" if refusals else "good")
