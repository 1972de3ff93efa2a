"""Keeps history and logs within their limits, one small batch at a time."""

import os
import time

from ql3.deployment.folder import Deployment
from ql3.model.clock_steps import EARLIEST_PLAUSIBLE_MS
from ql3.model.units import DAY
from ql3.runner import receipts
from ql3.store import attempts, counters, logs, retention
from ql3.store.database import Database
from ql3.store.retention import Log

_STRAY_AFTER_SECONDS = 60


class Retention:
    """The daemon's duty of removing what is too old or too much."""

    def __init__(self, db: Database, deployment: Deployment, node: str) -> None:
        self._db = db
        self._deployment = deployment
        self._node = node
        self._anchor_ms = max(retention.newest_run_ms(db) or db.now_ms(), EARLIEST_PLAUSIBLE_MS)
        self._uptime_at_anchor_ms = receipts.uptime_ms()

    def step(self) -> bool:
        """Remove one batch, and tell whether there was one. With none, it writes nothing."""
        db = self._db
        settings = self._deployment.settings
        now_ms = self._cautious_now_ms()
        history_from_ms = now_ms - settings.keep_history
        with db.transaction():
            db.lock("retention")
            if surplus := self._surplus_logs(before_ms=now_ms - settings.keep_logs):
                self._remove_logs(surplus)
                return True
            if run_ids := retention.old_runs(db, history_from_ms, settings.keep_runs):
                self._remove_logs(retention.logs_of(db, run_ids))
                retention.delete_runs(db, run_ids)
                return True
            if not self._deployment.clustered:  # There a stray may be a late report.
                self._remove_stray_receipts()
            return retention.delete_leftovers(db, history_from_ms)

    def _cautious_now_ms(self) -> int:
        """Return the time to measure age by.

        A clock that leaps years ahead must not make all history look old. So this starts at most
        a day after the newest Run, and catches up at twice the speed of real time.
        """
        elapsed_ms = receipts.uptime_ms() - self._uptime_at_anchor_ms
        return min(self._db.now_ms(), self._anchor_ms + DAY + 2 * elapsed_ms)

    def _surplus_logs(self, before_ms: int) -> list[Log]:
        """Return the oldest logs, for as long as they are too old or all together too large."""
        total = counters.totals(self._db)[counters.LOG_BYTES]
        excess = total - self._deployment.settings.log_total
        surplus = []
        for log in retention.oldest_logs(self._db):
            if excess <= 0 and log.finished_at_ms >= before_ms:
                break
            surplus.append(log)
            excess -= log.size
        return surplus

    def _remove_logs(self, expired: list[Log]) -> None:
        # Files go first: a crash in between leaves a row to try again, not a forgotten file.
        logs.remove(self._db, self._deployment, [(log.run_id, log.number) for log in expired])
        retention.expire_logs(self._db, self._node, expired)

    def _remove_stray_receipts(self) -> None:
        """Remove receipts without a running Attempt, which a crash around a commit leaves."""
        folder = self._deployment.receipts
        needed = {
            receipts.path_of(folder, attempt.run_id, attempt.number)
            for attempt in attempts.running(self._db, self._node)
        }
        stray_before = time.time() - _STRAY_AFTER_SECONDS
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.path not in needed and entry.stat().st_mtime < stray_before:
                    receipts.remove(entry.path)
