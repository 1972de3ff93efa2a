"""Keeps the slots busy in a burst of brief jobs, with Runs that were claimed beyond them.

A commit costs as much as a job, so one commit claims for many slots to come. Those Runs stand by
in the daemon, and each goes to the runner when a slot is free, provided that its claim would still
be made: no other writer has committed, and no Blackout has opened. The others are taken back, all
within one step of the dispatcher, so no other duty meets them.

A cluster does not do this. It cannot tell as cheaply that nothing has changed, and another node
may have a slot for the Run.
"""

import time
from collections import deque

from ql3.daemon import sleep
from ql3.daemon.claims import Claims
from ql3.daemon.collector import Collector, TaskAttempt
from ql3.daemon.recorder import Outcomes
from ql3.model.runs.run import Run
from ql3.runner.interface import Runner
from ql3.runner.reports import AttemptKey
from ql3.store import attempts, blackout_fence
from ql3.store.dialects.sqlite import Sqlite

LONGEST_WAIT_MS = 200
"""How long a Run may stand by. Results and all other duties wait as long."""
_FORECAST_MS = 150
"""For how long ahead Runs are claimed. It leaves a margin, so that few are taken back."""
_MOST_RUNS = 64
_FEWEST_ENDS = 4
"""So many jobs must have ended together for it to be a burst."""


class Standby:
    """A step asks for `room`, and fills it in its transaction. After the commit it calls `feed`."""

    def __init__(self, db: Sqlite, runner: Runner, collector: Collector, slots: int) -> None:
        self._db = db
        self._runner = runner
        self._collector = collector
        self._slots = slots
        self._claimed_at_ms = 0
        self._foreign_commits = 0
        self._unstarted: dict[AttemptKey, Run] = {}

    def room(self, ended: Outcomes, now_ms: int) -> int:
        """Return how many Runs to claim beyond the slots. Call it in the claim's transaction."""
        room = _next_ends(ended)
        if not room or blackout_fence.opens_between(self._db, now_ms, now_ms + LONGEST_WAIT_MS):
            return 0
        self._claimed_at_ms = now_ms
        self._foreign_commits = self._db.foreign_commits()
        return min(room, _MOST_RUNS)

    def feed(self, claims: Claims, running: set[AttemptKey]) -> list[TaskAttempt]:
        """Start claimed jobs as the `running` ones end, and return the Attempts that went ahead.

        Call `take_back` next.
        """
        self._collector.reject(claims.rejected)
        specs = deque(claims.specs)
        self._unstarted = {spec.attempt: claims.runs[spec.attempt] for spec in specs}
        give_up_at = time.monotonic() + LONGEST_WAIT_MS / 1000
        while specs and time.monotonic() < give_up_at:
            running = running - self._collector.find_ended(running)
            free_slots = self._slots - len(running)
            if free_slots <= 0:
                self._wait_for_news(give_up_at)
                continue
            if not self._claims_hold():
                break
            next_specs = [specs.popleft() for _ in range(min(free_slots, len(specs)))]
            for spec in next_specs:
                del self._unstarted[spec.attempt]
                running.add(spec.attempt)
            self._runner.start(next_specs)
        return [attempt for attempt in claims.attempts if attempt.key not in self._unstarted]

    def take_back(self) -> int:
        """Return the Runs that did not start to the queue, and count them.

        One that has been cancelled or edited meanwhile keeps its Attempt. The collector then
        finds that withdrawn, and its end carries out the change.
        """
        if not self._unstarted:
            return 0
        unstarted = list(self._unstarted.values())
        with self._db.transaction():
            undone = attempts.take_back(self._db, unstarted)
            self._heed_cancelled_backfills(unstarted)
        self._unstarted = {}
        for key in undone:
            self._runner.forget(key)
        return len(undone)

    def _heed_cancelled_backfills(self, runs: list[Run]) -> None:
        """Cancel the Runs that wait again. The cancel of their Backfill took them for running."""
        db = self._db
        for run in runs:
            if run.backfill_id is None:
                continue
            from ql3.store import backfill_steps, backfills  # Other daemons save the memory.

            backfill = backfills.find(db, run.project_id, run.backfill_id)
            if backfill is None or backfill.finished_at_ms is not None:
                continue
            if backfill.state == "cancelled" and backfill.task_key == run.task_key:
                backfill_steps.cancel(db, backfill, db.now_ms(), stop_running=False)

    def _claims_hold(self) -> bool:
        """Tell whether all that was checked for the claims is still so."""
        # The clock may have been set, or the machine suspended.
        is_in_time = 0 <= self._db.now_ms() - self._claimed_at_ms < LONGEST_WAIT_MS
        return is_in_time and self._db.foreign_commits() == self._foreign_commits

    def _wait_for_news(self, until: float) -> None:
        seconds = max(0, until - time.monotonic())
        sleep.until_ready(self._runner.readers, self._runner.writers, seconds)


def _next_ends(ended: Outcomes) -> int:
    """Estimate how many jobs end in the next `_FORECAST_MS`. Outside a burst, return 0."""
    offsets_ms = (outcome.end_offset_ms for outcome in ended.values())
    ages_ms = sorted(offset_ms for offset_ms in offsets_ms if offset_ms is not None)
    if len(ages_ms) < _FEWEST_ENDS:
        return 0
    median_ms = max(1, ages_ms[len(ages_ms) // 2])
    if median_ms >= LONGEST_WAIT_MS:
        return 0
    # An age counts from the claim, so these ends were spread over about twice the median.
    return len(ages_ms) * _FORECAST_MS // (2 * median_ms)
