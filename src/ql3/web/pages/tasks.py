"""The overview, and a Task's own pages."""

from starlette.responses import Response

from ql3.model.findings import Finding
from ql3.model.tasks.difference_lines import lines_of
from ql3.model.units import HOUR
from ql3.operations.health import status
from ql3.operations.health.breaches import BREACH_CODES
from ql3.operations.runs import history, run_lists, task_stats, timelines
from ql3.operations.tasks import catalog, histories
from ql3.web.visit import Visit, route

_CHANGES_PER_PAGE = 20
_OVERVIEW_RUNS = 8
_CHARTED_RUNS = 40
_SAMPLED_TASKS = 8


@route("/")
def overview(visit: Visit) -> Response:
    """Show the problems, the day's timeline, and what runs or ran last."""
    figures = visit.call(status.status)
    day = visit.call(timelines.day)
    running = visit.call(run_lists.list_runs, state="running", limit=_OVERVIEW_RUNS).items
    latest = visit.call(run_lists.list_runs, limit=2 * _OVERVIEW_RUNS).items
    recent = [run for run in latest if run.state != "running"][:_OVERVIEW_RUNS]

    task_ids = {run.task_id for run in running + recent}
    task_ids.update(lane.task_id for lane in day.lanes)
    for problem in figures.problems:
        task_ids.update(tasks_in(problem))
    visit.learn_names(task_ids)

    return visit.page(
        "overview.html",
        status=figures,
        running=running,
        recent=recent,
        day=day,
        dormant=figures.next_at_ms is None and _awaits_activation(visit),
        HOUR=HOUR,
        BREACH_CODES=BREACH_CODES,
    )


def tasks_in(finding: Finding) -> list[str]:
    """Return the ids of the Tasks that a finding speaks of."""
    keys = ("task", "upstream", "other_task")
    told = [finding, *(finding.causes or ())]
    return [str(each.values[key]) for each in told for key in keys if key in each.values]


def _awaits_activation(visit: Visit) -> bool:
    """Return whether QingLong's first Tasks are as adoption left them: never switched on."""
    views = visit.call(catalog.search_tasks, only="from_qinglong", limit=_SAMPLED_TASKS).items
    triggers = [trigger for view in views for trigger in view.triggers]
    untouched = all(trigger.revision == 1 and not trigger.enabled for trigger in triggers)
    return bool(triggers) and untouched


def learn_names(visit: Visit, views: list[catalog.TaskView]) -> None:
    """Learn the names of these Tasks, and of the Tasks that they run after."""
    upstream_ids = []
    for view in views:
        visit.say.learn(view.task_id, view.name, view.purpose)
        for trigger in view.triggers:
            if trigger.spec and "taskId" in trigger.spec.config:
                upstream_ids.append(trigger.spec.config["taskId"])
            if trigger.stranding:
                upstream_ids += tasks_in(trigger.stranding)
        for breach in view.breaches:
            upstream_ids += tasks_in(breach)
    visit.learn_names(upstream_ids)


@route("/task")
def task_page(visit: Visit) -> Response:
    """Show a Task, its history, how often it succeeds and how long it takes."""
    view = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
    learn_names(visit, [view])
    record = visit.call(history.record, task_id=view.task_id, after=visit.after)
    latest = visit.call(run_lists.list_runs, task_id=view.task_id, limit=_CHARTED_RUNS).items
    durations = [
        (run, run.finished_at_ms - run.started_at_ms)
        for run in reversed(latest)
        if run.finished_at_ms is not None and run.started_at_ms is not None
    ]
    [stats] = visit.call(task_stats.stats, task_id=view.task_id, since="30d").items
    return visit.page("task.html", task=view, record=record, stats=stats, durations=durations)


@route("/task/revisions")
def revisions_page(visit: Visit) -> Response:
    """Show the changes to a Task and its Triggers, with who made each and when."""
    view = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
    learn_names(visit, [view])
    fields = {
        "taskId": view.task_id,
        "atMost": visit.query.get("from") or None,
        "after": visit.after,
        "limit": _CHANGES_PER_PAGE,
    }
    page = visit.submit(histories.list_changes, fields)
    return visit.page("revisions.html", task=view, page=page, lines_of=lines_of)
