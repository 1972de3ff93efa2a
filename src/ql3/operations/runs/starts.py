"""Starting Runs of several Tasks in one transaction."""

import msgspec
from msgspec import UNSET, UnsetType

from ql3.model.fields import PAGE, Record
from ql3.model.ids import new_id
from ql3.model.messages import Message
from ql3.operations.operation import Call, WriteResult, operation
from ql3.operations.runs.manual_runs import Starts
from ql3.operations.tasks import selections
from ql3.operations.tasks.selections import Selection
from ql3.store import audit


class StartRuns(Selection, kw_only=True):
    """Names the Tasks to run. A due time and parameters hold for each of them."""

    for_time: str | UnsetType = msgspec.field(default=UNSET, name="for")
    """A past due time of each, or a day on which each has only one. By default, the present."""
    timezone: str = "UTC"
    """The zone of a `for` that names none, for a Task that has no zone either."""
    parameters: dict[str, str] = {}
    skip_disabled: bool = False
    """Leave out the disabled Tasks, of which any would otherwise refuse the whole request."""


class StartedRun(Record):
    """One of the Runs that a request queued."""

    task_id: str
    run_id: int
    due_at_ms: int


class StartsResult(WriteResult, kw_only=True):
    """The Runs that were queued, in the order of their Tasks' ids."""

    task_ids: list[str]
    """The Tasks that were started, or that would be."""
    runs: list[StartedRun] = []
    skipped: list[str] = []
    """The disabled Tasks that `skipDisabled` left out."""
    warnings: list[str] = []

    def for_replay(self) -> "StartsResult":
        """Keep every Run, since a caller who lost the first answer must still wait for them all."""
        return msgspec.structs.replace(self, warnings=self.warnings[:PAGE])


@operation("run.start_many", "run.start")
def start_many(call: Call, request: StartRuns) -> StartsResult:
    """Queue a Run of each of several Tasks, or of none if any refuses."""
    starts = Starts(call, [task.head.task_id for task in selections.choose(call, request)])
    heads = [task.head for task in starts.tasks.values() if request.covers(task.head)]
    if not heads:
        raise selections.nothing_matches(request)
    disabled_ids = [head.task_id for head in heads if not head.enabled]
    # To start nothing is no success, so if all are disabled, they refuse as usual.
    can_skip = 0 < len(disabled_ids) < len(heads)
    skips = request.skip_disabled and can_skip
    task_ids = [head.task_id for head in heads if head.enabled or not skips]

    def start_one(task_id: str) -> None:
        wanted = starts.request(task_id)
        starts.start(wanted, request.parameters, request.for_time, fallback_zone=request.timezone)

    advice = None
    if can_skip and not skips:
        advice = Message("To start only the others, leave the disabled out (--skip-disabled)")
    selections.refuse_all(selections.try_each(task_ids, start_one), advice)
    result = StartsResult(
        status="unchanged",
        task_ids=task_ids,
        skipped=disabled_ids if skips else [],
        warnings=starts.warnings,
    )
    if not request.dry_run:
        result.status = "created"
        result.runs = [
            StartedRun(task_id=run.task_id, run_id=run.run_id, due_at_ms=run.due_at_ms)
            for run in starts.write()
        ]
        _audit_each(call, task_ids)
    return result


def _audit_each(call: Call, task_ids: list[str]) -> None:
    """Write for each Task the audit row that starting it alone would have."""
    events = [
        msgspec.structs.replace(
            call.event, event_id=new_id(), operation="run.start", target=task_id, identity=None
        )
        for task_id in task_ids
    ]
    audit.append(call.db, events)
