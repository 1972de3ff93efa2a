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


class Retention:
    def __init__(self, db: Database, deployment: Deployment, node: str) -> None:
        self._db, self._deployment, self._node = db, deployment, node
        self._anchor_ms = max(retention.newest_run_ms(db) or db.now_ms(), EARLIEST_PLAUSIBLE_MS)
        self._anchored_at_ms = receipts.uptime_ms()

    def _now_ms(self) -> int:
        """The time to measure age by. A clock that leaps years ahead must not make all history look old."""
        return min(
            self._db.now_ms(),
            self._anchor_ms + DAY + 2 * (receipts.uptime_ms() - self._anchored_at_ms),
        )

    def step(self) -> bool:
        """Remove one batch, and tell whether there was one. With nothing to remove, it writes nothing."""
        db, settings, now_ms = self._db, self._deployment.settings, self._now_ms()
        with db.transaction():
            db.lock("retention")
            if expired := self._surplus_logs(now_ms - settings.keep_logs):
                self._remove(expired)
                return True
            if run_ids := retention.old_runs(
                db, now_ms - settings.keep_history, settings.keep_runs
            ):
                self._remove(retention.logs_of(db, run_ids))
                retention.delete_runs(db, run_ids)
                return True
            if not self._deployment.clustered:  # There a stray may be a late report.
                self._remove_stray_receipts()
            return retention.delete_leftovers(db, now_ms - settings.keep_history)

    def _surplus_logs(self, before_ms: int) -> list[Log]:
        excess = counters.totals(self._db)[counters.LOG_BYTES] - self._deployment.settings.log_total
        chosen = []
        for log in retention.oldest_logs(self._db):
            if excess <= 0 and log.finished_at_ms >= before_ms:
                break
            chosen.append(log)
            excess -= log.size
        return chosen

    def _remove(self, expired: list[Log]) -> None:
        # Files go first: a crash in between leaves a row to try again, rather than a file that nothing knows.
        logs.remove(self._db, self._deployment, [(log.run_id, log.number) for log in expired])
        retention.expire_logs(self._db, self._node, expired)

    def _remove_stray_receipts(self) -> None:
        """A crash just before or after a commit leaves one behind."""
        folder = self._deployment.receipts
        needed = {
            receipts.path_of(folder, each.run_id, each.number)
            for each in attempts.running(self._db, self._node)
        }
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.path not in needed and entry.stat().st_mtime < time.time() - 60:
                    receipts.remove(entry.path)
