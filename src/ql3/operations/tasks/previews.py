"""Tries a schedule out before it is stored."""

from itertools import islice

from ql3.model.fields import Record
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.timing import Timing
from ql3.model.specs import Spec
from ql3.operations.operation import Call, Request, operation

_PREVIEWED_SCHEDULES = 8
_PREVIEWED_TIMES = 5


class PreviewSchedule(Request, kw_only=True):
    """Holds the schedules to try out."""

    options: Timing


class SchedulePreview(Record):
    """What one schedule would be stored as, and when it would fire."""

    spec: Spec
    sentence: str
    times_ms: list[int]
    warnings: list[str]


@operation("schedule.preview", "project.read")
def preview(call: Call, request: PreviewSchedule) -> list[SchedulePreview]:
    """What schedules would be stored as, in words, with their next five times."""
    return [_preview(call, spec) for spec in request.options.specs()[:_PREVIEWED_SCHEDULES]]


def _preview(call: Call, typed: Spec) -> SchedulePreview:
    spec = call.schemas.schedules.normalize(typed, call.now_ms)
    schedule = call.schemas.schedules.read(spec)
    return SchedulePreview(
        spec=spec,
        sentence=schedule.calendar.describe(),
        times_ms=list(islice(schedule.times(call.now_ms), _PREVIEWED_TIMES)),
        warnings=list(schedule_kinds.warnings(spec, call.now_ms)),
    )
