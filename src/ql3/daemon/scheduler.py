"""Admission: a scan without locks, a pure decision, and one fenced transaction a page."""

import os
from collections import Counter

from ql3.model import findings
from ql3.model.clock_steps import CLOCK_TOLERANCE_MS, EARLIEST_PLAUSIBLE_MS, clock_stepped_back
from ql3.model.errors import Ql3Error
from ql3.model.fields import PAGE
from ql3.model.findings import Finding
from ql3.model.runs import admission
from ql3.model.runs.run import ActiveRun, NewRun, Skip, SkipReason
from ql3.model.schedules.schedule import Schedule
from ql3.model.tasks.commands import Command
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.heads import TriggerHead, schedule_of
from ql3.store import counters, cursors, definitions, notices, runs, skips
from ql3.store.cursors import DueTrigger
from ql3.store.database import Database, Key
from ql3.store.nodes import Node
from ql3.store.notices import Alert


class Scheduler:
    def __init__(self, db: Database, schemas: Schemas, node: Node, grace_ms: int) -> None:
        self._db, self._schemas, self._node, self._grace_ms = db, schemas, node, grace_ms
        self._held_by_others = 0
        self.held_up = False
        """Whether the last pass left due Triggers alone, because another writer held their Tasks."""
        self.admitted = 0

    def step(self, waited_ms: int = 0) -> bool:
        """Admit one page, and tell whether more may be due."""
        candidates = self.scan()
        if candidates:
            self.admit(candidates, waited_ms)
        if len(candidates) < PAGE:
            self.held_up, self._held_by_others = self._held_by_others > 0, 0
        return len(candidates) == PAGE

    def scan(self) -> list[DueTrigger]:
        return cursors.due(self._db, self._db.now_ms(), PAGE, self._held_by_others)

    def admit(self, candidates: list[DueTrigger], waited_ms: int = 0) -> None:
        """`waited_ms` is how long the daemon has been held up, by a lock or by other pages. That is no misfire."""
        with self._db.transaction():
            self._admit(candidates, waited_ms)

    def admit_if_idle(self) -> bool:
        """Ahead of time, in the caller's transaction. Not if a due Task has a Run that may yet end in time."""
        candidates = self.scan()
        if not candidates or runs.unfinished(
            self._db, {each.task.identity[:2] for each in candidates}
        ):
            return False
        self._admit(candidates, 0)
        return True

    def _admit(self, candidates: list[DueTrigger], waited_ms: int) -> None:
        db = self._db
        locked = definitions.lock_free_tasks(db, {each.task.identity[:2] for each in candidates})
        mine = [each for each in candidates if each.task.identity[:2] in locked]
        self._held_by_others += len(candidates) - len(mine)
        page = _Page(db, self._node, self._grace_ms, waited_ms, runs.unfinished(db, locked))
        for candidate in cursors.still_current(db, mine):
            if meaning := self._read(candidate):
                page.decide(candidate, *meaning)
            else:
                page.park(candidate.head)
        page.write()
        self.admitted += len(mine)

    def _read(self, candidate: DueTrigger) -> tuple[Schedule, Command] | None:
        try:
            trigger, task = candidate.trigger.read(), candidate.task.read()
            pinned = trigger.task_id, trigger.task_revision, trigger.task_content_digest
            if (
                pinned == (task.task_id, task.revision, candidate.task.digest)
                and trigger.enabled
                and task.enabled
            ):
                return self._schemas.schedules.read(trigger.spec), self._schemas.commands.read(
                    task.spec
                )
        except Ql3Error:
            pass
        return None

    def rewind(self) -> int:
        """Compute afresh the cursors that a clock which ran ahead has set. Returns their number."""
        db, now_ms, count = self._db, self._db.now_ms(), 0
        if now_ms < EARLIEST_PLAUSIBLE_MS:
            return 0
        after: Key = ("", "")
        limit_ms = now_ms + CLOCK_TOLERANCE_MS
        while found := definitions.active_triggers(db, after, limit_ms):
            keys = [each.stored.identity[:2] for each in found]
            with db.transaction():
                definitions.lock_tasks(
                    db, ((each.head.project_id, each.head.task_id) for each in found)
                )
                for key, current in definitions.triggers(db, keys).items():
                    head, schedule = current.head, schedule_of(current.stored, self._schemas)
                    if schedule and head.state == "active" and head.settled_ms > limit_ms:
                        self._rewind(key, head, schedule, now_ms)
                        count += 1
            after = keys[-1]
        runs.release_from_future(db, now_ms)
        if clock_stepped_back(self._node.started_at_ms, now_ms):
            self._node.started_at_ms = now_ms
        return count

    def _rewind(self, key: Key, head: TriggerHead, schedule: Schedule, now_ms: int) -> None:
        armed = schedule.event and head.next_at_ms is not None
        head.next_at_ms, head.settled_ms = (
            now_ms if armed else schedule.calendar.after(now_ms),
            now_ms,
        )
        head.end_skip()
        cursors.save(self._db, [head])
        # A schedule that was set in the future says nothing about the due times before now.
        last_due_ms = schedule.calendar.before(now_ms + 1) if head.updated_at_ms <= now_ms else None
        skips.forget_future(self._db, key, now_ms, last_due_ms or now_ms)


