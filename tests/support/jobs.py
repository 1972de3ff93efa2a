"""Real jobs under a test's control: a gate that holds them, and a dispatcher to step."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ql3.daemon.dispatcher import Dispatcher
from ql3.model.tasks.definitions import Schemas
from ql3.operations.runs import run_details, run_logs, runs
from ql3.runner import children
from support.site import until

needs_root = pytest.mark.skipif(
    os.geteuid() != 0, reason="only root can switch users, mount and unshare"
)


def alive(pid):
    """Tell whether a process exists and is no zombie."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return "\nState:\tZ" not in status


def rows(site, sql, *parameters):
    """Query a Site's database, cheaply enough to repeat while waiting."""
    with closing(sqlite3.connect(site.root / "ql3.sqlite", timeout=30)) as db:
        return db.execute(sql, parameters).fetchall()


def ended(site, count=1):
    """Return the states and exit codes of a Site's finished Runs, once there are that many."""
    sql = "SELECT state, exit_code FROM runs WHERE finished_at_ms IS NOT NULL ORDER BY run_id"
    until(lambda: len(rows(site, sql)) >= count, 60)
    return rows(site, sql)


class Gate:
    """A job that runs `line` notes its arrival, and waits until the gate opens."""

    def __init__(self, folder):
        self._barrier = folder / "gate"
        self._arrivals = folder / "arrivals"
        self._barrier.touch()
        self._arrivals.touch()
        arrive = f"echo $$ $PPID >> {self._arrivals}"
        wait = f"while [ -e {self._barrier} ]; do sleep 0.05; done"
        self.line = f"{arrive}; {wait}"

    @property
    def arrivals(self):
        """Each job's pid, and its supervisor's."""
        lines = self._arrivals.read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def reached(self, count=1):
        """Wait until so many jobs have arrived, and return the last of those arrivals."""
        until(lambda: len(self.arrivals) >= count)
        return self.arrivals[count - 1]

    def open(self):
        """Let every job go on."""
        self._barrier.unlink(missing_ok=True)


class Bench:
    """Runs a World's Runs through real supervisors."""

    def __init__(self, world):
        self.world = world
        self._dispatchers = []
        self.dispatcher = self.another()

    def another(self, only=None):
        """Return a new dispatcher, as a restarted daemon or a waiting command would have."""
        world = self.world
        dispatcher = Dispatcher(world.db, world.deployment, Schemas(), world.node, only)
        self._dispatchers.append(dispatcher)
        return dispatcher

    def start(self, task_id):
        """Queue a Run, and return its id."""
        return self.world.call(runs.start, task_id=task_id).run.run_id

    def show(self, run_id):
        """Return a Run with its Attempts."""
        return self.world.call(run_details.show, run_id=run_id)

    def log(self, run_id):
        """Return the text of a Run's log."""
        return self.world.call(run_logs.read_log, run_id=run_id).text

    def until(self, condition):
        """Step until a condition gives something true, and return that."""

        def step_and_check():
            self.dispatcher.step()
            return condition()

        return until(step_and_check)

    def settle(self):
        """Step until nothing runs and nothing can start."""
        until(lambda: not (self.dispatcher.step() or self.dispatcher.running))

    def run(self, task_id):
        """Run a Task to its end, and return the Run."""
        run_id = self.start(task_id)
        self.settle()
        return self.show(run_id)

    def close(self):
        """Let every supervisor go."""
        for dispatcher in self._dispatchers:
            dispatcher.runner.close()


@pytest.fixture(name="bench")
def bench_fixture(world, monkeypatch):
    """Yield a Bench, and check afterwards that its supervisors left without an error."""
    supervisors = []
    spawn = children.spawn
    monkeypatch.setattr(children, "spawn", lambda *arguments: supervisors.append(spawn(*arguments)))
    with closing(Bench(world)) as bench:
        yield bench
    for pid in supervisors:
        until(lambda pid=pid: not alive(pid))
        os.waitpid(pid, 0)
    assert not supervisors or Path(world.deployment.path("supervisor.log")).read_text() == ""


@pytest.fixture(name="gate")
def gate_fixture(tmp_path):
    """Yield a Gate, and see all its jobs out afterwards."""
    gate = Gate(tmp_path)
    yield gate
    gate.open()
    until(lambda: not any(alive(job) for job, _ in gate.arrivals))


one_database = pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
"""For what happens outside the store."""
