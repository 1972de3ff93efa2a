"""A Task's record: every due time with its Run or its reason."""

from itertools import pairwise
from typing import Annotated, NamedTuple, Self

from msgspec import Meta

from ql3.model.fields import END, MAX_INTEGER, PAGE, PageSize, Record
from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import TriggerHead
from ql3.operations.operation import Call, Page, operation
from ql3.operations.runs import due_times, repairs, run_findings
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import definitions, retention, revisions, run_list, skip_causes, skips
from ql3.store.due_states import Ledger

_CODES_SINCE_CURSOR = ("damaged", "unread", "no_daemon")
_CODES_WITHOUT_ROWS = ("paused", "stale", "disabled", *_CODES_SINCE_CURSOR)
"""The reasons for which a due time has neither a Run nor a Skip."""


class ReadRecord(ZonedRequest, kw_only=True):
    """Asks for a page of a Task's record."""

    task_id: str
    after: Annotated[str, Meta(pattern=f"^([0-9]{{1,15}}:[0-9]{{1,16}})?{END}")] = ""
    limit: PageSize = 25


class HistoryEntry(Record):
    """A Run, or a span of due times that share one reason for having none."""

    first_ms: int
    last_ms: int
    finding: Finding
    run: Run | None = None
    sequel: Finding | None = None
    """What later Runs made of its due times, if they had no success."""


class _Position(NamedTuple):
    """Where a page of a record starts.

    Runs keep the order of their ids, and spans that of their times, so it holds one of each.
    """

    until_ms: int
    before_run_id: int

    @classmethod
    def parse(cls, text: str) -> Self:
        until_ms, _, before_run_id = text.partition(":")
        return cls(int(until_ms), int(before_run_id))

    def text(self) -> str:
        return f"{max(0, self.until_ms)}:{self.before_run_id}"

    def past(self, entry: HistoryEntry) -> Self:
        if entry.run:
            return self._replace(before_run_id=entry.run.run_id)
        return self._replace(until_ms=entry.last_ms - 1)


@operation("task.record", "run.read")
def record(call: Call, request: ReadRecord) -> Page[HistoryEntry]:
    """Every due time of a Task with its Run or its reason, and its manual Runs, newest first."""
    zone = request.zone()
    definitions.task(call.db, call.project_id, request.task_id)  # Refuses an unknown one.
    start = _Position.parse(request.after) if request.after else _Position(call.now_ms, MAX_INTEGER)
    runs = _run_entries(call, request.task_id, start.before_run_id, request.limit + 1)
    since_ms = min(entry.first_ms for entry in runs) if len(runs) > request.limit else 0
    spans = _span_entries(
        call, request.task_id, since_ms=since_ms, until_ms=start.until_ms, limit=request.limit + 1
    )
    page = _merge(runs, spans, start, request.limit)
    ledger = repairs.ledger(call, request.task_id)
    for entry in page.items:
        entry.finding = entry.finding.worded(zone)
        if sequel := _sequel(call, request.task_id, entry, ledger):
            entry.sequel = sequel.worded(zone)
            entry.finding = repairs.without_rerun(entry.finding)
    return page


def _sequel(call: Call, task_id: str, entry: HistoryEntry, ledger: Ledger) -> Finding | None:
    """Say what later Runs made of an entry's due times."""
    run = entry.run
    if run is None:
        if entry.finding.code == "expired":
            return None
        stretches = list(ledger.stretches(entry.first_ms, entry.last_ms))
        return repairs.of_span(call, task_id, stretches)
    if run.finished_at_ms is None or run.state == "succeeded" or run.taken_over_by:
        return None
    return repairs.sequel(call, task_id, run.due_at_ms, told_run_id=run.run_id)


def _merge(
    runs: list[HistoryEntry], spans: list[HistoryEntry], position: _Position, limit: int
) -> Page[HistoryEntry]:
    """Take a page from two lists that are each newest first."""
    merged: list[HistoryEntry] = []
    while runs or spans:
        is_run_next = not spans or (bool(runs) and runs[0].last_ms >= spans[0].last_ms)
        # A position cannot lie between two spans that end together, so they share a page.
        is_tied = not is_run_next and spans[0].last_ms == position.until_ms + 1
        if len(merged) >= limit and not is_tied:
            return Page(items=merged, next=position.text())
        entry = runs.pop(0) if is_run_next else spans.pop(0)
        merged.append(entry)
        position = position.past(entry)
    return Page(items=merged, next=None)


