"""The list of Tasks, and acting on several: the ticked ones, or all that fit the filter."""

from hashlib import sha256
from typing import Any

from starlette.responses import Response

from ql3.model.errors import Conflict, Damaged, Invalid, NotFound, Unsupported
from ql3.model.fields import PAGE
from ql3.operations.operation import Operation, Page
from ql3.operations.runs import starts
from ql3.operations.tasks import catalog, selections, switches, triggers
from ql3.operations.tasks.catalog import TaskView
from ql3.web.pages import superseded_runs
from ql3.web.pages.tasks import learn_names
from ql3.web.visit import Offer, Tone, Visit, route

_TASKS_PER_PAGE = 50
_MOST_NAMED = 200
"""How many of the Tasks that fit a filter are shown before acting on them all."""
_MOST_COUNTED = 20
"""Of more archived matches than this, the list says only that there are more."""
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
    """List the Tasks that fit the search, and count the archived ones that it would hide."""
    filters = _filters(visit)
    sort = visit.query.get("sort", "")
    page = _page(visit, filters, sort=sort, after=visit.after, limit=_TASKS_PER_PAGE)
    learn_names(visit, page.items)
    archived = None
    if filters.keys() & {"text", "label"} and filters.get("only") not in ("archived", "all"):
        among_archived = filters | {"only": "archived"}
        archived = _page(visit, among_archived, sort="id", after="", limit=_MOST_COUNTED)
    return visit.page("tasks.html", page=page, filters=filters, sort=sort, archived=archived)


@route("/tasks/matching")
def matching(visit: Visit) -> Response:
    """Offer to act on all that fit a filter. The form holds their ids, so no other can join."""
    visit.require("run.start")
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
    filters: Filters = {name: visit.query.get(name, "").strip() for name in ("text", "only")}
    labels = (label.strip() for label in visit.query.getlist("label"))
    filters["label"] = list(dict.fromkeys(filter(None, labels)))
    if source := visit.query.get("source"):
        visit.learn_names([source])
        filters["source"] = source
    return {name: value for name, value in filters.items() if value}


def _page(
    visit: Visit, filters: Filters, *, sort: str = "", after: str, limit: int
) -> Page[TaskView]:
    """Return a page of the list. `sort` names an order, with a minus before it for its reverse."""
    only = filters.get("only", "current")
    search = {
        "only": "favorite" if only == "pinned" else only,
        "text": filters.get("text", ""),
        "everywhere": True,
        "labels": filters.get("label", []),
        "source": filters.get("source", ""),
        "order": sort.removeprefix("-") or "name",
        "reverse": sort.startswith("-"),
        "pinnedFirst": True,
        "after": after,
        "limit": limit,
    }
    return visit.submit(catalog.search_tasks, search)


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
    if name == "task.archive" and task_ids and visit.field("confirmed") != _digest(task_ids):
        return _ask_before_archiving(visit, task_ids)

    fields: dict[str, object] = {"taskIds": task_ids}
    if name == "run.start":
        fields["skipDisabled"] = bool(visit.field("skipDisabled"))
    return _report(visit, name, visit.submit(_FOR_SEVERAL[name], fields))


def _digest(task_ids: list[str]) -> str:
    """Return what a confirmation carries, so that it holds for no other Tasks."""
    return sha256("\n".join(task_ids).encode()).hexdigest()


def _ask_before_archiving(visit: Visit, task_ids: list[str]) -> Response:
    visit.require("task.archive")
    say = visit.say
    question = say(
        "Tasks to archive: {count}. They will be disabled and hidden. Their history stays.",
        count=len(task_ids),
    )
    label = say("Archive {count}", count=len(task_ids))
    return visit.refuse(question, offer=Offer(label, {"confirmed": _digest(task_ids)}))


def _report(
    visit: Visit, name: str, result: starts.StartsResult | switches.SwitchResult
) -> Response:
    """Go back to the list, with a message that accounts for every Task."""
    say = visit.say
    if isinstance(result, starts.StartsResult):
        sentences = [say("Runs queued: {count}.", count=len(result.runs))]
        if result.skipped:
            sentences.append(say("Disabled, and left out: {count}.", count=len(result.skipped)))
    else:
        changed = len(result.task_ids) - len(result.already)
        sentence_by_name = {
            "task.enable": say("Tasks enabled: {count}.", count=changed),
            "task.disable": say("Tasks disabled: {count}.", count=changed),
            "task.archive": say("Tasks archived: {count}.", count=changed),
        }
        sentences = [sentence_by_name[name]]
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
