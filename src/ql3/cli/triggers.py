"""`ql3 trigger`."""

import gc
from collections.abc import Iterator
from typing import Any

import click

from ql3.cli import display, flags
from ql3.cli.change_display import report
from ql3.cli.completion import task_argument, task_ids
from ql3.cli.display import State
from ql3.cli.session import Group, Session
from ql3.cli.task_display import warn_of_stale, warn_of_stranded
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.timing import Timing, TriggerOptions, phrase
from ql3.operations.operation import PageRequest
from ql3.operations.tasks import catalog, histories, triggers
from ql3.operations.tasks.catalog import TriggerView

trigger_argument = click.argument("trigger_id", metavar="ID", shell_complete=task_ids)


@click.group(cls=Group)
def trigger() -> None:
    """Add, change and repin Triggers: when to run.

    Wherever a Trigger's id is asked for, its Task's id works too.
    """


@trigger.command()
@task_argument
@click.option("--id", "trigger_id", help="The Trigger's id. By default the Task's, with a number.")
@flags.timing
@click.option("--disabled", is_flag=True, help="Create it switched off.")
def add(
    session: Session, task_id: str, trigger_id: str | None, disabled: bool, **given: Any
) -> None:
    """Give the Task ID another Trigger.

    \b
    ql3 trigger add backup --cron '0 15 * * SAT' --id weekend
    ql3 trigger add backup --boot
    """
    values = flags.timed_values(session, given)
    flags.fill_in_timezone(session, values)
    options = TriggerOptions(**values, enabled=not disabled)
    request = triggers.AddTrigger(task_id=task_id, trigger_id=trigger_id, options=options)
    report(session, session.call(triggers.add, request), task_id)


@trigger.command()
@trigger_argument
@flags.timing
def edit(session: Session, trigger_id: str, **given: Any) -> None:
    """Change a Trigger's schedule, zone or misfire policy."""
    values = flags.timed_values(session, given)
    request = triggers.EditTrigger(
        trigger_id=trigger_id,
        options=Timing(**values),
        default_timezone=flags.default_timezone(session, values),
    )
    report(session, session.call(triggers.edit, request))


@trigger.command()
@trigger_argument
def enable(session: Session, trigger_id: str) -> None:
    """Switch a Trigger on, pinned to its Task's current revision."""
    report(session, session.call(triggers.enable, triggers.TriggerWrite(trigger_id=trigger_id)))


@trigger.command()
@trigger_argument
def disable(session: Session, trigger_id: str) -> None:
    """Switch a Trigger off."""
    report(session, session.call(triggers.disable, triggers.TriggerWrite(trigger_id=trigger_id)))


@trigger.command()
@trigger_argument
def remove(session: Session, trigger_id: str) -> None:
    """Switch a Trigger off and hide it. Its history stays."""
    report(session, session.call(triggers.remove, triggers.TriggerWrite(trigger_id=trigger_id)))


@trigger.command()
@click.argument("trigger_id", metavar="[ID]", required=False, shell_complete=task_ids)
@click.option("--all", "everything", is_flag=True, help="Every stale Trigger of the Project.")
def repin(session: Session, trigger_id: str | None, everything: bool) -> None:
    """Make a stale Trigger fire again, with its Task's current revision."""
    if everything == (trigger_id is not None):
        raise click.UsageError("Give an id, or --all.")
    # Nothing here makes cycles, and scanning a large Plan again and again would double the time.
    gc.disable()
    report(session, session.call(triggers.repin, triggers.Repin(trigger_id=trigger_id)))


@trigger.command("list")
@click.option("--task", "task_id", metavar="ID", shell_complete=task_ids, help="Only this Task's.")
def list_triggers(session: Session, task_id: str | None) -> None:
    """List Triggers."""
    if task_id is None:
        views = list(session.client.every(catalog.search_triggers, PageRequest()))
    else:
        views = session.call(catalog.show_task, catalog.TaskRef(task_id=task_id)).triggers
    headings = ("TRIGGER", "STATE", "TASK", "SCHEDULE", "NEXT")
    rows = (
        (
            view.trigger_id,
            State(view.state),
            view.task_id,
            phrase(view.spec) if view.spec else None,
            session.time(view.next_at_ms),
        )
        for view in views
    )
    session.show(views, lambda: display.table(headings, rows, "No Triggers."))
    warn_of_stale(session, sum(view.stale for view in views))
    warn_of_stranded(session, views)


@trigger.command()
@trigger_argument
def show(session: Session, trigger_id: str) -> None:
    """Show a Trigger's full definition."""
    view = session.call(catalog.show_trigger, catalog.TriggerRef(trigger_id=trigger_id))
    session.show(view, lambda: _details(session, view))
    warn_of_stale(session, view.stale)
    warn_of_stranded(session, [view])


def _details(session: Session, view: TriggerView) -> Iterator[str]:
    assert view.spec
    schedule = phrase(view.spec)
    in_words = schedule_kinds.describe(view.spec)
    return display.facts(
        ("Trigger", f"{view.trigger_id}, revision {view.revision}"),
        ("State", State(view.state)),
        ("Pins", f"{view.task_id}, revision {view.task_revision}"),
        ("Schedule", schedule),
        ("In words", in_words if in_words != schedule else None),
        ("Misfire", view.spec.config.get("misfirePolicy")),
        ("Next", session.time(view.next_at_ms)),
    )


@trigger.command()
@trigger_argument
def history(session: Session, trigger_id: str) -> None:
    """List a Trigger's revisions, newest first."""
    request = histories.TriggerHistory(trigger_id=trigger_id)
    revisions = session.call(histories.trigger_history, request)
    while revisions[-1].revision > 1:
        request.at_most = revisions[-1].revision - 1
        revisions += session.call(histories.trigger_history, request)
    states = {True: "enabled", False: "disabled", None: "damaged"}
    headings = ("REVISION", "TIME", "BY", "STATE", "PINS", "SCHEDULE")
    rows = (
        (
            revision.revision,
            session.time(revision.at_ms),
            revision.user_id,
            State(states[revision.enabled]),
            revision.task_revision,
            phrase(revision.spec) if revision.spec else None,
        )
        for revision in revisions
    )
    session.show(revisions, lambda: display.table(headings, rows))
