"""Applies a Plan. Every change to a Task or a Trigger goes through here, inside one transaction."""

import msgspec

from ql3.model.clock_steps import clock_stepped_back
from ql3.model.errors import Conflict, NotFound, RepinUndecided
from ql3.model.fields import pages
from ql3.model.findings import Finding
from ql3.model.runs.run import Skip
from ql3.model.tasks.definitions import Schemas, Task, Trigger
from ql3.model.tasks.heads import (
    PARKED,
    CurrentTrigger,
    TaskHead,
    TriggerHead,
    TriggerState,
    schedule_of,
)
from ql3.model.tasks.plans import Plan, TaskChange, TriggerChange
from ql3.store import chains, definitions, notices, runs, skips
from ql3.store.database import Database, Key

_TRIGGERS_NAMED = 5
"""How many of the Triggers that a change would stop its refusal names."""


class _TaskRevisionRow(msgspec.Struct, kw_only=True):
    """A row of `task_revisions`."""

    project_id: str
    task_id: str
    revision: int
    content: str
    content_digest: str
    mutation_id: str
    occurred_at_ms: int
    effective_at_ms: int


class _TriggerRevisionRow(msgspec.Struct, kw_only=True):
    """A row of `trigger_revisions`."""

    project_id: str
    trigger_id: str
    revision: int
    task_id: str
    task_revision: int
    content: str
    content_digest: str
    mutation_id: str
    occurred_at_ms: int
    effective_at_ms: int


def apply(
    db: Database, schemas: Schemas, plan: Plan, mutation_ids: list[str], now_ms: int
) -> list[str]:
    """Write a Plan, and return the ids of the Triggers that it left stale.

    `mutation_ids` has one id for each change, in the order of `plan.changes()`.
    """
    return _PlanWriter(db, schemas, plan, mutation_ids, now_ms).write()


