"""A Plan of any size in little memory: it is packed in parts, which one transaction writes.

Writing the parts in turn gives what writing the whole would, for three reasons. All changes to
one Task are in one part. The Tasks of chains, which are judged together, are all in the last.
And the locks, the review of privileges and the warnings cover the whole.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from ql3.model.tasks.plans import Change, Plan, derived_ids
from ql3.operations.operation import Call
from ql3.operations.tasks import changes, followers, privileges
from ql3.operations.tasks.changes import ChangeResult, CommonWarnings
from ql3.store import chains, plans

PART_SIZE = 1024
"""The number of changes from which on a part is packed."""


class LargePlan:
    """Collects Plans on a snapshot, and commits them as one."""

    def __init__(
        self, call: Call, *, allow_stale_triggers: bool = False, lists_changes: bool = True
    ) -> None:
        """Without `lists_changes`, the result of the commit names no change."""
        self.warnings: list[str] = []
        self.adds_tasks = False
        """Whether it creates a Task, be it under an archived one's id."""
        self._call = call
        self._allow_stale_triggers = allow_stale_triggers
        self._lists_changes = lists_changes
        self._size = 0
        self._parts: list[bytes] = []
        self._open_part = Plan()
        self._last_part = Plan()
        self._task_changes: list[Change] = []
        self._trigger_changes: list[Change] = []
        self._field_lists: dict[tuple[str, ...], list[str]] = {}
        self._stored_task_ids: set[str] = set()
        self._rewritten_task_ids: set[str] = set()
        self._common_warnings = CommonWarnings(call)

    def size(self) -> int:
        """Return the number of changes."""
        return self._size

    def include(self, plan: Plan) -> None:
        """Take over a Plan's changes. No other Plan may change the same Tasks' revisions."""
        self.adds_tasks |= any(each.action == "create" or each.reuses_id for each in plan.tasks)
        self._size += plan.size()
        for change in plan.changes() if self._lists_changes else ():
            # Most changes name the same few fields, and one list serves them all.
            change.fields = self._field_lists.setdefault(tuple(change.fields), change.fields)
            listed = self._task_changes if change.subject == "task" else self._trigger_changes
            listed.append(change)
        self._allow_stale_triggers |= plan.allow_stale_triggers
        self._open_part.include(plan)
        if self._open_part.size() >= PART_SIZE:
            self._pack_open_part()

    def commit(self, call: Call) -> ChangeResult:
        """Write everything. `call` is that of the write transaction."""
        last_part = self._last_part
        last_part.include(self._open_part)
        last_part.warnings = self.warnings
        last_part.allow_stale_triggers = self._allow_stale_triggers
        if not self._parts:
            result = changes.commit(call, last_part)
            result.changes = self._task_changes + self._trigger_changes
            return result

        self._take_note_of(last_part)
        review = privileges.Review(call, privileges.writer(call), self._rewritten_task_ids)
        review.lock()
        plans.lock_ahead(call.db, call.project_id, self._stored_task_ids)
        result = ChangeResult.of(self._task_changes + self._trigger_changes)
        mutation_ids = derived_ids(call.event.event_id)
        of_followers = []
        for part in self._unpacked_parts():
            changes.check_may_archive(call, part)
            rewrites = review.check_plan(part)
            of_followers += followers.announce(call, part)
            changes.write(call, part, list(islice(mutation_ids, part.size())), result)
            privileges.record(call, rewrites)
        review.add_warnings_to(last_part)
        result.warnings = self._common_warnings.around([*of_followers, *self.warnings])
        return result

    @cached_property
    def _stored_chains(self) -> set[str]:
        """The Tasks that follow another or are followed, before this change."""
        links = chains.links(self._call.db, self._call.project_id)
        return {task_id for link in links for task_id in link}

    def _pack_open_part(self) -> None:
        from ql3.model.tasks import packed_plans  # Few changes are large.

        part, self._open_part = self._open_part, Plan()
        new_followers = {change.trigger.task_id for change in part.triggers if change.is_follower}
        chained = (part.task_ids() & self._stored_chains) | new_followers
        self._last_part.include(part.take(chained))
        if part.size() or part.members:
            self._take_note_of(part)
            self._parts.append(packed_plans.pack(part))

    def _take_note_of(self, part: Plan) -> None:
        """Keep what must be known of a part before any is written."""
        created = {change.task.task_id for change in part.tasks if change.action == "create"}
        self._stored_task_ids |= part.task_ids() - created
        self._rewritten_task_ids |= privileges.rewritten_ids(self._call, part)
        self._common_warnings.add(part)

    def _unpacked_parts(self) -> Iterator[Plan]:
        from ql3.model.tasks import packed_plans

        for packed in self._parts:
            part = packed_plans.unpack(packed, self._call.schemas)
            part.allow_stale_triggers = self._allow_stale_triggers
            yield part
        yield self._last_part
