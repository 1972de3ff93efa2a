"""How commands show a Task, and warn of Triggers that have stopped."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ql3.cli import display
from ql3.cli.display import State
from ql3.cli.session import Session, note
from ql3.model import hints
from ql3.model.schedules.timing import phrase
from ql3.model.tasks.command_text import command_line
from ql3.model.tasks.options import TASK_OPTIONS, TaskOptions
from ql3.operations.tasks.catalog import TaskView, TriggerView

_SHOWN_ELSEWHERE = ("command", "sandbox", "needs_job_user", "folders", "read", "write")
_RECENT_RUNS_SHOWN = 5
STOPPED_TRIGGERS_SHOWN = 10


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
    for finding in found[:STOPPED_TRIGGERS_SHOWN]:
        note("\n".join(display.finding(finding)))
    if len(found) > STOPPED_TRIGGERS_SHOWN:
        note(f"And {len(found) - STOPPED_TRIGGERS_SHOWN:,} more are stranded.")


def details(session: Session, view: TaskView) -> Iterator[str]:
    """Yield the lines of `task show`."""
    options = view.options or TaskOptions()
    recent_runs = view.recent_runs[:_RECENT_RUNS_SHOWN]
    yield from display.facts(
        ("Task", f"{view.task_id}, revision {view.revision}"),
        ("State", State(view.shown_state)),
        ("Command", command_line(options.command or "")),
        *_option_facts(options),
        *display.reach_facts(view.reach),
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
