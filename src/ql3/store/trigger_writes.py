"""Writes a Plan's Trigger revisions, and stops the Triggers that its Tasks leave behind."""

import msgspec

from ql3.model.clock_steps import clock_stepped_back
from ql3.model.errors import Conflict, Damaged, NotFound, RepinUndecided, Unsupported
from ql3.model.fields import pages
from ql3.model.findings import Finding
from ql3.model.runs.run import Skip
from ql3.model.schedules.schedule import ALL_EVENT, Schedule
from ql3.model.tasks.definitions import Schemas, Task, Trigger
from ql3.model.tasks.heads import (
    PARKED,
    CurrentTrigger,
    TaskHead,
    TriggerHead,
    TriggerState,
    is_finished,
    schedule_of,
)
from ql3.model.tasks.plans import Plan, TriggerChange
from ql3.store import (
    chains,
    definitions,
    fan_in_upstreams,
    notices,
    revisions,
    skips,
    waiting_events,
)
from ql3.store.database import Database, Key
from ql3.store.definitions import TriggersByTask

_TRIGGERS_NAMED = 5
"""How many of the Triggers that a change would stop its refusal names."""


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


class TriggerWriter:
    """Writes the Triggers of one Plan, whose Tasks are locked and written already."""

    def __init__(
        self,
        db: Database,
        schemas: Schemas,
        plan: Plan,
        task_heads: dict[Key, TaskHead],
        old_triggers: TriggersByTask,
        now_ms: int,
    ) -> None:
        self._db = db
        self._schemas = schemas
        self._plan = plan
        self._task_heads = task_heads
        self._old_triggers = old_triggers
        self._now_ms = now_ms
        self._changed_tasks = {change.key for change in plan.tasks}
        self._trigger_heads: dict[Key, TriggerHead] = {}
        """The heads to write."""
        self._skips: list[Skip] = []
        self._fan_ins: dict[Key, tuple[str, ...]] = {}
        """The Tasks of each Trigger that is a fan-in, or has just stopped being one."""

    def write(self, mutation_ids: list[str], edited_tasks: list[Key]) -> list[str]:
        """Write everything, and return the ids of the Triggers that went stale."""
        self._write_revisions(mutation_ids)
        stale = self._fence(edited_tasks)
        self._report_stale(stale)
        definitions.save_trigger_heads(self._db, self._trigger_heads.values())
        fan_in_upstreams.save(self._db, self._fan_ins)
        skips.save(self._db, self._skips)
        chains.check(self._db, self._trigger_heads.values())
        return [head.trigger_id for head in stale]

    def _write_revisions(self, mutation_ids: list[str]) -> None:
        unused_ids = iter(mutation_ids)
        existing = {old.head.key: old for of_task in self._old_triggers.values() for old in of_task}
        for changes in pages(self._plan.triggers):
            # An id that is new to its Task may be that of another Task's Trigger.
            if new_keys := [change.key for change in changes if change.key not in existing]:
                existing |= definitions.triggers(self._db, new_keys)
            rows = [
                self._advance_trigger(change, existing.get(change.key), next(unused_ids))
                for change in changes
            ]
            self._db.insert("trigger_revisions", rows)

    def _advance_trigger(
        self, change: TriggerChange, old: CurrentTrigger | None, mutation_id: str
    ) -> _TriggerRevisionRow:
        """Move a Trigger's head to its new revision, and return that revision's row."""
        trigger = change.trigger
        old_head = old.head if old else None
        check_trigger_is_next(trigger, old_head)
        occurred_at_ms = self._plan.time_of_revision(trigger.trigger_id, old_head, self._now_ms)
        try:
            self._check_pin(trigger)
        except Damaged:
            # Nothing runs from the pin of a Trigger that is off, so damage does not keep one on.
            if change.action not in ("disable", "remove"):
                raise

        keeps_cursor = old is not None and _keeps_cursor(old, trigger)
        if old and not keeps_cursor:
            self._close_cursor(old)
        head = self._trigger_head(change, old_head, occurred_at_ms)
        if trigger.enabled or change.resumes:
            schedule = change.schedule or self._read_schedule(trigger)
            if schedule:
                head.event = schedule.event
                head.upstream_task_id = schedule.upstream_task_id
                if schedule.all_of:
                    self._fan_ins[change.key] = schedule.all_of
                if trigger.enabled and not keeps_cursor:
                    head.next_at_ms = schedule.calendar.after(head.settled_ms)
            elif old_head:
                _carry_unsupported(head, old_head, keeps_cursor=keeps_cursor)
        if old_head and old_head.event == ALL_EVENT and head.event != ALL_EVENT:
            self._fan_ins[change.key] = ()
        self._trigger_heads[change.key] = head

        return _TriggerRevisionRow(
            project_id=trigger.project_id,
            trigger_id=trigger.trigger_id,
            revision=trigger.revision,
            task_id=trigger.task_id,
            task_revision=trigger.task_revision,
            content=change.hashed.content.decode(),
            content_digest=change.hashed.digest,
            mutation_id=mutation_id,
            occurred_at_ms=occurred_at_ms,
            effective_at_ms=self._now_ms if keeps_cursor else head.settled_ms,
        )

    def _read_schedule(self, trigger: Trigger) -> Schedule | None:
        """Return what a Trigger's spec means, or None if it is unsupported."""
        try:
            return self._schemas.schedules.read(trigger.spec)
        except Unsupported:
            return None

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
            state=state_after(change),
            resumes=change.resumes,
            standalone=_stands_alone(change, old_head),
            event=None,
            upstream_task_id=None,
            next_at_ms=old_head.next_at_ms if old_head else None,
            settled_ms=old_head.settled_ms if old_head else self._now_ms,
            skip_reason=old_head.skip_reason if old_head else None,
            skip_first_ms=old_head.skip_first_ms if old_head else None,
            created_at_ms=old_head.created_at_ms if old_head else occurred_at_ms,
            updated_at_ms=occurred_at_ms,
        )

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
            stored = revisions.get(self._db, Task, task_key, revision).stored
        except NotFound as error:
            raise Conflict(error.message) from None
        stored.read()
        return stored.digest

    def _close_cursor(self, current: CurrentTrigger) -> None:
        """Stop a Trigger's cursor, and account for the due times that it still owed."""
        head = current.head
        self._skips += waiting_events.give_up(self._db, head, "superseded")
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
        edited = set(edited_tasks)
        for task_key, triggers in self._old_triggers.items():
            for current in filter(self._needs_fence, triggers if task_key in edited else ()):
                head = current.head
                was_stale = head.state == "stale"
                self._close_cursor(current)
                stop(head, task_enabled=self._task_heads[task_key].enabled)
                self._trigger_heads[head.project_id, head.trigger_id] = head
                if head.state == "stale" and not was_stale:
                    stale.append(head)
        return stale

    def _needs_fence(self, current: CurrentTrigger) -> bool:
        """Return whether a Trigger of an edited Task is meant to fire, and kept its old pin."""
        head = current.head
        return head.key not in self._trigger_heads and is_fenced(current)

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


