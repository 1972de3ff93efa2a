"""`gaps`: the due times without a success."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Annotated, Literal, NamedTuple, Self

from msgspec import Meta

from ql3.model import hints, spans
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import END, PAGE, PageSize, Record
from ql3.model.findings import Finding
from ql3.model.messages import Message
from ql3.model.runs.due_states import GAP_STATES, DueState, Stretch
from ql3.model.schedules.due_times import DueTimes
from ql3.model.tasks.heads import TaskHead
from ql3.model.units import format_time
from ql3.operations.operation import Call, operation
from ql3.operations.runs import gap_findings
from ql3.operations.runs.gap_findings import FOLLOWER_CAUSES
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import definitions, due_runs, due_times, task_lists
from ql3.store.due_states import Ledger, Ledgers

DEFAULT_SINCE = "7d"

Kind = Literal["gap", "on_purpose", "unknown"]

_KIND_OF_STATE: dict[DueState, Kind] = {
    "failed": "gap",
    "missed": "gap",
    "left_out": "on_purpose",
    "unknown": "unknown",
}
_EFFORT_OF_A_PAGE = 4096
"""How many Tasks and stretches a page looks at, however few of them it lists."""
_CAUSES_TO_LOOK_AT = ("run logs", "run show", "why", "outages", "verify")
"""How the remedies begin that still help with a stretch that is past."""


class GapsRequest(ZonedRequest, kw_only=True):
    """Asks for the gaps of one Task or of the Project, in a range with both ends included."""

    task_id: str | None = None
    since: str = DEFAULT_SINCE
    """A day, a time, or a length such as `7d`, which counts back from `until`."""
    until: str = "now"
    """A day or a time."""
    only: Kind | None = None
    after: Annotated[str, Meta(pattern=f"^(([0-9]{{1,15}}:){{3}}.+)?{END}")] = ""
    limit: PageSize = PAGE


class Gap(Record, kw_only=True):
    """Neighbouring due times of a Task that have no success, for one reason."""

    task_id: str
    first_ms: int
    last_ms: int
    count: int
    reason: str
    kind: Kind
    """`on_purpose` was meant not to run. Of `unknown`, history no longer tells."""
    run_id: int | None
    """The Run for the last of them."""
    upstream_task_id: str | None
    """The first Task up its chain that did not succeed, if that is the reason."""
    finding: Finding
    backfill: str | None
    """The command that runs these times. Null for `unknown`, and while the Task is disabled."""


class GapPage(Record, kw_only=True):
    """A page of gaps, by Task and oldest first. It may be short or empty, and not be the last."""

    items: list[Gap]
    next: str | None
    """The `after` of the next page."""
    since_ms: int
    until_ms: int
    unreadable_task_ids: list[str] = []
    """The Tasks that may have more gaps, since one of their schedules cannot be read."""


class _Position(NamedTuple):
    """Where a page starts. It holds the range, so that `7d` means the same on every page."""

    since_ms: int
    until_ms: int
    from_ms: int
    """Where it goes on within the Task."""
    task_id: str

    @classmethod
    def parse(cls, text: str) -> Self:
        since_ms, until_ms, from_ms, task_id = text.split(":", maxsplit=3)
        return cls(int(since_ms), int(until_ms), int(from_ms), task_id)

    def text(self) -> str:
        return ":".join(map(str, self))


@operation("gap.list", "run.read")
def list_gaps(call: Call, request: GapsRequest) -> GapPage:
    """List the due times without a success, in stretches of one reason.

    Unfinished ones are no gap yet. Follow `next` until it is null: a page may be empty.
    """
    zone = request.zone()
    start = _start(call, request, zone)
    page = GapPage(items=[], next=None, since_ms=start.since_ms, until_ms=start.until_ms)
    stretches = _stretches(call, request.task_id, start, unreadable=page.unreadable_task_ids)
    for effort, (head, stretch) in enumerate(stretches):
        kind = _KIND_OF_STATE.get(stretch.state) if stretch else None
        is_listed = kind is not None and request.only in (None, kind)
        if effort == _EFFORT_OF_A_PAGE or (is_listed and len(page.items) == request.limit):
            from_ms = stretch.first_ms if stretch else start.since_ms
            page.next = start._replace(from_ms=from_ms, task_id=head.task_id).text()
            break
        if stretch and is_listed:
            page.items.append(_gap(call, head, stretch, zone))
    return page


def unreadable_sentence(task_id: str) -> Message:
    """Say that a Task's gaps cannot all be told."""
    return Message(
        "A schedule behind {task} is damaged or unsupported, so it may have gaps that are not "
        "listed.",
        task=task_id,
    )


