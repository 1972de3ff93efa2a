"""`ql3 task list`, `show` and `stats`."""

from functools import partial
from itertools import islice
from typing import Any, get_args

import click

from ql3.cli import display
from ql3.cli.completion import task_argument, task_ids
from ql3.cli.display import State
from ql3.cli.session import Command, Session, note
from ql3.cli.task_display import details_with_gaps, warn_of_stale, warn_of_stranded
from ql3.cli.task_selection import label_option
from ql3.model import hints
from ql3.model.schedules.timing import phrase
from ql3.model.tasks.heads import TaskFilter, TaskOrder
from ql3.operations.tasks import catalog
from ql3.operations.tasks.catalog import TaskView, TriggerView

_WORDS_OF_FILTER: dict[TaskFilter, str] = {
    "failing": "is failing",
    "missed": "has missed a due time",
    "failing_or_missed": "is failing or has missed a due time",
    "archived": "is archived",
    "favorite": "is pinned",
}


@click.command("list", cls=Command)
@click.argument("text", default="")
@label_option("List only the Tasks with this label.")
@click.option("--archived", "only", flag_value="archived", help="List the archived ones instead.")
@click.option("--pinned", "only", flag_value="favorite", help="List only the pinned ones.")
@click.option("--failing", is_flag=True, help="List only those that are failing.")
@click.option(
    "--missed",
    is_flag=True,
    help="List only those with a missed time in `status`. With --failing, those with either.",
)
@click.option("--everywhere", is_flag=True, help="Seek TEXT in labels and commands too.")
@click.option(
    "--sort",
    type=click.Choice([order.replace("_", "-") for order in get_args(TaskOrder)]),
    default="id",
    help="The order: by default the id's. The soonest due time, or the newest Run, comes first.",
)
@click.option("--reverse", is_flag=True, help="Turn the order round.")
@click.option("--limit", "-n", type=click.IntRange(1, 10**12), metavar="N", help="By default, all.")
def list_tasks(
    session: Session, text: str, labels: tuple[str, ...], limit: int | None, **flags: Any
) -> None:
    """List Tasks, or those whose id or name holds TEXT."""
    request = catalog.SearchTasks(
        text=text,
        only=_filter(only=flags["only"], failing=flags["failing"], missed=flags["missed"]),
        everywhere=flags["everywhere"],
        order=flags["sort"].replace("-", "_"),
        reverse=flags["reverse"],
    )
    if len(labels) == 1 and all(labels):
        (request.label,) = labels  # An older server knows only this field.
    else:
        request.labels = list(labels)
    remarks = _Remarks()
    views = map(remarks.note, islice(session.client.every(catalog.search_tasks, request), limit))
    headings = ("TASK", "STATE", "SCHEDULE", "NEXT", "LAST RUN", "NAME")
    if_empty = _none_found(request.only, searched=bool(text or labels))
    row_of = partial(_task_row, session)
    session.show_each(views, lambda views: display.table(headings, map(row_of, views), if_empty))
    warn_of_stale(session, remarks.stale)
    warn_of_stranded(session, remarks.stranded)
    _warn_of_off(session, remarks.off_ids)


class _Remarks:
    """What is to be said below a list, gathered as its Tasks pass by."""

    def __init__(self) -> None:
        self.stale = 0
        self.stranded: list[TriggerView] = []
        self.off_ids: list[str] = []

    def note(self, view: TaskView) -> TaskView:
        """Take note of a Task, and return it."""
        self.stale += view.state == "stale"
        self.stranded += [trigger for trigger in view.triggers if trigger.stranding]
        self.off_ids += _off_ids(view)
        return view


def _filter(*, only: TaskFilter | None, failing: bool, missed: bool) -> TaskFilter:
    """Return the filter that the flags ask for."""
    if not (failing or missed):
        return only or "current"
    if only:
        first = "--archived" if only == "archived" else "--pinned"
        second = "--failing" if failing else "--missed"
        raise click.UsageError(f"{first} and {second} contradict each other; give only one.")
    if failing and missed:
        return "failing_or_missed"
    return "failing" if failing else "missed"


def _none_found(only: TaskFilter, *, searched: bool) -> str:
    if words := _WORDS_OF_FILTER.get(only):
        return f"No such Task {words}." if searched else f"No Task {words}."
    if searched:
        return "No Task matches."
    return hints.sentence("No Tasks. `ql3 task add --help` shows how to add one.")


def _task_row(session: Session, view: TaskView) -> tuple[object, ...]:
    return (
        view.task_id,
        State(view.shown_state),
        "; ".join(filter(None, map(_schedule, view.triggers))),
        display.relative(view.next_at_ms, session.now_ms),
        State(view.recent_runs[0].state if view.recent_runs else ""),
        view.name if view.name != view.task_id else "",
    )


def _schedule(trigger: TriggerView) -> str:
    """Return a Trigger's schedule. A viewer sees none, but is still told of one that is off."""
    schedule = phrase(trigger.spec) if trigger.spec else ""
    return f"{schedule or trigger.trigger_id} (off)" if trigger.state == "disabled" else schedule


def _off_ids(view: TaskView) -> list[str]:
    """Return the Triggers that are off although their Task is enabled."""
    triggers = view.triggers if view.enabled else []
    return [trigger.trigger_id for trigger in triggers if trigger.state == "disabled"]


def _warn_of_off(session: Session, off_ids: list[str]) -> None:
    """Say how to switch on the Triggers of enabled Tasks, since `task enable` does not."""
    if not off_ids or session.json:
        return
    if len(off_ids) == 1:
        remark = hints.sentence(
            "The Trigger {trigger} is off. `ql3 trigger enable {trigger}` switches it on.",
            trigger=off_ids[0],
        )
    else:
        remark = hints.sentence(
            "{count} Triggers are off. `ql3 trigger enable ID` switches one on.", count=len(off_ids)
        )
    note(display.printable(remark))


@click.command(cls=Command)
@task_argument
def show(session: Session, task_id: str) -> None:
    """Show a Task with its Triggers."""
    view = session.call(catalog.show_task, catalog.TaskRef(task_id=task_id))
    session.show(view, lambda: details_with_gaps(session, view))
    warn_of_stale(session, sum(trigger.stale for trigger in view.triggers))
    warn_of_stranded(session, view.triggers)
    _warn_of_off(session, _off_ids(view))


@click.command(cls=Command)
@click.argument("task_id", metavar="[ID]", required=False, shell_complete=task_ids)
@click.option(
    "--since",
    metavar="30d|TIME",
    help="How far back to look, or a day or time to start at. By default, 30d.",
)
@click.option("--label", metavar="K[=V]", help="List only the Tasks with this label.")
@click.option(
    "--runs",
    type=int,
    metavar="N",
    help="How many of each Task's newest Runs to look at. By default, 10,000.",
)
def stats(session: Session, task_id: str | None, **given: Any) -> None:
    """Show the success rate and duration percentiles of a Task, or of each.

    \b
    ql3 task stats
    ql3 task stats backup --since 90d

    A Run counts once, by its last Attempt. Durations are those of the successes.
    """
    from ql3.cli import task_stats as printing
    from ql3.operations.runs import task_stats

    stated = {name: value for name, value in given.items() if value is not None}
    request = task_stats.StatsRequest(task_id=task_id, timezone=session.zone_name, **stated)
    found = list(session.client.every(task_stats.stats, request))
    if task_id is None:
        session.show(found, lambda: printing.table(session, found, request.runs))
    else:
        session.show(found[0], lambda: printing.details(session, found[0], request.runs))