class _PlanWriter:
    """Writes one Plan, holding the heads of the Tasks that it changes or pins."""

    def __init__(
        self, db: Database, schemas: Schemas, plan: Plan, mutation_ids: list[str], now_ms: int
    ) -> None:
        self._db = db
        self._schemas = schemas
        self._plan = plan
        self._mutation_ids = iter(mutation_ids)
        self._now_ms = now_ms
        self._changed_tasks = {
            (change.task.project_id, change.task.task_id) for change in plan.tasks
        }
        self._task_heads: dict[Key, TaskHead] = {}
        """The locked heads. Each is replaced as its Task's new revision is written."""
        self._trigger_heads: dict[Key, TriggerHead] = {}
        """The heads to write."""
        self._skips: list[Skip] = []

    def write(self) -> list[str]:
        """Write everything, and return the ids of the Triggers that went stale."""
        pinned_tasks = {
            (change.trigger.project_id, change.trigger.task_id) for change in self._plan.triggers
        }
        self._task_heads = definitions.lock_tasks(self._db, self._changed_tasks | pinned_tasks)
        edited_tasks = [key for key in self._changed_tasks if key in self._task_heads]

        self._write_tasks()
        self._write_trigger_revisions()
        stale = self._fence(edited_tasks)
        self._report_stale(stale)
        definitions.save_trigger_heads(self._db, self._trigger_heads.values())
        skips.save(self._db, self._skips)
        runs.cancel_waiting(self._db, edited_tasks, "superseded", self._now_ms)
        chains.check(self._db, self._trigger_heads.values())
        return [head.trigger_id for head in stale]

    def _write_tasks(self) -> None:
        for changes in pages(self._plan.tasks):
            self._db.insert("task_revisions", [self._advance_task(change) for change in changes])
        heads = [self._task_heads[key] for key in sorted(self._changed_tasks)]
        self._db.upsert("tasks", "project_id, task_id", heads)

    def _write_trigger_revisions(self) -> None:
        for changes in pages(self._plan.triggers):
            keys = [(change.trigger.project_id, change.trigger.trigger_id) for change in changes]
            existing = definitions.triggers(self._db, keys)
            rows = [
                self._advance_trigger(change, existing.get(key))
                for key, change in zip(keys, changes, strict=True)
            ]
            self._db.insert("trigger_revisions", rows)

    def _advance_task(self, change: TaskChange) -> _TaskRevisionRow:
        """Move a Task's head to its new revision, and return that revision's row."""
        task = change.task
        key = task.project_id, task.task_id
        old_head = self._task_heads.get(key)
        _check_task_is_next(task, old_head)
        occurred_at_ms = self._occurred_at_ms(task.task_id, old_head)
        self._task_heads[key] = TaskHead(
            project_id=task.project_id,
            task_id=task.task_id,
            revision=task.revision,
            content_digest=change.hashed.digest,
            name=task.name,
            labels=definitions.labels_column(task.labels),
            enabled=task.enabled,
            archived=change.archived,
            source=change.source,
            created_at_ms=old_head.created_at_ms if old_head else occurred_at_ms,
            updated_at_ms=occurred_at_ms,
        )
        return _TaskRevisionRow(
            project_id=task.project_id,
            task_id=task.task_id,
            revision=task.revision,
            content=change.hashed.content.decode(),
            content_digest=change.hashed.digest,
            mutation_id=next(self._mutation_ids),
            occurred_at_ms=occurred_at_ms,
            effective_at_ms=self._now_ms,
        )

    def _advance_trigger(
        self, change: TriggerChange, old: CurrentTrigger | None
    ) -> _TriggerRevisionRow:
        """Move a Trigger's head to its new revision, and return that revision's row."""
        trigger = change.trigger
        old_head = old.head if old else None
        _check_trigger_is_next(trigger, old_head)
        occurred_at_ms = self._occurred_at_ms(trigger.trigger_id, old_head)
        self._check_pin(trigger)

        keeps_cursor = old is not None and _keeps_cursor(old, trigger)
        if old and not keeps_cursor:
            self._close_cursor(old)
        head = self._trigger_head(change, old_head, occurred_at_ms)
        if trigger.enabled or change.resumes:
            schedule = change.schedule or self._schemas.schedules.read(trigger.spec)
            head.event = schedule.event
            if trigger.enabled and not keeps_cursor:
                head.next_at_ms = schedule.calendar.after(head.settled_ms)
        self._trigger_heads[trigger.project_id, trigger.trigger_id] = head

        return _TriggerRevisionRow(
            project_id=trigger.project_id,
            trigger_id=trigger.trigger_id,
            revision=trigger.revision,
            task_id=trigger.task_id,
            task_revision=trigger.task_revision,
            content=change.hashed.content.decode(),
            content_digest=change.hashed.digest,
            mutation_id=next(self._mutation_ids),
            occurred_at_ms=occurred_at_ms,
            effective_at_ms=self._now_ms if keeps_cursor else head.settled_ms,
        )

    def _trigger_head(
        self, change: TriggerChange, old_head: TriggerHead | None, occurred_at_ms: int
    ) -> TriggerHead:
        """Return the head for a new revision, with the cursor where the old head left it."""
        trigger = change.trigger
        return TriggerHead(
            project_id=trigger.project_id,
            trigger_id=trigger.trigger_id,
            task_id=trigger.task_id,
            revision=trigger.revision,
            task_revision=trigger.task_revision,
            enabled=trigger.enabled,
            state=_state_after(change),
            resumes=change.resumes,
            event=None,
            next_at_ms=old_head.next_at_ms if old_head else None,
            settled_ms=old_head.settled_ms if old_head else self._now_ms,
            skip_reason=old_head.skip_reason if old_head else None,
            skip_first_ms=old_head.skip_first_ms if old_head else None,
            created_at_ms=old_head.created_at_ms if old_head else occurred_at_ms,
            updated_at_ms=occurred_at_ms,
        )

    def _occurred_at_ms(self, definition_id: str, old_head: TaskHead | TriggerHead | None) -> int:
        """Return the time of a new revision, which never lies before that of the last one."""
        earliest_ms = old_head.updated_at_ms if old_head else 0
        if self._plan.occurred_at_ms is None:
            return max(self._now_ms, earliest_ms)
        if self._plan.occurred_at_ms < earliest_ms:
            raise Conflict(
                "occurredAtMs lies before the current revision of {name}; state a later time",
                name=definition_id,
            )
        return self._plan.occurred_at_ms

    def _check_pin(self, trigger: Trigger) -> None:
        """Refuse a Trigger revision whose pin is wrong, or is outdated though it is enabled."""
        key = trigger.project_id, trigger.task_id
        head = self._task_heads.get(key)
        if head and head.revision == trigger.task_revision and key in self._changed_tasks:
            digest = head.content_digest  # This Plan computed it from the whole revision.
        else:
            digest = self._verified_digest(key, trigger.task_revision)
        if digest != trigger.task_content_digest:
            raise Conflict(
                "taskContentDigest is not that of revision {revision} of {task}",
                revision=trigger.task_revision,
                task=trigger.task_id,
            )
        pins_enabled_head = head and head.enabled and head.revision == trigger.task_revision
        if trigger.enabled and not pins_enabled_head:
            raise Conflict(
                "an enabled Trigger must pin the current revision of an enabled Task; check {task}",
                task=trigger.task_id,
            )

    def _verified_digest(self, task_key: Key, revision: int) -> str:
        """Return a stored Task revision's digest, after checking it against the whole content."""
        try:
            stored = definitions.revision(self._db, Task, task_key, revision).stored
        except NotFound as error:
            raise Conflict(error.message) from None
        stored.read()
        return stored.digest

    def _close_cursor(self, current: CurrentTrigger) -> None:
        """Stop a Trigger's cursor, and account for the due times that it still owed."""
        head = current.head
        stepped_back = clock_stepped_back(head.settled_ms, self._now_ms)
        calendar = None
        if stepped_back or head.owed_ms(self._now_ms) is not None:
            schedule = schedule_of(current.stored, self._schemas)
            calendar = schedule.calendar if schedule else None
        if stepped_back:
            last_due_ms = calendar.before(self._now_ms + 1) if calendar else None
            key = head.project_id, head.trigger_id
            skips.forget_future(self._db, key, self._now_ms, last_due_ms or self._now_ms)
        if skip := head.close("superseded", calendar, self._now_ms):
            self._skips.append(skip)

    def _fence(self, edited_tasks: list[Key]) -> list[TriggerHead]:
        """Stop the Triggers that still pin a replaced revision. Return those that went stale."""
        stale = []
        for task_key, triggers in definitions.triggers_of(self._db, edited_tasks).items():
            for current in filter(self._needs_fence, triggers):
                head = current.head
                was_stale = head.state == "stale"
                self._close_cursor(current)
                _stop(head, task_enabled=self._task_heads[task_key].enabled)
                self._trigger_heads[head.project_id, head.trigger_id] = head
                if head.state == "stale" and not was_stale:
                    stale.append(head)
        return stale

    def _needs_fence(self, current: CurrentTrigger) -> bool:
        """Return whether a Trigger of an edited Task is meant to fire, and kept its old pin."""
        head = current.head
        if (head.project_id, head.trigger_id) in self._trigger_heads:
            return False
        if head.state in PARKED and not current.stored.intact():
            return False  # No repin would help it, so it stays parked.
        return head.enabled or head.resumes

    def _report_stale(self, stale: list[TriggerHead]) -> None:
        """Raise an alert for each Trigger that went stale, or refuse if nobody accepted that."""
        if stale and not self._plan.allow_stale_triggers:
            raise RepinUndecided(
                "this change stops {triggers} until repinned;"
                " add --repin to keep firing, or --no-repin",
                triggers=", ".join(head.trigger_id for head in stale[:_TRIGGERS_NAMED]),
            )
        alerts = []
        for head in stale:
            finding = Finding.of("now_stale", task=head.task_id, trigger=head.trigger_id)
            alerts.append(notices.Alert(head.project_id, "stale", finding))
        notices.report(self._db, alerts, self._now_ms)


