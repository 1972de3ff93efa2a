"""How commands show a Task, and the result of a change to Tasks or Triggers."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ql3.cli import display, sharing
from ql3.cli.display import State
from ql3.cli.session import Session, note
from ql3.model import hints
from ql3.model.schedules.timing import phrase
from ql3.model.tasks.command_text import command_line
from ql3.model.tasks.options import TASK_OPTIONS, TaskOptions
from ql3.operations.tasks import catalog
from ql3.operations.tasks.catalog import TaskView, TriggerView
from ql3.operations.tasks.changes import ChangeResult
from ql3.operations.tasks.reach import Reach

_SHOWN_ELSEWHERE = ("command", "sandbox", "needs_job_user", "folders", "read", "write")
_RECENT_RUNS_SHOWN = 5
_STOPPED_TRIGGERS_SHOWN = 10


def report(
    session: Session, result: ChangeResult, task_id: str | None = None, *, listed: int | None = None
) -> None:
    """Show what changed, the Task after the change, and whatever stopped."""

    def lines() -> Iterator[str]:
        yield from display.changes(result, listed)
        if task_id is not None and result.changes:
            yield ""
            view = session.call(catalog.show_task, catalog.TaskRef(task_id=task_id))
            yield from details(session, view)

    session.show(result, lines)
    print_warnings(result.warnings, listed)
    if result.stale:
        stale = ", ".join(result.stale[:_STOPPED_TRIGGERS_SHOWN])
        if len(result.stale) > _STOPPED_TRIGGERS_SHOWN:
            stale += f" and {len(result.stale) - _STOPPED_TRIGGERS_SHOWN:,} more"
        if task_id is None:
            repin = hints.command("ql3 trigger repin --all")
        else:
            repin = hints.command("ql3 trigger repin {task}", task=task_id)
        note(display.printable(f"Stale, and not firing: {stale}. `{repin}` mends that."))
    sharing.offer(session, result.shareable)


def print_warnings(warnings: list[str], listed: int | None) -> None:
    """Print the first `listed` warnings, or all, and count the rest."""
    for warning in warnings[:listed]:
        note(f"Warning: {display.printable(warning)}")
    if listed and len(warnings) > listed:
        note(f"And {len(warnings) - listed:,} more warnings.")


def warn_of_stale(session: Session, count: int) -> None:
    """Say below a list how many of its rows are stale."""
    if count and not session.json:
        remark = hints.sentence(
            "{count} stale, and not firing. `ql3 trigger repin ID` mends one; `--all` mends all.",
            count=count,
        )
        note(remark)


def warn_of_stranded(session: Session, triggers: list[TriggerView]) -> None:
    """Say below a list what its stranded Triggers wait for."""
    if session.json:
        return
    found = [trigger.stranding for trigger in triggers if trigger.stranding]
    for finding in found[:_STOPPED_TRIGGERS_SHOWN]:
        note("\n".join(display.finding(finding)))
    if len(found) > _STOPPED_TRIGGERS_SHOWN:
        note(f"And {len(found) - _STOPPED_TRIGGERS_SHOWN:,} more are stranded.")


def details(session: Session, view: TaskView) -> Iterator[str]:
    """Yield the lines of `task show`."""
    options = view.options or TaskOptions()
    recent_runs = view.recent_runs[:_RECENT_RUNS_SHOWN]
    yield from display.facts(
        ("Task", f"{view.task_id}, revision {view.revision}"),
        ("State", State(view.shown_state)),
        ("Command", command_line(options.command or "")),
        *_option_facts(options),
        *reach_facts(view.reach),
        *(("Trigger", _trigger_line(session, trigger)) for trigger in view.triggers),
        ("Blackouts", ", ".join(view.blackouts)),
        ("Heard on", ", ".join(view.heard_on)),
        ("From", view.source),
        ("Recent Runs", ", ".join(f"{run.run_id} {run.shown_state}" for run in recent_runs)),
        ("Success due by", session.time(view.success_due_at_ms)),
    )
    for breach in view.breaches:
        with suppress(KeyError):  # A newer server's sentence keeps its times in UTC.
            breach = breach.worded(session.zone)
        yield from display.finding(breach, prefix="\n")


def details_with_gaps(session: Session, view: TaskView) -> Iterator[str]:
    """Yield a Task's details, and where nobody would hear of its problems."""
    yield from details(session, view)
    for gap in view.routing_gaps:
        yield from display.finding(gap, prefix="\n")


def reach_facts(reach: Reach | None) -> Iterator[tuple[str, object]]:
    """Yield the lines that say what a job may reach."""
    if reach:
        yield "Sandbox", reach.summary
        yield "Reads", "; ".join(reach.reads)
        yield "Writes", "; ".join(reach.writes)


def _option_facts(options: TaskOptions) -> Iterator[tuple[str, object]]:
    for name in TASK_OPTIONS:
        value = getattr(options, name)
        if value and name not in _SHOWN_ELSEWHERE:
            yield name.replace("_", " ").capitalize(), _option_text(msgspec.to_builtins(value))


def _option_text(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_option_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return " ".join(_option_text(item) for item in value)
    return "yes" if value is True else str(value)


def _trigger_line(session: Session, trigger: TriggerView) -> str:
    parts = [trigger.trigger_id]
    if trigger.spec:
        parts.append(phrase(trigger.spec))
    if trigger.next_at_ms:
        parts.append(f"next {session.time(trigger.next_at_ms)}")
    else:
        parts.append(State(trigger.state))
    if trigger.waiting_events:
        parts.append(f"{trigger.waiting_events} still to follow")
    return "  ".join(parts)
