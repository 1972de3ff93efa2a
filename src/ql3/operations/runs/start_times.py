"""The due time that a start names, and what has become of that time already."""

from datetime import tzinfo
from itertools import islice

from msgspec.structs import replace

from ql3.model import zones
from ql3.model.errors import Invalid, error_context
from ql3.model.runs.admission import RunRequest
from ql3.model.schedules.due_times import DueTimes
from ql3.model.spans import Span, iso_time, parse_instant, parse_span
from ql3.model.tasks.heads import is_removed
from ql3.model.units import moment
from ql3.operations.operation import Call
from ql3.operations.runs import missing_parents
from ql3.operations.runs.repetitions import repetitions
from ql3.store import definitions, due_times, parents
from ql3.store.backfill_scans import Part

_TIMES_NAMED = 4


def for_time(
    call: Call, request: RunRequest, text: str, *, fallback_zone: str
) -> tuple[RunRequest, list[str]]:
    """Return a request for the due time that a text names, and the warnings about that time.

    A follower's request follows its upstream's success for that time.
    """
    task_id = request.task.task_id
    with error_context("timezone"):
        zone = zones.zone(task_zone(call, task_id) or fallback_zone)
    times = due_times.of_task(call.db, call.schemas, call.key(task_id))
    triggers = definitions.triggers_of_task(call.db, call.key(task_id))
    has_triggers = not all(map(is_removed, triggers))
    due_ms = _due_time(call, task_id, text, times, zone, has_triggers=has_triggers)

    awaited = parents.awaited_by(triggers, call.schemas)
    request = parents.follow(call.db, replace(request, due_at_ms=due_ms), awaited)
    warnings = repetitions(call, task_id, due_ms)
    if awaited and request.followed is None:
        part = Part("run", first_ms=due_ms, last_ms=due_ms)
        warnings += missing_parents.among(call, task_id, times, [part], zone).sentences
    return request, warnings


def _due_time(
    call: Call, task_id: str, text: str, times: DueTimes, zone: tzinfo, *, has_triggers: bool
) -> int:
    """Return the past due time that a text names. A Task without a schedule takes any time."""
    span = parse_span(text, call.now_ms, zone)
    _check_past(call, span.first_ms, zone)
    if span.is_day:
        found = list(islice(times.between(span.first_ms, span.last_ms), _TIMES_NAMED + 1))
    else:
        found = [ms for ms in sorted({span.first_ms, span.last_ms}) if times.includes(ms)]

    if len(found) == 1:
        (due_ms,) = found
    elif found and span.is_day:
        raise _several_that_day(task_id, span, found, zone)
    elif not found and has_triggers and times.began_ms is not None:
        raise _not_due(call, task_id, times, span, zone)
    else:
        due_ms = span.first_ms if span.is_day else parse_instant(text, call.now_ms, zone)
    _check_past(call, due_ms, zone)
    return due_ms


def task_zone(call: Call, task_id: str) -> str | None:
    """Return the zone of a Task's first schedule that has one, or else that of its upstream."""
    task_ids = [task_id]
    for current_id in task_ids:  # The list grows as the walk goes up the chain.
        for current in definitions.triggers_of_task(call.db, call.key(current_id)):
            trigger = current.stored.intact()
            if trigger is None or is_removed(current):
                continue
            if "timezone" in trigger.spec.config:
                return str(trigger.spec.config["timezone"])
            upstream_id = current.head.upstream_task_id
            if upstream_id and upstream_id not in task_ids:
                task_ids.append(upstream_id)
    return None


def _check_past(call: Call, at_ms: int, zone: tzinfo) -> None:
    if at_ms > call.now_ms:
        raise Invalid(
            "{time} has not come yet; a Run can only be for a time that has",
            time=iso_time(at_ms, zone),
        )


def _several_that_day(task_id: str, day: Span, found: list[int], zone: tzinfo) -> Invalid:
    named = [iso_time(ms, zone) for ms in found[:_TIMES_NAMED]]
    if len(found) > _TIMES_NAMED:
        named.append("…")
    return Invalid(
        "{task} has several due times on {day}; name one ({times}), or run those that have not "
        "succeeded with `ql3 backfill start {task} --from {first} --to {last}`",
        task=task_id,
        day=moment(day.first_ms, zone).date().isoformat(),
        times=", ".join(named),
        first=iso_time(day.first_ms, zone),
        last=iso_time(day.last_ms, zone),
    )


def _not_due(call: Call, task_id: str, times: DueTimes, span: Span, zone: tzinfo) -> Invalid:
    neighbours = (times.before(span.first_ms), times.after(span.first_ms))
    nearest = [iso_time(ms, zone) for ms in neighbours if ms is not None and ms <= call.now_ms]
    if not nearest:
        return Invalid("{task} has had no due time yet", task=task_id)
    return Invalid(
        "{task} was not due then; the nearest of its due times: {times}",
        task=task_id,
        times=", ".join(nearest),
    )
