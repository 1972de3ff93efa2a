"""Operations that change definitions: each makes a Plan on a snapshot, and all commit it here."""

from collections.abc import Callable
from itertools import islice
from typing import Self

import msgspec

from ql3.model.access.credentials import Assurance
from ql3.model.fields import PAGE
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.planner import Planner
from ql3.model.tasks.plans import Change, Plan
from ql3.operations.operation import Call, Operation, R, WriteResult, WriteStatus
from ql3.store import audit, definitions, plans


class ChangeResult(WriteResult, kw_only=True):
    changes: list[Change] = []
    """A replay lists only the first 256."""
    total: int = 0
    stale: list[str] = []
    """The Triggers that no longer fire because of it."""
    warnings: list[str] = []

    def for_replay(self) -> Self:
        return msgspec.structs.replace(
            self, changes=self.changes[:PAGE], stale=self.stale[:PAGE], warnings=[]
        )

    def check_replay(self, call: Call) -> None:
        for change in self.changes:
            read_back(call, change.subject, change.id, change.revision)


def read_back(call: Call, subject: str, own_id: str, revision: int) -> None:
    if subject == "task":
        definitions.revision(call.db, Task, call.key(own_id), revision).stored.read()
    else:
        trigger = definitions.revision(call.db, Trigger, call.key(own_id), revision).stored.read()
        definitions.pinned_task(call.db, trigger)


def planner(call: Call) -> Planner:
    return Planner(call.project_id, call.schemas, call.now_ms)


def preview(plan: Plan) -> ChangeResult:
    changes = plan.changes()
    created = all(change.action == "create" for change in changes)
    status: WriteStatus = "unchanged" if not changes else "created" if created else "updated"
    return ChangeResult(status=status, changes=changes, total=len(changes), warnings=plan.warnings)


def commit(call: Call, plan: Plan) -> ChangeResult:
    result = preview(plan)
    for change in plan.tasks:
        if change.archived:
            call.rights.require("task.delete")
        # Whoever chooses the command of such a Task acts as that account.
        if "user" in change.task.spec.config and change.action in ("create", "update"):
            call.rights.require("project.manage")
    own = call.event
    ids = plan.mutation_ids(own.event_id)
    result.stale = plans.apply(call.db, call.schemas, plan, ids, call.now_ms)
    events = (
        msgspec.structs.replace(
            own,
            event_id=event_id,
            operation=f"{change.subject}.{change.action}",
            target=change.id,
            identity=None,
        )
        for event_id, change in zip(ids, result.changes, strict=True)
    )
    if len(ids) == 1:
        only = next(events)
        own.operation, own.target = only.operation, only.target
    while page := list(islice(events, 8 * PAGE)):
        audit.append(call.db, page)
    return result


def change(
    name: str, permission: str
) -> Callable[[Callable[[Call, R], Plan]], Operation[R, ChangeResult]]:
    return lambda make_plan: Operation(name, permission, Assurance.DELEGATED, commit, make_plan)
