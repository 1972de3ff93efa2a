"""The way in which definitions change: an operation makes a Plan, and `commit` writes it."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Self

import msgspec

from ql3.deployment import locations
from ql3.model.access.credentials import Assurance
from ql3.model.fields import PAGE
from ql3.model.ids import new_id
from ql3.model.runs.backfills import AffectedBackfill
from ql3.model.runs.takeovers import SupersededRun
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.drift import Drift
from ql3.model.tasks.needs import Needs
from ql3.model.tasks.planner import Planner
from ql3.model.tasks.plans import Change, Plan
from ql3.model.tasks.sandboxing import Writer
from ql3.operations.health import hearing
from ql3.operations.operation import Call, Operation, R, WriteResult, WriteStatus
from ql3.operations.tasks import expectation_warnings, followers, privileges, reused_ids
from ql3.operations.variables import sharing
from ql3.store import audit, backfill_changes, plan_checks, plans, revisions, takeovers

_AUDIT_ROWS_AT_ONCE = 8 * PAGE


class ChangeResult(WriteResult, kw_only=True):
    """The revisions that a change appended, or would append."""

    changes: list[Change] = []
    """A replay lists only the first 256."""
    total: int = 0
    stale: list[str] = []
    """The Triggers that no longer fire because of it."""
    runs: list[SupersededRun] = []
    """The Runs that waited at a replaced revision, and what becomes of each."""
    backfills: list[AffectedBackfill] = []
    """The Backfills of the changed Tasks, and what becomes of each."""
    warnings: list[str] = []
    shareable: list[str] = []
    """The private Variables, if the change brought the Project's first Task that takes `*`."""
    drift: list[Drift] = []
    """What a manifest's Project still does otherwise than it says, once it is applied."""
    needs: Needs | None = None
    """In a manifest's preview, the changes that take more than an operator."""

    @classmethod
    def of(cls, changes: list[Change]) -> Self:
        """Return the result that lists these changes."""
        return cls(status=_status(changes), changes=changes, total=len(changes))

    @property
    def is_as_stated(self) -> bool:
        """Whether a manifest's preview found nothing that goes against the file."""
        return not self.total and not any(drift.fails_check for drift in self.drift)

    def include(self, changes: list[Change]) -> None:
        """Add changes that are no part of the Plan. They go first, so that a cut list has them."""
        self.changes = changes + self.changes
        self.total += len(changes)
        self.status = _status(self.changes)

    def for_replay(self) -> Self:
        """Return the part of this result that is stored, which is bounded."""
        return msgspec.structs.replace(
            self,
            changes=self.changes[:PAGE],
            stale=self.stale[:PAGE],
            runs=self.runs[:PAGE],
            backfills=self.backfills[:PAGE],
            warnings=[],
            drift=[],
            shareable=self.shareable[:PAGE],
        )

    def check_replay(self, call: Call) -> None:
        """Fail if a revision that the first request wrote is damaged."""
        for change in self.changes:
            if change.subject == "task":
                check_task_intact(call, change.id, change.revision)
            elif change.subject == "trigger":
                check_trigger_intact(call, change.id, change.revision)


class CommonWarnings:
    """Collects the warnings that a dry run and a commit give alike."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._reused_ids: list[str] = []
        self._of_expectations: list[str] = []
        self._channels: set[str] = set()

    def add(self, plan: Plan) -> None:
        """Look at a Plan that is not written yet."""
        self._reused_ids += reused_ids.in_plan(plan)
        self._of_expectations += expectation_warnings.warnings(self._call, plan)
        self._channels |= hearing.named_channels(plan)

    def around(self, own: list[str]) -> list[str]:
        """Return a change's own warnings together with these."""
        return [
            *reused_ids.warnings(self._call, self._reused_ids),
            *own,
            *expectation_warnings.cut(self._of_expectations),
            *hearing.warnings(self._call, self._channels),
        ]


def check_task_intact(call: Call, task_id: str, revision: int) -> None:
    """Raise `Damaged` unless a Task revision matches its digest."""
    revisions.get(call.db, Task, call.key(task_id), revision).stored.read()


