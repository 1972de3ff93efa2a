"""What a Backfill of a range would do: the checks of the range, and the count of its due times."""

from collections import Counter
from datetime import tzinfo
from itertools import islice

import msgspec

from ql3.model import zones
from ql3.model.errors import Conflict, Invalid, error_context
from ql3.model.fields import Record, TimestampMs
from ql3.model.messages import Message
from ql3.model.runs.backfills import NewBackfill
from ql3.model.spans import day_span, iso_time, parse_span
from ql3.model.units import SECOND, moment
from ql3.operations.operation import Call
from ql3.operations.runs import missing_parents
from ql3.operations.runs.start_times import task_zone
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import definitions, retention
from ql3.store.backfill_scans import Choice, Part, Scan

LARGE = 1000
"""A Backfill of more Runs than this must be confirmed."""

_TIMES_LISTED = 20


class BackfillRange(ZonedRequest, kw_only=True):
    """Names a Task and a range of its due times, with both ends included."""

    task_id: str
    from_ms: TimestampMs | None = None
    to_ms: TimestampMs | None = None
    from_text: str | None = msgspec.field(default=None, name="from")
    """In place of `fromMs`: a time or a whole day, in the Task's zone if it has one."""
    to_text: str | None = msgspec.field(default=None, name="to")
    all: bool = False
    """Whether to run the times that have succeeded too, and those whose history is not known."""
    parameters: dict[str, str] = {}


class BackfillPreview(Record, kw_only=True):
    """What a Backfill would run and leave out, as things stand."""

    task_id: str
    from_ms: int
    to_ms: int
    zone: str
    """The zone in which the range was read."""
    due: int
    to_run: int
    succeeded: int
    unfinished: int
    unknown: int
    first_times: list[int]
    """The first twenty that would run."""
    needs_confirmation: bool
    sentences: list[str]
    without_parent: int = 0
    """How many of a follower's times to run have no upstream success to follow."""


def new_backfill(call: Call, request: BackfillRange) -> NewBackfill:
    """Return the Backfill that a request describes, or refuse a range that makes no sense."""
    head = definitions.task(call.db, call.project_id, request.task_id).head
    with error_context("timezone"):
        zone = zones.zone(_zone_name(call, request))
    from_ms, to_ms = _ends(call, request, zone)
    return NewBackfill(
        project_id=call.project_id,
        task_id=request.task_id,
        first_revision=head.revision,
        from_ms=from_ms,
        to_ms=to_ms,
        position_ms=from_ms - 1,
        history_from_ms=retention.history_from_ms(call.db, call.key(request.task_id)),
        selection="all" if request.all else "without_success",
        parameters=request.parameters,
        started_by=call.user_id,
        created_at_ms=call.now_ms,
        planned=0,
    )


def preview(call: Call, request: BackfillRange, backfill: NewBackfill) -> BackfillPreview:
    """Count what a Backfill would run and leave out, without a walk over its due times."""
    scan = Scan(call.db, call.schemas, backfill, call.now_ms)
    if not scan.times.are_known(backfill.from_ms, backfill.to_ms):
        raise Conflict(
            "the due times of {task} in that range are not known, since a schedule cannot be "
            "read; see `ql3 verify`",
            task=backfill.task_id,
        )
    if scan.times.began_ms is None:
        raise Invalid(
            "{task} has no due times to backfill; to run it for one time, use "
            "`ql3 task run {task} --for TIME`",
            task=backfill.task_id,
        )
    counts: Counter[Choice] = Counter()
    first_times: list[int] = []
    to_run: list[Part] = []
    for part in scan.parts(backfill.from_ms, backfill.to_ms):
        counts[part.choice] += scan.count(part)
        if part.choice == "run":
            to_run.append(part)
            times = scan.times.between(part.first_ms, part.last_ms)
            first_times += islice(times, _TIMES_LISTED - len(first_times))
    zone_name = _zone_name(call, request)
    zone = zones.zone(zone_name)
    missing = missing_parents.among(call, backfill.task_id, scan.times, to_run, zone)
    return BackfillPreview(
        task_id=backfill.task_id,
        from_ms=backfill.from_ms,
        to_ms=backfill.to_ms,
        zone=zone_name,
        due=counts.total(),
        to_run=counts["run"],
        succeeded=counts["succeeded"],
        unfinished=counts["unfinished"],
        unknown=counts["unknown"],
        first_times=first_times,
        needs_confirmation=counts["run"] > LARGE,
        sentences=[*_sentences(backfill.task_id, counts), *missing.sentences],
        without_parent=missing.total,
    )


def left_out(*, succeeded: int, unfinished: int, unknown: int) -> list[str]:
    """Return a sentence for each reason for which due times are left out."""
    sentences: list[str] = []
    if succeeded:
        sentences.append(Message("Left out as succeeded: {count:,}.", count=succeeded))
    if unfinished:
        sentences.append(Message("Left out as under way: {count:,}.", count=unfinished))
    if unknown:
        sentences.append(
            Message(
                "Left out because their history is no longer known: {count:,}. `--all` runs them.",
                count=unknown,
            )
        )
    return sentences


def _sentences(task_id: str, counts: Counter[Choice]) -> list[str]:
    if not counts.total():
        return [Message("{task} has no due time in that range.", task=task_id)]
    summary = Message(
        "Due times of {task} in that range: {due:,}. To run: {count:,}.",
        task=task_id,
        due=counts.total(),
        count=counts["run"],
    )
    others = left_out(
        succeeded=counts["succeeded"], unfinished=counts["unfinished"], unknown=counts["unknown"]
    )
    return [summary, *others]


def _zone_name(call: Call, request: BackfillRange) -> str:
    return task_zone(call, request.task_id) or request.timezone


def _ends(call: Call, request: BackfillRange, zone: tzinfo) -> tuple[int, int]:
    """Return a range's first and last millisecond. One that ends later today ends at present."""
    now_ms = call.now_ms
    from_ms = request.from_ms
    to_ms = request.to_ms
    if (from_ms is None) == (request.from_text is None):
        raise Invalid("give the start of the range once, as `from` or as `fromMs`")
    if (to_ms is None) == (request.to_text is None):
        raise Invalid("give the end of the range once, as `to` or as `toMs`")
    if from_ms is None:
        from_ms = max(0, parse_span(request.from_text or "", now_ms, zone).first_ms)
    if to_ms is None:
        to_ms = parse_span(request.to_text or "", now_ms, zone).last_ms

    if from_ms > to_ms:
        raise Invalid("the range ends before it starts; swap its ends")
    if from_ms > now_ms or to_ms > day_span(moment(now_ms, zone).date(), zone).last_ms:
        raise Invalid(
            "the range reaches into the future, and a Backfill runs only due times that have "
            "come; end it by {time}",
            time=iso_time(now_ms - now_ms % SECOND, zone),
        )
    return from_ms, min(to_ms, now_ms)