def _run_entries(call: Call, task_id: str, before: int, limit: int) -> list[HistoryEntry]:
    selection = run_list.Selection(project_id=call.project_id, task_id=task_id)
    runs = run_list.page(call.db, selection, before=before, limit=limit)
    entries = []
    for run in runs:
        at_ms = run.scheduled_for_ms or run.created_at_ms
        finding = run_findings.of_run(call, run)
        entries.append(HistoryEntry(first_ms=at_ms, last_ms=at_ms, finding=finding, run=run))
    return entries


def _span_entries(
    call: Call, task_id: str, *, since_ms: int, until_ms: int, limit: int
) -> list[HistoryEntry]:
    """Return the spans of due times without a Run, of all of a Task's Triggers, newest first."""
    key = call.key(task_id)
    spans = _expired_spans(call, task_id)
    for trigger in definitions.triggers_of(call.db, [key])[key]:
        trigger_key = call.key(trigger.head.trigger_id)
        for skip in skips.of_trigger(call.db, trigger_key, until_ms, limit + 1):
            finding = skip_causes.explain_whole(call.db, skip, call.now_ms)
            spans.append(
                HistoryEntry(first_ms=skip.first_ms, last_ms=skip.last_ms, finding=finding)
            )
        spans += _idle_spans(call, trigger.head, since_ms=since_ms, until_ms=until_ms, limit=limit)
    spans = [span for span in spans if span.last_ms <= until_ms]
    spans.sort(key=lambda span: span.last_ms)
    return spans[::-1]


def _expired_spans(call: Call, task_id: str) -> list[HistoryEntry]:
    """Return the span from which Runs and Skips are gone, if there is one.

    The Task's last failure or success may lie in it, and must not seem to follow on from the rest.
    """
    created_at_ms = definitions.task(call.db, call.project_id, task_id).head.created_at_ms
    last_ms = retention.history_from_ms(call.db, call.key(task_id)) - 1
    if last_ms < created_at_ms:
        return []
    finding = Finding.of("expired", task=task_id)
    return [HistoryEntry(first_ms=created_at_ms, last_ms=last_ms, finding=finding)]


def _idle_spans(
    call: Call, head: TriggerHead, *, since_ms: int, until_ms: int, limit: int
) -> list[HistoryEntry]:
    """Return the spans in which a Trigger could not fire, newest first.

    Between two revisions a Trigger has one state, so one due time speaks for all of that stretch.
    """
    # A stretch is judged at its own end, even past `until_ms`, or the next page would repeat it.
    edges = {call.now_ms}
    for before_ms in {call.now_ms, until_ms}:
        edges |= _times_of_revisions(call, head, before_ms)

    spans: list[HistoryEntry] = []
    last_due_ms = call.now_ms
    for end_ms, start_ms in pairwise(sorted(edges, reverse=True)):
        if len(spans) > limit or end_ms < since_ms:
            break
        if start_ms >= min(until_ms, last_due_ms):  # Many edits may lie between two due times.
            continue
        last_due_ms = due_times.last_due(call, head, end_ms).at_ms
        if last_due_ms > start_ms and (span := _idle_span(call, head, start_ms, end_ms)):
            spans.append(span)
    return spans


def _idle_span(call: Call, head: TriggerHead, start_ms: int, end_ms: int) -> HistoryEntry | None:
    finding = due_times.explain(call, head, end_ms)
    if finding is None or finding.code not in _CODES_WITHOUT_ROWS:
        return None
    last_ms = finding.due_at_ms or 0
    if last_ms <= start_ms:
        return None
    if finding.code in _CODES_SINCE_CURSOR and head.next_at_ms:
        start_ms = head.next_at_ms
    return HistoryEntry(first_ms=min(start_ms, last_ms), last_ms=last_ms, finding=finding)


def _times_of_revisions(call: Call, head: TriggerHead, before_ms: int) -> set[int]:
    """Return when the newest revisions of a Trigger and of its Task took effect."""
    of_trigger = revisions.history(
        call.db, Trigger, call.key(head.trigger_id), effective_before_ms=before_ms, limit=PAGE
    )
    of_task = revisions.history(
        call.db, Task, call.key(head.task_id), effective_before_ms=before_ms, limit=PAGE
    )
    trigger_times = {revision.effective_at_ms for revision in of_trigger}
    return trigger_times | {revision.effective_at_ms for revision in of_task}
