"""Real jobs under a test's control: a gate that holds them, and a dispatcher that the test steps."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ql3.daemon.dispatcher import Dispatcher
from ql3.model.tasks.definitions import Schemas
from ql3.operations.runs import runs
from ql3.runner import children
from support.site import until

needs_root = pytest.mark.skipif(
    os.geteuid() != 0, reason="only root can switch users, mount and unshare"
)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def rows(site, sql, *parameters):
    """A look at a Site's database, cheap enough to repeat while waiting."""
    with closing(sqlite3.connect(site.root / "ql3.sqlite", timeout=30)) as db:
        return db.execute(sql, parameters).fetchall()


def ended(site, count=1):
    """The states and exit codes of a Site's finished Runs, once there are that many."""
    sql = "SELECT state, exit_code FROM runs WHERE finished_at_ms IS NOT NULL ORDER BY run_id"
    return until(lambda: len(found := rows(site, sql)) >= count and found, 60)


class Gate:
    """A job that runs `line` signs in, and waits until the gate opens."""

    def __init__(self, folder):
        self._shut, self._book = folder / "gate", folder / "arrivals"
        self._shut.touch()
        self._book.touch()
        self.line = f"echo $$ $PPID >> {self._book}; while [ -e {self._shut} ]; do sleep 0.05; done"

    @property
    def arrivals(self):
        """Each job's pid, and its supervisor's."""
        return [tuple(map(int, line.split())) for line in self._book.read_text().splitlines()]

    def reached(self, count=1):
        return until(lambda: len(self.arrivals) >= count and self.arrivals)[count - 1]

    def open(self):
        self._shut.unlink(missing_ok=True)


class Bench:
    """Runs a World's Runs through real supervisors."""

    def __init__(self, world):
        self.world = world
        self._dispatchers = []
        self.dispatcher = self.another()

    def another(self, only=None):
        world = self.world
        self._dispatchers.append(
            Dispatcher(world.db, world.deployment, Schemas(), world.node, only)
        )
        return self._dispatchers[-1]

    def start(self, task_id):
        return self.world.call(runs.start, task_id=task_id).run.run_id

    def show(self, run_id):
        return self.world.call(runs.show, run_id=run_id)

    def log(self, run_id):
        return self.world.call(runs.read_log, run_id=run_id).text

    def until(self, condition):
        return until(lambda: (self.dispatcher.step(), condition())[1])

    def settle(self):
        """Step until nothing runs and nothing can start."""
        until(lambda: not (self.dispatcher.step() or self.dispatcher.running))

    def run(self, task_id):
        run_id = self.start(task_id)
        self.settle()
        return self.show(run_id)

    def close(self):
        for dispatcher in self._dispatchers:
            dispatcher.runner.close()


@pytest.fixture(name="bench")
def bench_fixture(world, monkeypatch):
    supervisors, spawn = [], children.spawn
    monkeypatch.setattr(children, "spawn", lambda *arguments: supervisors.append(spawn(*arguments)))
    with closing(Bench(world)) as bench:
        yield bench
    for pid in supervisors:
        until(lambda pid=pid: os.waitpid(pid, os.WNOHANG)[0])
    assert not supervisors or Path(world.deployment.path("supervisor.log")).read_text() == ""


@pytest.fixture(name="gate")
def gate_fixture(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()
    until(lambda: not any(alive(job) for job, _ in gate.arrivals))


one_database = pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
"""For what happens outside the store."""
