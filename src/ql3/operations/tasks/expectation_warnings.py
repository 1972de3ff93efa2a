"""Warns of a change after which an expectation is bound to be broken, or can never be."""

from collections import defaultdict
from collections.abc import Iterator

from ql3.model.fields import pages
from ql3.model.messages import Message
from ql3.model.schedules.due_times import BEGINNING_MS, END_MS, DueTimes, Period
from ql3.model.schedules.schedule import Schedule
from ql3.model.tasks.heads import is_on, schedule_of
from ql3.model.tasks.plans import Plan, TaskChange, TriggerChange
from ql3.model.units import YEAR, format_duration
from ql3.operations.operation import Call
from ql3.store import definitions, expectations
from ql3.store.database import Key
from ql3.store.expectation_changes import stated

_MAX_WARNINGS = 10
_MOST_STEPS = 400
"""How many expected spans ahead a schedule is searched for a longer gap."""


def warnings(call: Call, plan: Plan) -> list[str]:
    """Return the warnings about a Plan. Ask before it is written."""
    found = [warning for change in plan.tasks for warning in _of_options(change)]
    found += _of_schedules(call, plan)
    return found


def cut(found: list[str]) -> list[str]:
    """Return a bounded number of those warnings, and one that counts the rest."""
    if len(found) <= _MAX_WARNINGS:
        return found
    more = Message("{count:,} more warnings about expectations", count=len(found) - _MAX_WARNINGS)
    return [*found[:_MAX_WARNINGS], more]


def _of_options(change: TaskChange) -> Iterator[str]:
    task = change.task
    success_ms = stated(change, "expectSuccessMs")
    duration_ms = stated(change, "expectDurationMs")
    timeout_ms = stated(change, "timeoutMs")
    if duration_ms and timeout_ms and duration_ms >= timeout_ms and change.action != "disable":
        yield Message(
            "{task} is stopped after {timeout}, so no Run of it will be reported for taking over "
            "{limit}",
            task=task.task_id,
            timeout=format_duration(timeout_ms),
            limit=format_duration(duration_ms),
        )
    if success_ms and not task.enabled:
        yield Message(
            "{task} is disabled but still expects a success every {limit}, so it will be reported. "
            "Archive it, cover it with a Blackout, or take the expectation away",
            task=task.task_id,
            limit=format_duration(success_ms),
        )


def _of_schedules(call: Call, plan: Plan) -> Iterator[str]:
    """Warn of each Task whose schedule leaves a gap that is as long as its expectation."""
    planned: defaultdict[Key, list[TriggerChange]] = defaultdict(list)
    for change in plan.triggers:
        planned[call.key(change.trigger.task_id)].append(change)
    limits = _expected_spans(call, plan)
    gaps: dict[tuple[str, int], int | None] = {}
    for keys in pages(list(limits)):
        stored = definitions.triggers_of(call.db, keys)
        for key in keys:
            revisions = {
                trigger.head.trigger_id: schedule_of(trigger.stored, call.schemas)
                for trigger in stored[key]
                if is_on(trigger)
            }
            for change in planned[key]:
                earlier = revisions.pop(change.trigger.trigger_id, None)
                if change.trigger.enabled:
                    revisions[change.trigger.trigger_id] = change.schedule or earlier
            schedules = [each for each in revisions.values() if each and not each.event]
            if not schedules or len(schedules) < len(revisions):
                continue  # Nothing says when an event, or a start by hand, will come.
            # The Tasks of a large manifest have few different schedules.
            question = repr(schedules), limits[key]
            if question not in gaps:
                gaps[question] = _gap_ms(schedules, limits[key], call.now_ms)
            if gap_ms := gaps[question]:
                yield Message(
                    "{task} expects a success every {limit}, but its schedule has a gap of {gap}, "
                    "so it will be reported although nothing is wrong. Expect more than the gap "
                    "plus a Run's time",
                    task=key[1],
                    limit=format_duration(limits[key]),
                    gap=format_duration(gap_ms),
                )


def _expected_spans(call: Call, plan: Plan) -> dict[Key, int]:
    """Return how often a success is expected of the Tasks that a Plan defines or reschedules."""
    changed = {change.key: change for change in plan.tasks}
    rescheduled = {
        call.key(change.trigger.task_id) for change in plan.triggers if change.action != "repin"
    }
    spans = {key: stated(each, "expectSuccessMs") for key, each in changed.items()}
    for keys in pages(sorted(rescheduled - changed.keys())):
        stored = expectations.of_tasks(call.db, keys)
        spans |= {key: expectation.success_ms for key, expectation in stored.items()}
    return {key: span_ms for key, span_ms in spans.items() if span_ms}


def _gap_ms(schedules: list[Schedule], limit_ms: int, now_ms: int) -> int | None:
    """Return the first gap between coming due times that is no shorter than a limit."""
    times = DueTimes(
        [
            Period(trigger_id="", first_ms=BEGINNING_MS, last_ms=END_MS, times=schedule.calendar)
            for schedule in schedules
        ]
    )
    due_ms = times.after(now_ms)
    for _ in range(_MOST_STEPS):
        if due_ms is None or due_ms > now_ms + YEAR:
            break
        last_in_time_ms = times.before(due_ms + limit_ms)
        if last_in_time_ms == due_ms:
            next_ms = times.after(due_ms)
            return None if next_ms is None else next_ms - due_ms
        due_ms = last_in_time_ms
    return None
