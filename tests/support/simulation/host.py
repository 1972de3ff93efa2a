"""A machine in this process, whose clocks, disk and daemon do as the test says."""

import math
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ql3.daemon import dispatcher, log, loop, node
from ql3.deployment.folder import Deployment
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import SECOND
from ql3.operations.service import Service
from ql3.runner import processes
from support.simulation import faults, machine
from support.simulation.ledger import Ledger
from support.simulation.runner import StandInRunner

_NO_SLEEP = 0.005
_MOST_TURNS_AT_ONCE = 50


class Host:
    """Runs the real `Daemon`, a second at a time. On PostgreSQL it is a cluster's one node."""

    def __init__(self, world, ledger=None, **settings):
        self.world = world
        self.token = world.sign_in("judge", "owner")
        self._patches = pytest.MonkeyPatch()
        if world.url:
            machine.keep_keys_in_files(self._patches.setattr, world.deployment)
            settings |= {"profile": "cluster", "node_name": "one"}
        world.deployment = Deployment(replace(world.deployment.settings, **settings))
        world.deployment.make_folders()
        world.service = Service(world.db, world.deployment)

        self.ledger = ledger or Ledger(world)
        self.runner = StandInRunner(world, self.ledger)
        self._uptime = 100
        self._suspended = 0
        self._boots = 0
        self._starts = 0
        self._daemon = None
        self._daemon_db = None
        self._wake_at = 0
        self._lock = ExitStack()
        self._replace_the_machine()

    def _replace_the_machine(self):
        patch = self._patches.setattr
        machine.replace_clocks(
            patch, uptime=lambda: self._uptime, boot_time=lambda: self._uptime + self._suspended
        )
        patch(dispatcher, "LocalRunner", lambda *_, **__: self.runner)
        patch(node, "receipts", SimpleNamespace(kernel_boot=lambda: f"boot {self._boots}"))
        patch(processes, "start_ticks", self._start_ticks)
        machine.keep_memory(patch)

    def _start_ticks(self, pid):
        """Have each daemon seem a process of its own, although all have this one's pid."""
        if pid == 1:
            return 0
        return None if self.ledger.down else self._starts

    def close(self):
        """Give the real machine back."""
        self._lock.close()
        self._patches.undo()
        self.world.close()

    def call(self, operation, **fields):
        """Call an operation as an owner. It wakes the daemon."""
        self._wake_at = 0
        return self.world.call(operation, self.token, **fields)

    # Time

    def live(self, seconds):
        """Let time pass, in which the daemon takes a turn whenever it would wake."""
        for _ in range(seconds):
            self._uptime += 1
            self.world.now_ms += SECOND
            self.ledger.note_time()
            self.runner.advance()
            is_awake = self._uptime >= self._wake_at or self.runner.has_news()
            if is_awake and self._daemon and not self.ledger.stalled:
                self._take_turns()

    def _take_turns(self):
        for _ in range(_MOST_TURNS_AT_ONCE):
            self.ledger.note_turn()
            seconds = self._daemon.step()
            log.flush()
            self.ledger.note_new_runs()
            if seconds > _NO_SLEEP:
                self._wake_at = self._uptime + math.ceil(seconds)
                return
        raise AssertionError("the daemon does not come to rest")

    def suspend(self, seconds):
        """Suspend the machine, and wake it."""
        self._suspended += seconds
        self._jump(seconds, "suspended")

    def stay_down(self, seconds):
        """Let time pass at once, while no daemon runs."""
        self._uptime += seconds
        self.world.now_ms += seconds * SECOND

    def step_clock(self, seconds):
        """Set the clock ahead."""
        self._jump(seconds, "clock_stepped")

    def set_clock_back(self, seconds):
        """Set the clock back."""
        self.world.now_ms -= seconds * SECOND
        self.ledger.note_step_back()
        self._wake_at = 0

    def _jump(self, seconds, cause):
        self.world.now_ms += seconds * SECOND
        self.ledger.note_time(jump=cause)
        self._wake_at = 0

    # The daemon

    def start(self):
        """Start a daemon."""
        self._starts += 1
        self.ledger.down = False
        self._daemon_db = self.world.connect(lock_timeout_ms=1)
        faults.refuse_writes(self._daemon_db, lambda: self.ledger.fault)
        self._daemon = loop.Daemon(self._daemon_db, self.world.deployment, Schemas())
        self._take_turns()

    def stop(self):
        """End the daemon as TERM does."""
        self._daemon._catch_signals = lambda: None
        self._daemon._stop()
        self._daemon.run()
        self.kill()

    def kill(self):
        """End the daemon without a word."""
        self._daemon_db.close()
        self._daemon = None
        self.ledger.down = True
        self.ledger.stalled = False

    def cut_power(self):
        """End the daemon and its jobs. The next daemon starts in a new boot."""
        self.kill()
        self._boots += 1
        for job in self.runner.alive():
            self.runner.end(job, "lost", problem="machine_restarted")

    def set_fault(self, fault):
        """Begin `disk_full`, `read_only` or `locked` in place of any other, or with None end it."""
        self._lock.close()
        if fault == "locked":
            self._lock.enter_context(faults.locked(self.world))
        self.ledger.fault = fault
