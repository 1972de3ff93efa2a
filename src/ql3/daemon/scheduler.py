"""Admits due Triggers: a scan without locks, then one fenced transaction for each page."""

from collections.abc import Callable

from ql3.daemon import events, faults, log
from ql3.daemon.firings import Firings, parking_state
from ql3.daemon.journal import Journal
from ql3.model.clock_steps import CLOCK_TOLERANCE_MS, EARLIEST_PLAUSIBLE_MS, clock_stepped_back
from ql3.model.errors import Unavailable
from ql3.model.fields import PAGE
from ql3.model.schedules.schedule import Schedule
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.heads import TriggerHead, schedule_of
from ql3.model.units import MINUTE
from ql3.store import blackout_fence, cursors, definitions, failures, runs, schema, skips
from ql3.store.cursors import DueTrigger
from ql3.store.database import Database, Key
from ql3.store.nodes import Node

_REREAD_PARKED_EVERY = MINUTE
_LARGE_PAGE = 4 * PAGE
"""PostgreSQL plans each statement and takes a round trip for it, whatever the page holds."""


class Scheduler:
    """The daemon's duty of turning due times into Runs and Skips."""

    def __init__(
        self,
        db: Database,
        schemas: Schemas,
        node: Node,
        grace_ms: int,
        journal: Journal | None = None,
    ) -> None:
        self._journal = journal
        self._db = db
        self._schemas = schemas
        self._node = node
        self._grace_ms = grace_ms
        self._left_alone = 0
        """How many due Triggers this pass has left alone, and so must scan past."""
        self._is_in_burst = False
        """Whether the last page was full, and went through."""
        self._unreadable_count = 0
        """How many Triggers were parked when this daemon last found none that it could read."""
        self._parked_read_at_ms = 0
        self.held_up = False
        """Whether the last pass left due Triggers alone, as another writer held their Tasks."""
        self.stuck: dict[Key, Exception] = {}
        """The due Triggers that the last pass could not admit, each with its error."""
        self._stuck_in_pass: dict[Key, Exception] = {}
        self.admitted = 0
        """How many due Triggers it has dealt with."""

    def step(self, waited_ms: int = 0, collect: Callable[[set[Key]], None] | None = None) -> bool:
        """Admit one page, and tell whether more may be due.

        `collect` first records the Runs of the due Tasks that are over, so that none is in the way.
        """
        # The first page is small, so that its jobs start soon. So is one after a failure.
        limit = _LARGE_PAGE if self._is_in_burst and self._db.ROW_LOCKS else PAGE
        self._is_in_burst = False
        due = self.scan(limit)
        if due and collect:
            collect({trigger.task_key for trigger in due})
        if due:
            self._admit_page(due, waited_ms)
        if len(due) == limit:
            self._is_in_burst = True
            return True
        self._resume_parked()
        self.held_up = self._left_alone > len(self._stuck_in_pass)
        self.stuck = self._stuck_in_pass
        self._stuck_in_pass = {}
        self._left_alone = 0
        return False

    def _admit_page(self, due: list[DueTrigger], waited_ms: int) -> None:
        """Admit a page. If that fails, give each Trigger a transaction, so none blocks the rest."""
        if self._try_to_admit(due, waited_ms) is None:
            return
        # The failed try has moved the cursors of the scanned heads.
        for trigger in self.scan(len(due)):
            if error := self._try_to_admit([trigger], waited_ms):
                self._note_stuck(trigger.head, error)

    def _try_to_admit(self, due: list[DueTrigger], waited_ms: int) -> Exception | None:
        """Admit, or return the error. One of the database or the system is raised: it hits all."""
        left_alone = self._left_alone
        try:
            self.admit(due, waited_ms)
        except (Unavailable, OSError):
            raise
        except Exception as error:
            self._left_alone = left_alone
            return error
        return None

    def _note_stuck(self, head: TriggerHead, error: Exception) -> None:
        if head.key not in self.stuck:
            log.write(
                events.TRIGGER_STUCK,
                project=head.project_id,
                trigger=head.trigger_id,
                cause=faults.details(error),
            )
        self._stuck_in_pass[head.key] = error
        self._left_alone += 1

    def scan(self, limit: int = PAGE) -> list[DueTrigger]:
        """Return a page of the Triggers that are due."""
        return cursors.due(self._db, self._db.now_ms(), limit, self._left_alone)

    def admit(self, due: list[DueTrigger], waited_ms: int = 0) -> None:
        """Account for the due times of a page in one transaction.

        `waited_ms` is how long a lock or other pages have held the daemon up. That is no misfire.
        """
        with self._db.transaction():
            self._admit(due, waited_ms)

    def admit_if_idle(self) -> bool:
        """Admit ahead of time, in the caller's transaction, and tell whether it did.

        It does not if a due Task has a Run, since that may yet end in time.
        """
        return self._admit_if_idle(self.scan())

    def admit_followers(self) -> None:
        """Admit the followers that are due, in the caller's transaction, which has fired them.

        If one has a Run, they are left to the next turn, which also stops a job that is replaced.
        """
        self._admit_if_idle([trigger for trigger in self.scan() if trigger.head.is_follower])

    def _admit_if_idle(self, due: list[DueTrigger]) -> bool:
        if not due or runs.unfinished(self._db, {trigger.task_key for trigger in due}):
            return False
        self._admit(due, waited_ms=0)
        return True

    def _admit(self, due: list[DueTrigger], waited_ms: int) -> None:
        db = self._db
        locked = blackout_fence.lock_free_tasks(db, {trigger.task_key for trigger in due})
        ours = [trigger for trigger in due if trigger.task_key in locked]
        self._left_alone += len(due) - len(ours)
        current = cursors.still_current(db, ours)
        now_ms = db.now_ms()
        firings = Firings(
            db,
            self._schemas,
            self._node,
            locked_tasks=locked,
            now_ms=now_ms,
            grace_ms=self._grace_ms,
            waited_ms=waited_ms,
            heads=[trigger.head for trigger in current],
            unrecorded_outages=self._journal.unrecorded(now_ms) if self._journal else (),
        )
        for trigger in current:
            firings.account_for(trigger)
        firings.write()
        self.admitted += len(current)

    def _resume_parked(self) -> None:
        """Take up the parked Triggers that this daemon can read.

        Whoever parked them may have been an older version: before an upgrade, or on another node.
        """
        count = cursors.parked_count(self._db)
        if count == 0:
            return
        now_ms = self._db.now_ms()
        # The same count does not prove that they are the same Triggers.
        was_read_lately = 0 <= now_ms - self._parked_read_at_ms < _REREAD_PARKED_EVERY
        if count == self._unreadable_count and was_read_lately:
            return
        self._parked_read_at_ms = now_ms
        before = self.admitted, self._left_alone
        after: Key = ("", "")
        while page := cursors.parked(self._db, after, PAGE):
            misjudged = [
                trigger
                for trigger in page
                if parking_state(trigger, self._schemas) != trigger.head.state
            ]
            if misjudged:
                self.admit(misjudged)
            after = page[-1].head.project_id, page[-1].head.trigger_id
        nothing_to_do = (self.admitted, self._left_alone) == before
        self._unreadable_count = count if nothing_to_do else 0

    def rewind(self) -> int:
        """Compute afresh the cursors that a clock which ran ahead has set, and count them."""
        db = self._db
        now_ms = db.now_ms()
        if now_ms < EARLIEST_PLAUSIBLE_MS:
            return 0
        count = 0
        after: Key = ("", "")
        while page := definitions.active_triggers(db, after, now_ms + CLOCK_TOLERANCE_MS):
            heads = [trigger.head for trigger in page]
            count += self._rewind_page(heads, now_ms)
            after = heads[-1].project_id, heads[-1].trigger_id
        runs.release_from_future(db, now_ms)
        if clock_stepped_back(self._node.started_at_ms, now_ms):
            self._node.started_at_ms = now_ms
        return count

    def _rewind_page(self, scanned: list[TriggerHead], now_ms: int) -> int:
        db = self._db
        count = 0
        with db.transaction():
            task_keys = [(head.project_id, head.task_id) for head in scanned]
            tasks = definitions.lock_tasks(db, task_keys)
            schema.raise_fact(db, "relived_until_ms", max(head.settled_ms for head in scanned))
            keys = [(head.project_id, head.trigger_id) for head in scanned]
            for trigger in definitions.triggers(db, keys).values():
                head = trigger.head
                schedule = schedule_of(trigger.stored, self._schemas)
                is_ahead = clock_stepped_back(head.settled_ms, now_ms)
                # A finished one-off stays active behind an edit, where no cursor would be read.
                is_pinned = head.task_revision == tasks[head.project_id, head.task_id].revision
                if schedule and head.state == "active" and is_ahead and is_pinned:
                    self._rewind(head, schedule, now_ms)
                    count += 1
        return count

    def _rewind(self, head: TriggerHead, schedule: Schedule, now_ms: int) -> None:
        event_is_waiting = schedule.event and head.next_at_ms is not None
        head.next_at_ms = now_ms if event_is_waiting else schedule.calendar.after(now_ms)
        head.settled_ms = now_ms
        head.end_skip()
        if head.is_follower:
            from ql3.store import waiting_events  # Only chains need it.

            waiting_events.bring_to_present(self._db, head, now_ms)
        cursors.save(self._db, [head])
        key = head.project_id, head.trigger_id
        if schedule.upstream_task_id:  # Its upstream's ends do not come again, so its Skips stay.
            failures.forget_future_miss(self._db, key, now_ms)
            return
        # A schedule that was set in the future says nothing about the due times before now.
        last_due_ms = schedule.calendar.before(now_ms + 1) if head.updated_at_ms <= now_ms else None
        skips.forget_future(self._db, key, now_ms, last_due_ms or now_ms)