class _Page:
    """The decisions of one transaction, gathered so that each table is written once."""

    def __init__(
        self,
        db: Database,
        node: Node,
        grace_ms: int,
        waited_ms: int,
        active: dict[Key, list[ActiveRun]],
    ) -> None:
        self._db, self._node, self._grace_ms, self._waited_ms = db, node, grace_ms, waited_ms
        self._now_ms, self._active = db.now_ms(), active
        self._heads: list[TriggerHead] = []
        self._parked: list[TriggerHead] = []
        self._runs: list[NewRun] = []
        self._replaced: list[int] = []
        self._skips: list[Skip] = []
        self._alerts: list[Alert] = []

    def park(self, head: TriggerHead) -> None:
        self._parked.append(head)
        finding = Finding.of("now_damaged", task=head.task_id, trigger=head.trigger_id)
        self._alerts.append(Alert(head.project_id, "damaged", finding))

    def decide(self, candidate: DueTrigger, schedule: Schedule, command: Command) -> None:
        head = candidate.head
        assert head.next_at_ms is not None
        if head.next_at_ms > self._now_ms:  # The clock stepped back since the scan.
            return
        due_ms, passed, head.next_at_ms = admission.decide(
            schedule, head.next_at_ms, self._now_ms, self._grace_ms + self._waited_ms
        )
        head.settled_ms = max(head.settled_ms, self._now_ms)
        self._heads.append(head)
        # In the order of the due times, so that only true neighbours merge into one Skip.
        if passed and (due_ms is None or passed[0] < due_ms):
            self._pass(head, command, *passed)
        if due_ms is not None:
            self._admit(candidate, command, due_ms)
            if passed and passed[0] > due_ms:
                self._pass(head, command, *passed)

    def _pass(self, head: TriggerHead, command: Command, first_ms: int, last_ms: int) -> None:
        started_ms = self._node.started_at_ms
        held_up = self._waited_ms > 0 and first_ms >= max(
            self._now_ms - self._waited_ms - 1000, started_ms
        )
        if not held_up and (head.skip_first_ms or 0) < started_ms <= first_ms:
            head.end_skip()  # An outage, and a miss under a live daemon, need different answers.
        skip = self._skip(head, "backlog" if held_up else "missed", first_ms, last_ms)
        skip.daemon_down = skip.first_ms < started_ms
        if not held_up:
            self._alert(skip, "missed", command)

    def _admit(self, candidate: DueTrigger, command: Command, due_ms: int) -> None:
        head = candidate.head
        active = self._active[head.project_id, head.task_id]
        # The unique key stops a second Run, but not a Skip or a replacement for a time that has its Run.
        if active and cursors.has_run(self._db, head, due_ms):
            head.end_skip()
            return
        if obstacle := admission.obstacle(command.overlap, head.trigger_id, active):
            repeated = head.skip_reason == obstacle.reason
            skip = self._skip(head, obstacle.reason, due_ms, due_ms)
            skip.behind_run_id = obstacle.run_id
            if repeated:
                self._alert(skip, "overlap", command)
            return
        if command.overlap == "replace":
            self._replaced += [run.run_id for run in active if run.run_id]
        head.end_skip()
        active.append(ActiveRun(None, head.trigger_id, "queued"))
        delay_ms = command.delay_ms and int.from_bytes(os.urandom(8)) % (command.delay_ms + 1)
        self._runs.append(
            NewRun(
                project_id=head.project_id,
                task_id=head.task_id,
                task_revision=head.task_revision,
                task_content_digest=candidate.task.digest,
                trigger_id=head.trigger_id,
                trigger_revision=head.revision,
                trigger_content_digest=candidate.trigger.digest,
                scheduled_for_ms=due_ms,
                created_at_ms=self._now_ms,
                not_before_ms=self._now_ms + delay_ms if delay_ms else due_ms,
                exclusive=command.overlap != "allow",
                node_label=command.node,
            )
        )

    def _skip(self, head: TriggerHead, reason: SkipReason, first_ms: int, last_ms: int) -> Skip:
        self._skips.append(skip := head.skip(reason, first_ms, last_ms))
        return skip

    def _alert(self, skip: Skip, topic: notices.Topic, command: Command) -> None:
        if command.notify != "never":
            self._alerts.append(Alert(skip.project_id, topic, findings.of_skip(skip, skip.last_ms)))

    def write(self) -> None:
        db = self._db
        runs.cancel(db, self._replaced, "replaced", self._now_ms)
        runs.admit(db, self._runs)
        cursors.save(db, self._heads)
        cursors.park(db, self._parked)
        skips.save(db, self._skips)
        counters.add(
            db,
            self._node.name,
            Counter((skip.project_id, f"skips {skip.reason}") for skip in self._skips),
        )
        notices.report(db, self._alerts, self._now_ms)
