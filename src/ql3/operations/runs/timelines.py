"""Due times laid out over time: a Task's record, the Project's day, and a schedule's future."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Annotated, Literal

from msgspec import Meta

from ql3.model import findings
from ql3.model.fields import END, MAX_INTEGER, PAGE, PageSize, Record
from ql3.model.findings import Finding
from ql3.model.runs.run import FAILURES, Run
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.timing import Timing
from ql3.model.specs import Spec
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import CurrentTrigger, TriggerHead
from ql3.model.units import DAY, HOUR
from ql3.operations.operation import Call, Page, Request, operation
from ql3.operations.runs import explanations
from ql3.operations.runs.explanations import ZonedRequest
from ql3.store import definitions, health, runs, skips, timelines

LANES = 8
_SAMPLED_PER_HOUR = 60
_STATES_WITHOUT_ROWS = ("paused", "stale", "disabled", "damaged", "no_daemon")

Hour = Literal["quiet", "due", "ran", "skipped", "failed"]


class ReadRecord(ZonedRequest, kw_only=True):
    task_id: str
    after: Annotated[str, Meta(pattern=f"^([0-9]{{1,15}}:[0-9]{{1,16}})?{END}")] = ""
    limit: PageSize = 25


class HistoryEntry(Record):
    """A Run, or a span of due times that share one reason for having none."""

    first_ms: int
    last_ms: int
    finding: Finding
    run: Run | None = None


class Lane(Record):
    task_id: str
    hours: list[Hour]


class Day(Record):
    first_hour_ms: int
    lanes: list[Lane]


class PreviewSchedule(Request, kw_only=True):
    options: Timing


class Previewed(Record):
    spec: Spec
    sentence: str
    times_ms: list[int]
    warnings: list[str]


@operation("task.record", "run.read")
def record(call: Call, request: ReadRecord) -> Page[HistoryEntry]:
    """Every due time of a Task with its Run or its reason, and its manual Runs, newest first."""
    key, limit, zone = call.key(request.task_id), request.limit, request.zone()
    definitions.task(call.db, *key)
    until_ms, before_run = (
        map(int, request.after.split(":")) if request.after else (call.now_ms, MAX_INTEGER)
    )
    own = [_of_run(call, run) for run in runs.page(call.db, *key, None, before_run, limit + 1)]
    since_ms = min(each.first_ms for each in own) if len(own) > limit else 0
    spans = []
    for trigger in definitions.triggers_of(call.db, [key])[key]:
        for skip in skips.of_trigger(
            call.db, call.key(trigger.head.trigger_id), until_ms, limit + 2
        ):
            spans.append(
                HistoryEntry(skip.first_ms, skip.last_ms, findings.of_skip(skip, skip.last_ms))
            )
        spans += _idle_spans(call, trigger.head, since_ms, until_ms, limit + 1)
    spans = sorted(
        (span for span in spans if span.last_ms <= until_ms), key=lambda span: span.last_ms
    )
    # Runs keep the order of their ids and spans that of their times, so that one cursor can resume both.
    merged: list[HistoryEntry] = []
    while own or spans:
        take_run = not spans or (own and own[0].last_ms >= spans[-1].last_ms)
        tied = not take_run and bool(merged) and spans[-1].last_ms == until_ms + 1
        if len(merged) >= limit and not tied:
            return Page(merged, f"{max(0, until_ms)}:{before_run}")
        merged.append(occasion := own.pop(0) if take_run else spans.pop())
        occasion.finding = occasion.finding.worded(zone)
        until_ms, before_run = (
            (until_ms, occasion.run.run_id) if occasion.run else (occasion.last_ms - 1, before_run)
        )
    return Page(merged, None)


def _of_run(call: Call, run: Run) -> HistoryEntry:
    at_ms = run.scheduled_for_ms or run.created_at_ms
    return HistoryEntry(at_ms, at_ms, explanations.of_run(call, run), run)


def _idle_spans(
    call: Call, head: TriggerHead, since_ms: int, until_ms: int, limit: int
) -> list[HistoryEntry]:
    """Between two revisions a Trigger has one state, so one due time speaks for all of that stretch."""
    # A stretch is judged at its own end, even beyond the cursor. Otherwise the next page would list it again.
    edges = {call.now_ms}.union(
        *(_revised_at(call, head, before_ms) for before_ms in {call.now_ms, until_ms})
    )
    spans: list[HistoryEntry] = []
    last_due_ms = call.now_ms
    for end_ms, start_ms in pairwise(sorted(edges, reverse=True)):
        if len(spans) > limit or end_ms < since_ms:
            break
        if start_ms >= min(until_ms, last_due_ms):
            continue
        last_due_ms, _ = explanations.last_due(
            call, head, end_ms
        )  # Many edits may lie between two due times.
        found = explanations.explain(call, head, end_ms) if last_due_ms > start_ms else None
        if (
            found
            and found.code in _STATES_WITHOUT_ROWS
            and (due_ms := found.due_at_ms or 0) > start_ms
        ):
            unreached = found.code in ("damaged", "no_daemon") and head.next_at_ms
            spans.append(HistoryEntry(min(unreached or start_ms, due_ms), due_ms, found))
    return spans


def _revised_at(call: Call, head: TriggerHead, before_ms: int) -> set[int]:
    own = definitions.revisions(
        call.db, Trigger, call.key(head.trigger_id), effective_before_ms=before_ms, limit=PAGE
    )
    its = definitions.revisions(
        call.db, Task, call.key(head.task_id), effective_before_ms=before_ms, limit=PAGE
    )
    return {each.effective_at_ms for each in own} | {each.effective_at_ms for each in its}


@operation("timeline", "run.read")
def day(call: Call, request: Request) -> Day:
    """The past and next 24 hours of the Tasks that are due next, hour by hour."""
    first_ms = call.now_ms // HOUR * HOUR - DAY
    keys = [call.key(head.trigger_id) for head in health.upcoming(call.db, call.project_id, LANES)]
    lanes: dict[str, list[Hour]] = {}
    for _, trigger in sorted(definitions.triggers(call.db, keys).items()):
        hours = lanes.setdefault(trigger.head.task_id, ["quiet"] * 49)
        for at_ms, state in (
            *_future(call, trigger, first_ms + 49 * HOUR),
            *_past(call, trigger, first_ms),
        ):
            if 0 <= (hour := (at_ms - first_ms) // HOUR) < len(hours):
                hours[hour] = max(
                    hours[hour], state, key=("quiet", "due", "ran", "skipped", "failed").index
                )
    return Day(first_ms, [Lane(*each) for each in lanes.items()])


def _past(call: Call, trigger: CurrentTrigger, first_ms: int) -> list[tuple[int, Hour]]:
    key, before_ms = call.key(trigger.head.trigger_id), call.now_ms + 1
    found: list[tuple[int, Hour]] = []
    # A job that runs every second is judged by the last Runs of each hour.
    while marks := timelines.marks(call.db, key, first_ms, before_ms, _SAMPLED_PER_HOUR):
        hours = {(at_ms // HOUR * HOUR, state) for at_ms, state in marks}
        found += [(at_ms, "failed" if state in FAILURES else "ran") for at_ms, state in hours]
        oldest_hour = marks[-1][0] // HOUR * HOUR
        one_hour = marks[0][0] < oldest_hour + HOUR
        before_ms = (
            first_ms
            if len(marks) < _SAMPLED_PER_HOUR
            else oldest_hour
            if one_hour
            else marks[-1][0]
        )
    for skip in skips.of_trigger(call.db, key, call.now_ms, 48):
        if skip.last_ms >= first_ms:
            times = _hourly(call, trigger, skip.first_ms, first_ms, skip.last_ms)
            found += [(at_ms, "skipped") for at_ms in (*times, skip.last_ms)]
    return found


def _future(call: Call, trigger: CurrentTrigger, end_ms: int) -> list[tuple[int, Hour]]:
    return [
        (at_ms, "due")
        for at_ms in _hourly(call, trigger, trigger.head.next_at_ms, call.now_ms + 1, end_ms)
    ]


def _hourly(
    call: Call, trigger: CurrentTrigger, due_ms: int | None, since_ms: int, end_ms: int
) -> Iterator[int]:
    """From `due_ms` on, one due time of each hour in a span. A role that may not see the schedule gets only that."""
    stored = trigger.stored.intact()
    visible = (
        stored
        and call.rights.allows("task.update")
        and stored.spec.schema in call.schemas.schedules.descriptors
    )
    calendar = call.schemas.schedules.read(stored.spec).calendar if stored and visible else None
    while due_ms is not None and due_ms < end_ms:
        if due_ms >= since_ms:
            yield due_ms
        from_ms = due_ms // HOUR * HOUR + HOUR if due_ms >= since_ms else since_ms
        due_ms = calendar.after(from_ms - 1) if calendar else None


@operation("schedule.preview", "project.read")
def preview(call: Call, request: PreviewSchedule) -> list[Previewed]:
    """What schedules would be stored as, in words, with their next five times."""
    previews = []
    for typed in request.options.specs()[:8]:
        spec = call.schemas.schedules.normalize(typed, call.now_ms)
        schedule = call.schemas.schedules.read(spec)
        times, warnings = (
            islice(schedule.times(call.now_ms), 5),
            schedule_kinds.warnings(spec.schema, spec.config),
        )
        previews.append(Previewed(spec, schedule.calendar.describe(), list(times), list(warnings)))
    return previews
