"""Applies a Plan. Every change to a Task or a Trigger goes through here, inside one transaction."""

from collections.abc import Iterator

from ql3.model.clock_steps import clock_stepped_back
from ql3.model.errors import Conflict, Invalid, NotFound, RepinUndecided
from ql3.model.fields import pages
from ql3.model.findings import Finding
from ql3.model.runs.run import Skip
from ql3.model.schedules.schedule_kinds import awaited_task
from ql3.model.specs import Spec
from ql3.model.tasks.definitions import Schemas, Task, Trigger
from ql3.model.tasks.heads import CurrentTrigger, TaskHead, TriggerHead, TriggerState, schedule_of
from ql3.model.tasks.plans import Plan, TaskChange, TriggerChange
from ql3.store import definitions, notices, runs, skips
from ql3.store.database import Database, Key, Row

_REVISION = "content, content_digest, mutation_id, occurred_at_ms, effective_at_ms"


def apply(
    db: Database, schemas: Schemas, plan: Plan, mutation_ids: list[str], now_ms: int
) -> list[str]:
    """Returns the ids of the Triggers that it left stale."""
    return _Application(db, schemas, plan, iter(mutation_ids), now_ms).run()


class _Application:
    def __init__(
        self, db: Database, schemas: Schemas, plan: Plan, ids: Iterator[str], now_ms: int
    ) -> None:
        self.db, self.schemas, self.plan, self.ids, self.now_ms = db, schemas, plan, ids, now_ms
        self.changed = {(change.task.project_id, change.task.task_id) for change in plan.tasks}
        pinned = {(change.trigger.project_id, change.trigger.task_id) for change in plan.triggers}
        self.tasks = definitions.lock_tasks(db, self.changed | pinned)
        self.edited = [key for key in self.changed if key in self.tasks]
        self.trigger_heads: dict[Key, TriggerHead] = {}
        self.skips: list[Skip] = []

    def run(self) -> list[str]:
        db = self.db
        for tasks in pages(self.plan.tasks):
            rows = [self._advance_task(change) for change in tasks]
            db.insert_rows("task_revisions", f"project_id, task_id, revision, {_REVISION}", rows)
        db.upsert("tasks", "project_id, task_id", [self.tasks[key] for key in sorted(self.changed)])

        names = f"project_id, trigger_id, revision, task_id, task_revision, {_REVISION}"
        for triggers in pages(self.plan.triggers):
            keys = [(change.trigger.project_id, change.trigger.trigger_id) for change in triggers]
            stored = definitions.triggers(db, keys)
            rows = [
                self._advance_trigger(each, stored.get(key))
                for key, each in zip(keys, triggers, strict=True)
            ]
            db.insert_rows("trigger_revisions", names, rows)

        stale = self._fence()
        definitions.save_trigger_heads(db, self.trigger_heads.values())
        skips.save(db, self.skips)
        runs.cancel_waiting(db, self.edited, "superseded", self.now_ms)
        self._refuse_cycles()
        return stale

    def _advance_task(self, change: TaskChange) -> Row:
        task = change.task
        old = self.tasks.get((task.project_id, task.task_id))
        created, updated = self._compare(task, old)
        labels = "".join(f"\n{key}={value}" for key, value in task.labels.items()) + "\n"
        self.tasks[task.project_id, task.task_id] = TaskHead(
            *task.identity(), change.hashed.digest, task.name, labels,
            task.enabled, change.archived, change.source, created, updated,
        )  # fmt: skip
        content, digest = change.hashed
        return *task.identity(), content.decode(), digest, next(self.ids), updated, self.now_ms

    def _advance_trigger(self, change: TriggerChange, old: CurrentTrigger | None) -> Row:
        trigger = change.trigger
        if old and old.head.task_id != trigger.task_id:
            raise Conflict(
                f"Trigger {trigger.trigger_id} belongs to another Task, and never moves; use a new id"
            )
        created, updated = self._compare(trigger, old.head if old else None)
        self._check_pin(trigger)
        state: TriggerState = (
            "active" if trigger.enabled else "paused" if change.resumes else "disabled"
        )
        head = TriggerHead(
            trigger.project_id, trigger.trigger_id, trigger.task_id, trigger.revision, trigger.task_revision,
            trigger.enabled, "removed" if change.action == "remove" else state, change.resumes,
            None, None, self.now_ms, None, None, created, updated,
        )  # fmt: skip
        unbroken = (
            old is not None and old.head.state == state == "active" and _spec(old) == trigger.spec
        )
        if old:
            if not unbroken:
                self._close(old)
            head.next_at_ms, head.settled_ms = old.head.next_at_ms, old.head.settled_ms
            head.skip_reason, head.skip_first_ms = old.head.skip_reason, old.head.skip_first_ms
        if trigger.enabled or change.resumes:
            schedule = change.schedule or self.schemas.schedules.read(trigger.spec)
            head.event = schedule.event
            if trigger.enabled and not unbroken:
                head.next_at_ms = schedule.calendar.after(head.settled_ms)
        self.trigger_heads[trigger.project_id, trigger.trigger_id] = head
        content, digest = change.hashed
        pin = trigger.task_id, trigger.task_revision
        effective = self.now_ms if unbroken else head.settled_ms
        return (
            *trigger.identity(),
            *pin,
            content.decode(),
            digest,
            next(self.ids),
            updated,
            effective,
        )

    def _compare(self, new: Task | Trigger, head: TaskHead | TriggerHead | None) -> tuple[int, int]:
        """Compare-and-set. Returns the times of creation and of this revision."""
        _, own_id, revision = new.identity()
        if (found := head.revision if head else 0) != revision - 1:
            now = f"is at revision {found}" if found else "does not exist"
            raise Conflict(
                f"{new.NOUN} {own_id} {now}, which is not what the change expects; look again and retry"
            )
        updated = self.plan.occurred_at_ms
        if updated is None:
            updated = max(self.now_ms, head.updated_at_ms if head else 0)
        if head and updated < head.updated_at_ms:
            raise Conflict(
                f"occurredAtMs lies before the current revision of {own_id}; state a later time"
            )
        return head.created_at_ms if head else updated, updated

    def _check_pin(self, trigger: Trigger) -> None:
        key = trigger.project_id, trigger.task_id
        head = self.tasks.get(key)
        if head and key in self.changed and head.revision == trigger.task_revision:
            digest = head.content_digest  # Sealed a moment ago, from the whole revision.
        else:
            try:
                stored = definitions.revision(self.db, Task, key, trigger.task_revision).stored
            except NotFound as error:
                raise Conflict(str(error)) from None
            stored.read()
            digest = stored.digest
        if digest != trigger.task_content_digest:
            raise Conflict(
                f"taskContentDigest is not that of revision {trigger.task_revision} of {trigger.task_id}"
            )
        if trigger.enabled and not (
            head and head.enabled and head.revision == trigger.task_revision
        ):
            raise Conflict(
                f"an enabled Trigger must pin the current revision of an enabled Task; check {trigger.task_id}"
            )

    def _close(self, current: CurrentTrigger) -> None:
        head = current.head
        stepped_back = clock_stepped_back(head.settled_ms, self.now_ms)
        needed = stepped_back or head.owed_ms(self.now_ms) is not None
        schedule = schedule_of(current.stored, self.schemas) if needed else None
        calendar = schedule.calendar if schedule else None
        if stepped_back:
            last_due_ms = calendar.before(self.now_ms + 1) if calendar else None
            skips.forget_future(
                self.db, (head.project_id, head.trigger_id), self.now_ms, last_due_ms or self.now_ms
            )
        if skip := head.close("superseded", calendar, self.now_ms):
            self.skips.append(skip)

    def _fence(self) -> list[str]:
        """Stop the Triggers that still pin a revision which this Plan replaced."""
        stale = []
        for key, siblings in definitions.triggers_of(self.db, self.edited).items():
            for current in siblings:
                head = current.head
                if (head.project_id, head.trigger_id) in self.trigger_heads or not (
                    head.enabled or head.resumes
                ):
                    continue
                if head.state == "damaged" and not current.stored.intact():
                    continue
                was_active = head.state == "active"
                self._close(current)
                if not self.tasks[key].enabled:
                    head.state, head.resumes = "paused", was_active or head.resumes
                elif not head.enabled:
                    head.state, head.resumes, head.event = "disabled", False, None
                else:
                    if head.state != "stale":
                        stale.append(head)
                    head.state, head.resumes = "stale", False
                self.trigger_heads[head.project_id, head.trigger_id] = head
        ids = [head.trigger_id for head in stale]
        if stale and not self.plan.allow_stale_triggers:
            raise RepinUndecided(
                f"this change stops {', '.join(ids[:5])} until repinned; add --repin to keep firing, or --no-repin"
            )
        alerts = [
            notices.Alert(
                head.project_id,
                "stale",
                Finding.of("now_stale", task=head.task_id, trigger=head.trigger_id),
            )
            for head in stale
        ]
        notices.report(self.db, alerts, self.now_ms)
        return ids

    def _refuse_cycles(self) -> None:
        added = [head for head in self.trigger_heads.values() if awaited_task(head.event)]
        if not added:
            return
        from graphlib import CycleError, TopologicalSorter

        project_id = added[0].project_id
        # Two writers could each add half of a cycle. This lock comes after all of their Task heads.
        self.db.lock(f"chains {project_id}")
        graph: TopologicalSorter[str] = TopologicalSorter()
        sql = "SELECT task_id, event FROM triggers {by triggers_awaiting} WHERE project_id = ? AND event IS NOT NULL"
        for task_id, event in self.db.query(sql, project_id):
            if upstream := awaited_task(event):
                graph.add(task_id, upstream)
        awaited = {(project_id, awaited_task(head.event) or "") for head in added}
        if missing := awaited - definitions.tasks(self.db, awaited).keys():
            raise Invalid(f"after: there is no Task {min(missing)[1]} to wait for")
        try:
            graph.prepare()
        except CycleError as error:
            raise Invalid(
                f"after: {' → '.join(error.args[1][:10])} would start each other for ever"
            ) from None


def _spec(current: CurrentTrigger) -> Spec | None:
    trigger = current.stored.intact()
    return trigger.spec if trigger else None
