"""Deletes logs when the disk is nearly full, so that the database can still be written."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from operator import attrgetter

from msgspec.structs import replace

from ql3.deployment.folder import Deployment
from ql3.model.errors import Ql3Error, Unavailable
from ql3.model.runs.retention import KeptRun, Share, take_from_largest
from ql3.runner.disk import disk_reserve
from ql3.store import kept_runs, logs, retention, schema, usage
from ql3.store.connect import connect_file
from ql3.store.database import Database, Key

_MOST_UNRECORDED = 1024
"""If no commit succeeds after this many Runs have lost their logs, deleting more will not help."""


def make_room_to_start(deployment: Deployment) -> None:
    """Delete logs as a daemon would, if the disk is so full that none might get that far.

    It reports no trouble with the database, since the start meets that again.
    """
    with suppress(Ql3Error, OSError):
        free, reserve = _free_and_reserve(deployment)
        if free < reserve:
            with closing(_connect_on_full_disk(deployment)) as db:
                schema.check(db)
                _free_several_batches(DiskSpace(db, deployment, deployment.node_name))


def _free_several_batches(disk_space: "DiskSpace") -> None:
    for _ in range(_MOST_UNRECORDED // retention.BATCH):
        with suppress(Unavailable):  # The next batch may make room for the commit.
            if not disk_space.free_some():
                return


def _connect_on_full_disk(deployment: Deployment) -> Database:
    try:
        return connect_file(deployment)
    except Unavailable:
        return connect_file(deployment, exclusive=True)


def _free_and_reserve(deployment: Deployment) -> tuple[int, int]:
    """Return the free bytes and the reserve of the disk that holds the logs."""
    try:
        disk = os.statvfs(deployment.logs)
    except FileNotFoundError:
        return 0, 0
    return disk.f_bavail * disk.f_frsize, disk_reserve(disk.f_blocks * disk.f_frsize)


class DiskSpace:
    """Keeps twice the disk's reserve free, as far as logs are what fills the disk.

    The second half is room for new logs, which are not written into the reserve. Logs that
    together take no more than the reserve always stay: something else has filled that disk.
    """

    def __init__(self, db: Database, deployment: Deployment, node: str) -> None:
        self._db = db
        self._deployment = deployment
        self._node = node
        self._unrecorded: dict[int, KeptRun] = {}
        """The Runs whose logs are deleted, while the database still counts them."""

    def is_short(self) -> bool:
        """Tell whether room is lacking, or a deletion has yet to be recorded."""
        free, reserve = _free_and_reserve(self._deployment)
        return free < 2 * reserve or bool(self._unrecorded)

    def free_some(self) -> bool:
        """Delete a batch of logs, and only then record it. Tell whether there was anything."""
        db = self._db
        if len(self._unrecorded) < _MOST_UNRECORDED:
            with db.transaction(write=False):
                runs = self._choose()
            logs.remove(db, self._deployment, runs)
            self._unrecorded |= {run.run_id: run for run in runs}
        run_ids = list(islice(self._unrecorded, retention.BATCH))
        if not run_ids:
            return False
        with db.transaction():
            retention.expire_logs(db, self._node, run_ids, "disk_space")
        for run_id in run_ids:
            del self._unrecorded[run_id]
        return True

    def _choose(self) -> list[KeptRun]:
        """Return the Runs whose logs go next: the oldest of the Tasks whose logs take the most.

        Protected logs go only if the spare ones are too few.
        """
        total = usage.total(self._db)
        unreviewed = self._unreviewed()
        deleted = [run for run in self._unrecorded.values() if run.retention]
        all_space = total.log_space + _space(unreviewed) - _space(deleted)
        deleted_spare = [run for run in deleted if run.retention == "spare"]
        spare_space = total.spare_log_space - _space(deleted_spare)

        free, reserve = _free_and_reserve(self._deployment)
        amount = min(2 * reserve - free, all_space - reserve)
        if amount <= 0:
            return []
        shares = self._spare_shares() if spare_space >= amount else self._whole_shares(unreviewed)
        shares = [share._replace(runs=self._not_deleted(share.runs)) for share in shares]
        size = attrgetter("log_space")
        return take_from_largest(shares, amount=amount, size=size, most=retention.BATCH)

    def _unreviewed(self) -> list[KeptRun]:
        """Measure logs that are not counted yet. They may be the ones that filled the disk."""
        return [
            replace(run, log_space=logs.space(self._db, self._deployment, run))
            for run in kept_runs.unreviewed(self._db, retention.BATCH)
        ]

    def _spare_shares(self) -> list[Share]:
        db = self._db
        return [
            Share(
                amount=task.spare_log_space, runs=kept_runs.spare_logged_of_task(db, task.task_key)
            )
            for task in usage.most_spare_log_space(db, retention.BATCH)
        ]

    def _whole_shares(self, unreviewed: list[KeptRun]) -> list[Share]:
        largest = usage.most_log_space(self._db, retention.BATCH)
        amounts = Counter({task.task_key: task.log_space for task in largest})
        unreviewed_of: defaultdict[Key, list[KeptRun]] = defaultdict(list)
        for run in unreviewed:
            amounts[run.task_key] += run.log_space
            unreviewed_of[run.task_key].append(run)
        return [
            Share(amount=amount, runs=self._all_logged(task_key, unreviewed_of[task_key]))
            for task_key, amount in amounts.items()
        ]

    def _all_logged(self, task_key: Key, unreviewed: list[KeptRun]) -> Iterator[KeptRun]:
        """Yield a Task's Runs that have logs: spare ones first, and a failure that stands last."""
        yield from kept_runs.spare_logged_of_task(self._db, task_key)
        others = kept_runs.protected(self._db, [task_key]) + unreviewed
        standing = kept_runs.standing_failures(self._db, others)
        others.sort(key=lambda run: (run.run_id in standing, run.run_id))
        yield from (run for run in others if run.log_space)

    def _not_deleted(self, runs: Iterator[KeptRun]) -> Iterator[KeptRun]:
        return (run for run in runs if run.run_id not in self._unrecorded)


def _space(runs: list[KeptRun]) -> int:
    return sum(run.log_space for run in runs)