def _check_task_is_next(task: Task, head: TaskHead | None) -> None:
    """Refuse a Task revision that does not directly follow the locked head: compare-and-set."""
    if head is None and task.revision != 1:
        raise Conflict(
            "Task {task} does not exist, which is not what the change expects;"
            " look again and retry",
            task=task.task_id,
        )
    if head and task.revision != head.revision + 1:
        raise Conflict(
            "Task {task} is at revision {revision}, which is not what the change expects;"
            " look again and retry",
            task=task.task_id,
            revision=head.revision,
        )


def _check_trigger_is_next(trigger: Trigger, head: TriggerHead | None) -> None:
    """Refuse a Trigger revision that does not directly follow its head, under the same Task."""
    if head and head.task_id != trigger.task_id:
        raise Conflict(
            "Trigger {trigger} belongs to another Task, and never moves; use a new id",
            trigger=trigger.trigger_id,
        )
    if head is None and trigger.revision != 1:
        raise Conflict(
            "Trigger {trigger} does not exist, which is not what the change expects;"
            " look again and retry",
            trigger=trigger.trigger_id,
        )
    if head and trigger.revision != head.revision + 1:
        raise Conflict(
            "Trigger {trigger} is at revision {revision}, which is not what the change expects;"
            " look again and retry",
            trigger=trigger.trigger_id,
            revision=head.revision,
        )


def _state_after(change: TriggerChange) -> TriggerState:
    if change.action == "remove":
        return "removed"
    if change.trigger.enabled:
        return "active"
    return "paused" if change.resumes else "disabled"


def _keeps_cursor(old: CurrentTrigger, new: Trigger) -> bool:
    """Return whether a Trigger fires on the same schedule, with no gap, across a new revision."""
    if old.head.state != "active" or not new.enabled:
        return False
    trigger = old.stored.intact()
    return trigger is not None and trigger.spec == new.spec


def _stop(head: TriggerHead, *, task_enabled: bool) -> None:
    """Put a Trigger in the state that follows when its Task moves on without it."""
    if not task_enabled:
        head.resumes = head.resumes or head.state == "active"
        head.state = "paused"
    elif head.enabled:
        head.resumes = False
        head.state = "stale"
    else:
        # It was waiting for its Task to be enabled, and that came without a repin.
        head.resumes = False
        head.state = "disabled"
        head.event = None