def is_fenced(current: CurrentTrigger) -> bool:
    """Return whether a Trigger is stopped if its Task gets a new revision, and it gets none."""
    head = current.head
    if head.state in PARKED and not current.stored.intact():
        return False  # No repin would help it, so it stays parked.
    return (head.enabled or head.resumes) and not is_finished(current)


def check_trigger_is_next(trigger: Trigger, head: TriggerHead | None) -> None:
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


def state_after(change: TriggerChange) -> TriggerState:
    """Return the state in which a change leaves its Trigger."""
    if change.action == "remove":
        return "removed"
    if change.trigger.enabled:
        return "active"
    return "paused" if change.resumes else "disabled"


def _stands_alone(change: TriggerChange, old_head: TriggerHead | None) -> bool:
    if change.standalone is not None:
        return change.standalone
    return old_head is None or old_head.standalone


def _carry_unsupported(head: TriggerHead, old_head: TriggerHead, *, keeps_cursor: bool) -> None:
    """Finish the head of a repinned Trigger whose schedule this version cannot read.

    If it has no cursor, it is parked, and the daemon that takes it up computes one.
    """
    head.event = old_head.event
    head.upstream_task_id = old_head.upstream_task_id
    if head.enabled and not keeps_cursor:
        head.state = "unsupported"


def _keeps_cursor(old: CurrentTrigger, new: Trigger) -> bool:
    """Return whether a Trigger fires on the same schedule, with no gap, across a new revision."""
    if old.head.state != "active" or not new.enabled:
        return False
    trigger = old.stored.intact()
    return trigger is not None and trigger.spec == new.spec


def stop(head: TriggerHead, *, task_enabled: bool) -> None:
    """Put a Trigger in the state that follows when its Task moves on without it."""
    if not task_enabled:
        head.resumes = head.resumes or head.state in ("active", "unsupported")
        head.state = "paused"
    elif head.enabled:
        head.resumes = False
        head.state = "stale"
    else:
        # It was waiting for its Task to be enabled, and that came without a repin.
        head.resumes = False
        head.state = "disabled"
        head.event = None
        head.upstream_task_id = None