def check_trigger_intact(call: Call, trigger_id: str, revision: int) -> None:
    """Raise `Damaged` unless a Trigger revision and the Task revision that it pins are intact."""
    trigger = revisions.get(call.db, Trigger, call.key(trigger_id), revision).stored.read()
    revisions.pinned_task(call.db, trigger)


def planner(call: Call, writer: Writer | None = None) -> Planner:
    """Return a Planner with an empty Plan, for the call's Project and by default its caller."""
    scripts_paths = locations.of_scripts(call.deployment, call.project_id)
    writer = writer or privileges.writer(call)
    return Planner(call.project_id, call.schemas, call.now_ms, scripts_paths, writer)


def dry_run(call: Call, plan: Plan) -> ChangeResult:
    """Return what committing a Plan would answer, except for the Triggers that go stale."""
    plan_checks.check(call.db, call.project_id, plan)
    result = preview(plan)
    result.warnings = _with_common_warnings(call, plan, result.warnings)
    result.runs = takeovers.preview(call.db, call.schemas, plan)
    result.backfills = backfill_changes.preview(call.db, plan)
    return result


def preview(plan: Plan) -> ChangeResult:
    """Return what committing a Plan would answer about the Plan's own changes."""
    result = ChangeResult.of(plan.changes())
    result.warnings = plan.warnings
    return result


def commit(call: Call, plan: Plan) -> ChangeResult:
    """Write a Plan, with an audit row for each of its changes."""
    check_may_archive(call, plan)
    rewrites = privileges.check(call, plan)
    result = preview(plan)
    of_followers = followers.announce(call, plan)
    result.warnings = _with_common_warnings(call, plan, [*of_followers, *result.warnings])
    write(call, plan, plan.mutation_ids(call.event.event_id), result)
    privileges.record(call, rewrites)
    return result


def check_may_archive(call: Call, plan: Plan) -> None:
    """Require the permission to archive, if a Plan does that."""
    if any(change.archived for change in plan.tasks):
        call.rights.require("task.delete")


def write(call: Call, plan: Plan, mutation_ids: list[str], result: ChangeResult) -> None:
    """Write and audit a Plan that has been checked, and add its effects to a result."""
    result.shareable = result.shareable or sharing.to_offer(call, plan)
    effects = plans.apply(call.db, call.schemas, plan, mutation_ids, call.now_ms)
    result.stale += effects.stale_trigger_ids
    result.runs += effects.superseded_runs
    result.backfills += backfill_changes.apply(call.db, plan, call.now_ms)

    events = _audit_events(call, plan.changes(), mutation_ids)
    if mutation_ids == [call.event.event_id]:
        # A single change has the call's id, so the call's audit row stands for it.
        (event,) = events
        call.event.operation = event.operation
        call.event.target = event.target
    else:
        while page := list(islice(events, _AUDIT_ROWS_AT_ONCE)):
            audit.append(call.db, page)


def audit_further(call: Call, changes: list[Change]) -> None:
    """Write an audit row for each change that the call made besides its Plan."""
    event_ids = [new_id() for _ in changes]
    audit.append(call.db, list(_audit_events(call, changes, event_ids)))


def change(
    name: str, permission: str
) -> Callable[[Callable[[Call, R], Plan]], Operation[R, ChangeResult]]:
    """Make an operation of a function that returns a Plan.

    The function runs on a snapshot, so the write lock is held only while the Plan is committed.
    """

    def decorate(make_plan: Callable[[Call, R], Plan]) -> Operation[R, ChangeResult]:
        return Operation(
            name=name,
            permission=permission,
            assurance=Assurance.DELEGATED,
            function=commit,
            prepare=make_plan,
        )

    return decorate


def _with_common_warnings(call: Call, plan: Plan, own: list[str]) -> list[str]:
    common = CommonWarnings(call)
    common.add(plan)
    return common.around(own)


def _status(changes: list[Change]) -> WriteStatus:
    if not changes:
        return "unchanged"
    if all(change.action == "create" for change in changes):
        return "created"
    return "updated"


def _audit_events(
    call: Call, changes: list[Change], mutation_ids: list[str]
) -> Iterator[audit.Event]:
    for mutation_id, change in zip(mutation_ids, changes, strict=True):
        yield msgspec.structs.replace(
            call.event,
            event_id=mutation_id,
            operation=f"{change.subject}.{change.action}",
            target=change.id,
            identity=None,
        )
