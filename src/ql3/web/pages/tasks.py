"""The overview, the list of Tasks, and a Task's own pages."""

from itertools import pairwise

from starlette.responses import Response

from ql3.model.units import HOUR
from ql3.operations.health import status
from ql3.operations.runs import runs, timelines
from ql3.operations.tasks import catalog, lookups
from ql3.scripts.zone import LEGACY
from ql3.web.language import PINNED
from ql3.web.visit import Visit, route

ROWS = 50


@route("/")
def overview(visit: Visit) -> Response:
    figures, day = visit.call(status.status), visit.call(timelines.day)
    running = visit.call(runs.list_runs, state="running", limit=8).items
    recent = [run for run in visit.call(runs.list_runs, limit=16).items if run.state != "running"][
        :8
    ]
    troubled = [str(each.values["task"]) for each in figures.problems if "task" in each.values]
    visit.learn_names(
        [
            *troubled,
            *(run.task_id for run in running + recent),
            *(lane.task_id for lane in day.lanes),
        ]
    )
    dormant = figures.next_at_ms is None and _awaits_activation(visit)
    return visit.page(
        "overview.html",
        status=figures,
        running=running,
        recent=recent,
        day=day,
        dormant=dormant,
        HOUR=HOUR,
    )


def _awaits_activation(visit: Visit) -> bool:
    """Whether QingLong's first Tasks are as adoption left them, with Triggers that were never on."""
    first = visit.call(catalog.search_tasks, after=LEGACY, limit=8).items
    triggers = [each for view in first if view.task_id.startswith(LEGACY) for each in view.triggers]
    return bool(triggers) and all(each.revision == 1 and not each.enabled for each in triggers)


def _learn_names(visit: Visit, views: list[catalog.TaskView]) -> None:
    """Theirs, and those of the Tasks that they run after."""
    visit.say.names |= {view.task_id: view.name for view in views}
    configs = (trigger.spec.config for view in views for trigger in view.triggers if trigger.spec)
    visit.learn_names(config["taskId"] for config in configs if "taskId" in config)


@route("/tasks")
def task_list(visit: Visit) -> Response:
    filters = {
        name: visit.query[name].strip()
        for name in ("text", "label", "only")
        if visit.query.get(name)
    }
    paging = {"after": visit.query.get("after", ""), "limit": ROWS}
    if source := visit.query.get("source"):
        filters, page = (
            {"source": source},
            visit.submit(lookups.from_source, {"name": source, **paging}),
        )
        visit.learn_names([source])
    else:
        pinned = {"only": "current", "label": PINNED} if filters.get("only") == "pinned" else {}
        page = visit.submit(catalog.search_tasks, filters | pinned | paging)
    _learn_names(visit, page.items)
    return visit.page("tasks.html", page=page, filters=filters, LEGACY=LEGACY)


@route("/task")
def task(visit: Visit) -> Response:
    view = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
    _learn_names(visit, [view])
    record = visit.call(timelines.record, task_id=view.task_id, after=visit.query.get("after", ""))
    timed = [
        (run, run.finished_at_ms - run.started_at_ms)
        for run in visit.call(runs.list_runs, task_id=view.task_id, limit=40).items
        if run.finished_at_ms is not None and run.started_at_ms is not None
    ]
    return visit.page("task.html", task=view, record=record, durations=timed[::-1])


@route("/task/revisions")
def revisions(visit: Visit) -> Response:
    from ql3.importers import manifest

    view = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
    asked = {"taskId": view.task_id, "atMost": visit.query.get("from", view.revision), "limit": 21}
    found = visit.submit(catalog.task_history, asked)
    diffs = {
        new.revision: manifest.diff(old, new)[2:]
        for new, old in pairwise(found)
        if old.spec and new.spec
    }
    return visit.page(
        "revisions.html", task=view, revisions=found[:20], older=found[20:], diffs=diffs
    )
