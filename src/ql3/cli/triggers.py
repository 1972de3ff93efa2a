"""`ql3 trigger`."""

import gc
from collections.abc import Iterator
from typing import Any

import click

from ql3.cli import display, flags
from ql3.cli.completion import task_argument, task_ids
from ql3.cli.display import State
from ql3.cli.session import Group, Session
from ql3.cli.tasks import report, warn_of_stale
from ql3.model.schedules.schedule_kinds import SCHEDULES
from ql3.model.schedules.timing import Timing, TriggerOptions, phrase
from ql3.operations.operation import PageRequest
from ql3.operations.tasks import catalog, triggers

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
    stated = flags.stated(given)
    flags.settle_zone(session, stated)
    options = TriggerOptions(**stated, enabled=not disabled)
    request = triggers.AddTrigger(task_id=task_id, trigger_id=trigger_id, options=options)
    report(session, session.call(triggers.add, request), task_id)


@trigger.command()
@trigger_argument
@flags.timing
def edit(session: Session, trigger_id: str, **given: Any) -> None:
    """Change a Trigger's schedule, zone or misfire policy."""
    stated = flags.stated(given)
    zone = session.zone_name if "cron" in stated and "timezone" not in stated else None
    request = triggers.EditTrigger(
        trigger_id=trigger_id, options=Timing(**stated), default_timezone=zone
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
    gc.disable()  # As in `apply`.
    report(session, session.call(triggers.repin, triggers.Repin(trigger_id=trigger_id)))


@trigger.command("list")
@click.option("--task", "task_id", metavar="ID", shell_complete=task_ids, help="Only this Task's.")
def list_triggers(session: Session, task_id: str | None) -> None:
    """List Triggers."""
    if task_id is None:
        found = list(session.client.every(catalog.search_triggers, PageRequest()))
    else:
        found = session.call(catalog.show_task, catalog.TaskRef(task_id=task_id)).triggers
    rows = (
        (
            each.trigger_id,
            State(each.state),
            each.task_id,
            each.spec and phrase(each.spec),
            session.time(each.next_at_ms),
        )
        for each in found
    )
    session.show(
        found,
        lambda: display.table(
            ("TRIGGER", "STATE", "TASK", "SCHEDULE", "NEXT"), rows, "No Triggers."
        ),
    )
    warn_of_stale(session, sum(each.stale for each in found))


@trigger.command()
@trigger_argument
def show(session: Session, trigger_id: str) -> None:
    """Show a Trigger's full definition."""
    view = session.call(catalog.show_trigger, catalog.TriggerRef(trigger_id=trigger_id))

    def lines() -> Iterator[str]:
        assert view.spec
        in_words = (
            "expression" in view.spec.config and SCHEDULES.read(view.spec).calendar.describe()
        )
        return display.facts(
            ("Trigger", f"{view.trigger_id}, revision {view.revision}"),
            ("State", State(view.state)),
            ("Pins", f"{view.task_id}, revision {view.task_revision}"),
            ("Schedule", phrase(view.spec)),
            ("In words", in_words or None),
            ("Misfire", view.spec.config.get("misfirePolicy")),
            ("Next", session.time(view.next_at_ms)),
        )

    session.show(view, lines)
    warn_of_stale(session, view.stale)


@trigger.command()
@trigger_argument
def history(session: Session, trigger_id: str) -> None:
    """List a Trigger's revisions, newest first."""
    found = session.call(
        catalog.trigger_history, request := catalog.TriggerHistory(trigger_id=trigger_id)
    )
    while found[-1].revision > 1:
        request.at_most = found[-1].revision - 1
        found += session.call(catalog.trigger_history, request)
    states = {True: "enabled", False: "disabled", None: "damaged"}
    rows = (
        (each.revision, session.time(each.at_ms), each.user_id, State(states[each.enabled]), each.task_revision,
         each.spec and phrase(each.spec))
        for each in found
    )  # fmt: skip
    session.show(
        found, lambda: display.table(("REVISION", "TIME", "BY", "STATE", "PINS", "SCHEDULE"), rows)
    )
