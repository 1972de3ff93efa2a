"""Tells, of a range of due times, which a Backfill runs and why it leaves out the others."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ql3.model.runs.backfills import NewBackfill
from ql3.model.runs.due_states import Stretch
from ql3.model.tasks.definitions import Schemas
from ql3.store import backfills, due_times
from ql3.store.database import Database
from ql3.store.due_states import Ledgers

Choice = Literal["run", "succeeded", "unfinished", "unknown", "not_missed"]

_MISSED_REASONS = ("missed", "held_up")
"""What a catch-up runs. Times skipped as `restored` may have run in the old deployment."""


class Part(NamedTuple):
    """Neighbouring due times that a Backfill treats alike, with both ends included."""

    choice: Choice
    first_ms: int
    last_ms: int


class Scan:
    """Looks at a Backfill's due times, as of one transaction. The preview and the daemon agree."""

    def __init__(self, db: Database, schemas: Schemas, backfill: NewBackfill, now_ms: int) -> None:
        key = backfill.task_key
        self._backfill = backfill
        self._ledger = Ledgers(db, due_times.of_tasks(db, schemas, [key]), now_ms).of(key)
        self._under_way = sorted(backfills.times_under_way(db, key))
        self.times = self._ledger.times

    def parts(self, first_ms: int, last_ms: int) -> Iterator[Part]:
        """Yield parts that hold every due time of a range once, oldest first."""
        # A time that has succeeded can be under way too, which the ledger does not tell.
        for busy_ms in self._under_way:
            if first_ms <= busy_ms <= last_ms:
                yield from self._by_history(first_ms, busy_ms - 1)
                yield Part("unfinished", busy_ms, busy_ms)
                first_ms = busy_ms + 1
        yield from self._by_history(first_ms, last_ms)

    def count(self, part: Part) -> int:
        """Count the due times of a part."""
        return self.times.count(part.first_ms, part.last_ms)

    def _by_history(self, first_ms: int, last_ms: int) -> Iterator[Part]:
        known_from_ms = self._backfill.history_from_ms
        for stretch in self._ledger.stretches(first_ms, last_ms):
            choice = self._choose(stretch)
            is_lost_since = choice == "unknown" and stretch.last_ms >= known_from_ms
            if is_lost_since and self._backfill.selection == "without_success":
                # Retention has spared every success that lies ahead of the Backfill.
                if stretch.first_ms < known_from_ms:
                    yield Part("unknown", stretch.first_ms, known_from_ms - 1)
                yield Part("run", max(stretch.first_ms, known_from_ms), stretch.last_ms)
            else:
                yield Part(choice, stretch.first_ms, stretch.last_ms)

    def _choose(self, stretch: Stretch) -> Choice:
        selection = self._backfill.selection
        if stretch.state == "pending":
            return "unfinished"
        if selection == "all":
            return "run"
        if stretch.state in ("succeeded", "repaired"):
            return "succeeded"
        if stretch.state == "unknown":
            return "unknown"
        if selection == "missed" and stretch.reason not in _MISSED_REASONS:
            return "not_missed"
        return "run"
