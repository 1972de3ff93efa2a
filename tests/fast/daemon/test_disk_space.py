"""Logs give way to the database on a disk that is nearly full, but not for nothing."""

import os
from contextlib import suppress
from types import SimpleNamespace

import pytest
from support.history import log_path, logged, loss_of, make_runs, sweep

from ql3.daemon.retention import Retention
from ql3.model.errors import Unavailable
from ql3.store import usage

UNIT = 1 << 16
"""A disk of 40 has a reserve of 4, and retention keeps 8 free."""
ONE_UNIT = UNIT - 16
"""The output that fills a unit, with the file's header."""


class Disk:
    """Holds the logs and so many units of other files, and takes no commit while it is full."""

    def __init__(self, world, monkeypatch):
        self.others = 0
        self._world = world
        self._run = world.db.run
        self._writing = False
        monkeypatch.setattr(os, "statvfs", self._statvfs)
        monkeypatch.setattr(world.db, "run", self._run_unless_full)

    @property
    def free(self):
        sizes = [log_path(self._world, run_id).stat().st_size for run_id in logged(self._world)]
        return max(0, 40 - self.others - sum(sizes) // UNIT)

    def _statvfs(self, _):
        return SimpleNamespace(f_frsize=UNIT, f_blocks=40, f_bavail=self.free)

    def _run_unless_full(self, sql, parameters):
        if sql.startswith("BEGIN"):
            self._writing = sql == self._world.db.BEGIN_WRITE
        if sql == "COMMIT" and self._writing and not self.free:
            raise Unavailable("the disk is full")
        return self._run(sql, parameters)


@pytest.fixture
def disk(world, monkeypatch):
    world.add("quiet")
    world.add("noisy")
    return Disk(world, monkeypatch)


def make_room(world):
    cleaner = Retention(world.db, world.deployment, world.node.name)
    for _ in range(20):
        with suppress(Unavailable):
            cleaner.make_room()


def test_spare_logs_of_the_largest_task_go_until_there_is_room(world, disk):
    quiet = make_runs(world, "quiet", 5, printed=ONE_UNIT)
    noisy = make_runs(world, "noisy", 12, printed=ONE_UNIT)
    sweep(world)
    make_room(world)
    assert logged(world) == quiet + noisy
    disk.others = 20
    make_room(world)
    assert logged(world) == quiet + noisy[5:]
    assert loss_of(world, noisy[0]) == "disk_space"


@pytest.mark.parametrize("reviewed", [True, False])
def test_files_go_before_any_commit_and_a_standing_failure_goes_last(world, disk, reviewed):
    quiet = make_runs(world, "quiet", printed=ONE_UNIT)
    noisy = make_runs(world, "noisy", 3, state="failed", printed=ONE_UNIT + 9 * UNIT)
    if reviewed:
        sweep(world)
    disk.others = 21  # The first log that goes frees nothing that we may use.
    make_room(world)
    assert logged(world) == quiet + noisy[-1:]
    assert [loss_of(world, run_id) for run_id in noisy] == ["disk_space", "disk_space", None]
    sweep(world)
    assert usage.total(world.db).log_space == 11 * UNIT


def test_logs_that_take_no_more_than_the_reserve_stay_on_a_disk_that_others_filled(world, disk):
    run_ids = make_runs(world, "quiet", 6, printed=ONE_UNIT)
    sweep(world)
    disk.others = 100
    make_room(world)
    assert logged(world) == run_ids[-4:]