def _start(call: Call, request: GapsRequest, zone: tzinfo) -> _Position:
    """Return where the page starts, or refuse a range that is reversed or still to come."""
    if request.after:
        start = _Position.parse(request.after)
        until_ms = min(start.until_ms, call.now_ms)
        since_ms = min(start.since_ms, until_ms)
        return _Position(since_ms, until_ms, min(start.from_ms, until_ms), start.task_id)

    with error_context("until"):
        until_ms = min(spans.parse_span(request.until, call.now_ms, zone).last_ms, call.now_ms)
    with error_context("since"):
        since_ms = spans.parse_since(
            request.since, until_ms=until_ms, now_ms=call.now_ms, zone=zone
        )
    if since_ms > call.now_ms:
        raise Invalid(
            "{since} is still to come, so it has no gaps", since=format_time(since_ms, zone)
        )
    spans.check_order(since_ms, until_ms, zone)
    return _Position(since_ms=since_ms, until_ms=until_ms, from_ms=since_ms, task_id="")


def _stretches(
    call: Call, task_id: str | None, start: _Position, *, unreadable: list[str]
) -> Iterator[tuple[TaskHead, Stretch | None]]:
    """Yield None for each Task, since looking at one is an effort too, and then its stretches.

    The Tasks whose due times are not all known are added to `unreadable`.
    """
    for heads in _pages_of_tasks(call, task_id, start.task_id):
        keys = [call.key(head.task_id) for head in heads]
        times = due_times.of_tasks(call.db, call.schemas, keys)
        ledgers = Ledgers(call.db, times, call.now_ms, call.deployment.settings.misfire_grace)
        # One statement clears the Tasks for which all went well. A single Task needs no such help.
        tallies = {} if task_id else due_runs.tallies(call.db, keys, start.since_ms, start.until_ms)
        for head, key in zip(heads, keys, strict=True):
            if not times[key].are_known(start.since_ms, start.until_ms):
                unreadable.append(head.task_id)
            yield head, None
            if key in tallies and _all_went_well(tallies[key], times[key], start):
                continue
            first_ms = start.from_ms if head.task_id == start.task_id else start.since_ms
            for stretch in _owed(ledgers.of(key), first_ms, start.until_ms):
                yield head, stretch


def _owed(ledger: Ledger, first_ms: int, last_ms: int) -> Iterator[Stretch]:
    """Yield a Task's stretches. Before it had a schedule, only times that were tried are owed."""
    began_ms = ledger.times.began_ms or 0
    for stretch in ledger.stretches(first_ms, min(began_ms, last_ms)):
        if stretch.state == "failed":
            yield stretch
    yield from ledger.stretches(max(first_ms, began_ms + 1), last_ms)


def _all_went_well(tally: due_runs.Tally, times: DueTimes, start: _Position) -> bool:
    """Tell whether a Task's counts alone show that it has no gap in the range."""
    owed = times.count(max(start.since_ms, (times.began_ms or 0) + 1), start.until_ms)
    return tally.on_schedule == owed and not tally.has_unscheduled_failure


def _pages_of_tasks(call: Call, task_id: str | None, first_id: str) -> Iterator[list[TaskHead]]:
    """Yield the one Task that was named, or else all from an id on that are not archived."""
    if task_id:
        yield [definitions.task(call.db, call.project_id, task_id).head]
        return
    if first := definitions.tasks(call.db, [call.key(first_id)]).get(call.key(first_id)):
        yield [first.head]
    after = first_id
    while tasks := task_lists.task_page(call.db, call.project_id, after, PAGE, only="current"):
        yield [task.head for task in tasks]
        after = tasks[-1].head.task_id


def _gap(call: Call, head: TaskHead, stretch: Stretch, zone: tzinfo) -> Gap:
    finding = gap_findings.explain(call, head.task_id, stretch).worded(zone)
    if not hints.is_one_of(finding.remedy, _CAUSES_TO_LOOK_AT):
        finding.remedy = None
    can_run = head.enabled and stretch.state in (*GAP_STATES, "left_out")
    return Gap(
        task_id=head.task_id,
        first_ms=stretch.first_ms,
        last_ms=stretch.last_ms,
        count=stretch.count,
        reason=finding.code if finding.code in FOLLOWER_CAUSES else str(stretch.reason),
        kind=_KIND_OF_STATE[stretch.state],
        run_id=stretch.run_id,
        upstream_task_id=stretch.upstream_task_id,
        finding=finding,
        backfill=_backfill_command(head.task_id, stretch, zone) if can_run else None,
    )


def _backfill_command(task_id: str, stretch: Stretch, zone: tzinfo) -> str:
    """Return the command that runs a stretch, from the Task at which its chain broke."""
    return hints.command(
        "ql3 backfill start {task} --from {first} --to {last}",
        task=stretch.upstream_task_id or task_id,
        first=spans.iso_time(stretch.first_ms, zone),
        last=spans.iso_time(stretch.last_ms, zone),
    )
