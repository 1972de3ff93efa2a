"""Keeps history and logs within their limits, one small batch at a time."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from operator import attrgetter

from msgspec.structs import replace

from ql3.daemon.disk_space import DiskSpace
from ql3.deployment.folder import Deployment
from ql3.model.clock_steps import EARLIEST_PLAUSIBLE_MS
from ql3.model.runs.retention import (
    KeptRun,
    LogRemoval,
    Share,
    excess,
    protected_ids,
    take_from_largest,
)
from ql3.model.units import DAY
from ql3.runner import receipts
from ql3.store import attempts, kept_runs, logs, retention, usage
from ql3.store.database import Database, Key

_STRAY_AFTER_SECONDS = 60


class Retention:
    """The daemon's duty of removing what is too old or too much."""

    def __init__(self, db: Database, deployment: Deployment, node: str) -> None:
        self._db = db
        self._deployment = deployment
        self._node = node
        self._anchor_ms = max(retention.newest_run_ms(db) or db.now_ms(), EARLIEST_PLAUSIBLE_MS)
        self._uptime_at_anchor_ms = receipts.uptime_ms()
        self._disk_space = DiskSpace(db, deployment, node)

    def make_room(self) -> bool:
        """Delete a batch of logs if the disk is nearly full, and tell whether more may have to go.

        With room enough, it does not touch the database.
        """
        if self._deployment.clustered or not self._disk_space.is_short():
            return False
        # Logs go before anything is written, since a full disk takes no commit.
        if self._disk_space.free_some():
            return True
        with self._db.transaction():
            return self._review()

    def step(self) -> bool:
        """Do one batch of work, and tell whether more may be left. With none, it writes nothing.

        Files go before their rows: a crash in between leaves a row to try again, not a stray file.
        """
        db = self._db
        now_ms = self._cautious_now_ms()
        with db.transaction():
            db.lock(usage.LOCK)
            # Until all Runs are reviewed the counts are too low, so nothing goes too early.
            more_to_review = self._review()
            removed = self._remove_runs(now_ms) or self._remove_logs(now_ms)
            if removed or more_to_review:
                return True
            if not self._deployment.clustered:  # There a stray may be a late report.
                self._remove_stray_receipts()
            return retention.delete_leftovers(db, now_ms - self._deployment.settings.keep_history)

    def _cautious_now_ms(self) -> int:
        """Return the time to measure age by.

        A clock that leaps years ahead must not make all history look old. So this starts at most
        a day after the newest Run, and catches up at twice the speed of real time.
        """
        elapsed_ms = receipts.uptime_ms() - self._uptime_at_anchor_ms
        return min(self._db.now_ms(), self._anchor_ms + DAY + 2 * elapsed_ms)

    def _review(self) -> bool:
        """Count a batch of newly finished Runs, and settle which Runs their Tasks protect.

        Tell whether the batch was full.
        """
        db = self._db
        finished = kept_runs.unreviewed(db, retention.BATCH)
        if not finished:
            return False
        task_keys = sorted({run.task_key for run in finished})
        candidates = finished + kept_runs.protected(db, task_keys)
        # In this order, a failure that is handed back meanwhile is in one of the two.
        standing_failures = kept_runs.inherited_failures(db, task_keys)
        standing_failures |= kept_runs.standing_failures(db, candidates)
        by_task: defaultdict[Key, list[KeptRun]] = defaultdict(list)
        for run in candidates:
            by_task[run.task_key].append(run)
        protected: set[int] = set()
        for runs in by_task.values():
            protected |= protected_ids(runs, standing_failures)

        demoted = [run for run in candidates if run.retention and run.run_id not in protected]
        changed = finished + demoted
        reviewed = [
            replace(
                run,
                retention="protected" if run.run_id in protected else "spare",
                log_space=logs.space(db, self._deployment, run),
            )
            for run in changed
        ]
        usage.save_runs(db, before=changed, after=reviewed)
        return len(finished) == retention.BATCH

    def _remove_runs(self, now_ms: int) -> bool:
        """Delete a batch of Runs that are too old or too many. Tell whether there were any."""
        before_ms = now_ms - self._deployment.settings.keep_history
        runs = kept_runs.spare_before(self._db, before_ms, retention.BATCH) or self._surplus_runs()
        if runs:
            logs.remove(self._db, self._deployment, runs)
            run_ids = [run.run_id for run in runs]
            retention.uncount_log_bytes(self._db, self._node, run_ids)
            retention.delete_runs(self._db, run_ids)
        return bool(runs)

    def _surplus_runs(self) -> list[KeptRun]:
        """Return Runs beyond `keep_runs`: the oldest of the Tasks that have the most."""
        db = self._db
        total = usage.total(db)
        limit = self._deployment.settings.keep_runs
        amount = excess(total=total.runs, spare=total.spare_runs, limit=limit)
        if amount <= 0:
            return []
        shares = [
            Share(amount=task.spare_runs, runs=kept_runs.spare_of_task(db, task.task_key))
            for task in usage.most_spare_runs(db, retention.BATCH)
        ]
        return take_from_largest(shares, amount=amount, size=lambda _: 1, most=retention.BATCH)

    def _remove_logs(self, now_ms: int) -> bool:
        """Delete a batch of logs that are too old or take too much. Tell whether there were any."""
        before_ms = now_ms - self._deployment.settings.keep_logs
        if runs := kept_runs.spare_logged_before(self._db, before_ms, retention.BATCH):
            self._expire_logs(runs, "keep_logs")
        elif runs := self._surplus_logs():
            self._expire_logs(runs, "log_total")
        return bool(runs)

    def _surplus_logs(self) -> list[KeptRun]:
        """Return Runs with logs beyond `log_total`: the oldest of the Tasks that take the most."""
        db = self._db
        total = usage.total(db)
        limit = self._deployment.settings.log_total
        amount = excess(total=total.log_space, spare=total.spare_log_space, limit=limit)
        if amount <= 0:
            return []
        shares = [
            Share(
                amount=task.spare_log_space, runs=kept_runs.spare_logged_of_task(db, task.task_key)
            )
            for task in usage.most_spare_log_space(db, retention.BATCH)
        ]
        size = attrgetter("log_space")
        return take_from_largest(shares, amount=amount, size=size, most=retention.BATCH)

    def _expire_logs(self, runs: list[KeptRun], removal: LogRemoval) -> None:
        logs.remove(self._db, self._deployment, runs)
        retention.expire_logs(self._db, self._node, [run.run_id for run in runs], removal)

    def _remove_stray_receipts(self) -> None:
        """Remove receipts without a running Attempt, which a crash around a commit leaves.

        Whatever else lies in their folder is not ours to delete.
        """
        folder = self._deployment.receipts
        running = {attempt.key for attempt in attempts.running(self._db, self._node)}
        stray_before = time.time() - _STRAY_AFTER_SECONDS
        for attempt in receipts.attempts_in(folder) - running:
            path = receipts.path_of(folder, *attempt)
            with suppress(FileNotFoundError):
                if os.path.getmtime(path) < stray_before:
                    receipts.remove(path)
