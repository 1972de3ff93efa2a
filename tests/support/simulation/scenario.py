"""What can happen to a simulated host, as the rules of a state machine with both judges."""

import sys
from contextlib import closing

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from ql3.model.tasks.options import TaskOptions
from ql3.model.units import MINUTE, SECOND
from ql3.operations.health import dismissals
from ql3.operations.tasks import tasks
from support.simulation import health, reasons
from support.simulation.host import Host
from support.simulation.ledger import RETRY_DELAY_MS
from support.world import START

_CLEAR_SECONDS = range(8, 51)
"""The seconds of a minute at which things happen. Next to a due time, two reasons may be true."""

task_ids = st.sampled_from(["report", "crawl", "mail"])
behaviours = st.sampled_from(["failed", "hanging", "succeeded"])
waits = st.sampled_from([2, 20, 70, 140])
minutes = st.sampled_from([1, 3])

while_up = precondition(lambda self: not self.ledger.down)
while_awake = precondition(lambda self: not (self.ledger.down or self.ledger.stalled))
while_writable = precondition(lambda self: not self.ledger.fault)


def add_tasks(host):
    """Add the ledger's Tasks: one that retries, one that may overlap, and a follower."""
    on_time = {"timezone": "UTC", "misfire": "skip"}
    retry_delay = f"{RETRY_DELAY_MS // SECOND}s"
    after = "after" if host.ledger.tasks["mail"].awaits == "succeeded" else "after_failure"
    options_of_task = {
        "report": {"cron": ["*/2 * * * *"], "retries": 1, "retry_delay": retry_delay, **on_time},
        "crawl": {"cron": ["* * * * *"], "overlap": "allow", **on_time},
        "mail": {after: ["report"]},
    }
    for task_id, options in options_of_task.items():
        host.call(tasks.add, task_id=task_id, options=TaskOptions(command=task_id, **options))


class Scenario(RuleBasedStateMachine):
    """After each rule, both judges compare ql3's words with the ledger."""

    def __init__(self, new_world):
        super().__init__()
        self._new_world = new_world
        self._edits = 0
        self._judged = 0
        self.host = None

    @initialize(
        slots=st.sampled_from([3, 1, 2]),
        keep_runs=st.sampled_from([1000, 2]),
        awaits=st.sampled_from(["succeeded", "failed"]),
        report=behaviours,
        crawl=behaviours,
    )
    def set_up(self, slots, keep_runs, awaits, report, crawl):
        self.host = Host(self._new_world(), concurrency=slots, keep_runs=keep_runs)
        self.ledger = self.host.ledger
        self.ledger.tasks["mail"].awaits = awaits
        self.host.runner.behaviours |= {"report": report, "crawl": crawl}
        add_tasks(self.host)
        self.host.start()
        self.wait(2)

    # Time, and the machine

    @rule(seconds=waits)
    def wait(self, seconds):
        self.host.live(seconds)
        while self.ledger.now_ms % MINUTE // SECOND not in _CLEAR_SECONDS:
            self.host.live(1)

    @rule(fault=st.sampled_from(["disk_full", "read_only", "locked"]), seconds=waits)
    def break_database(self, fault, seconds):
        self.host.set_fault(fault)
        self.wait(seconds + 6)  # A shorter lock is routine, and is not reported.

    @precondition(lambda self: self.ledger.troubles)
    @rule(seconds=waits)
    def repair_everything(self, seconds):
        self.host.set_fault(None)
        self.ledger.stalled = False
        if self.ledger.down:
            self.host.start()
        self.wait(seconds + 6)

    @precondition(lambda self: self.ledger.fault)
    @rule()
    def repair_database(self):
        self.host.set_fault(None)
        self.wait(8)

    @precondition(lambda self: self.ledger.down or self.ledger.stalled)
    @rule()
    def revive_daemon(self):
        self.ledger.stalled = False
        if self.ledger.down:
            self.host.start()
        self.wait(8)

    @while_awake
    @rule(seconds=waits)
    def stall(self, seconds):
        self.ledger.stalled = True
        self.wait(seconds + 6)

    @while_awake
    @rule(how=st.sampled_from(["suspend", "step_clock"]), minutes=minutes)
    def jump(self, how, minutes):
        getattr(self.host, how)(minutes * 60)
        self.wait(8)

    @precondition(lambda self: not self.ledger.troubles)
    @rule(seconds=st.sampled_from([20, 180]))
    def step_back(self, seconds):
        """Set the clock back, at most to the start, and wait until it is past where it was."""
        age = (self.ledger.now_ms - START) // SECOND
        self.host.set_clock_back(min(seconds, age))
        self.wait(seconds + 2)

    @while_up
    @rule(how=st.sampled_from(["stop", "kill", "cut_power"]), seconds=waits)
    def end_daemon(self, how, seconds):
        is_deaf = how == "stop" and self.ledger.stalled
        getattr(self.host, "kill" if is_deaf else how)()
        self.wait(seconds + 6)

    # Jobs

    @rule(task_id=task_ids, behaviour=behaviours, seconds=waits)
    def change_behaviour(self, task_id, behaviour, seconds):
        self.host.runner.behaviours[task_id] = behaviour
        self.wait(seconds)

    @precondition(lambda self: self.host.runner.alive())
    @rule(position=st.sampled_from([0, -1]), state=st.sampled_from(["failed", "succeeded"]))
    def end_job(self, position, state):
        self.host.runner.end(self.host.runner.alive()[position], state)
        self.wait(2)

    # People

    @while_writable
    @rule(task_id=task_ids, repin=st.sampled_from([True, True, False]))
    def edit(self, task_id, repin):
        self._edits += 1
        options = TaskOptions(description=f"edit {self._edits}")
        state = "active" if repin else "stale"
        if self.ledger.tasks[task_id].state == "paused":
            state = "paused"
            repin = None
        self.host.call(tasks.edit, task_id=task_id, repin=repin, options=options)
        self.ledger.note_change(task_id, state)
        self.wait(2)

    @while_writable
    @rule(task_id=task_ids)
    def switch(self, task_id):
        task = self.ledger.tasks[task_id]
        if task.state == "paused":
            self.host.call(tasks.enable, task_id=task_id)
            self.ledger.note_change(task_id, task.state_before_pause)
        else:
            self.host.call(tasks.disable, task_id=task_id)
            task.state_before_pause = task.state
            self.ledger.note_change(task_id, "paused")
        self.wait(2)

    @while_writable
    @rule(task_id=st.none() | task_ids)
    def dismiss(self, task_id):
        if task_id:
            self.host.call(dismissals.dismiss, task_id=task_id)
        else:
            self.host.call(dismissals.dismiss_all)
        for dismissed in [task_id] if task_id else self.ledger.tasks:
            self.ledger.note_dismissal(dismissed)

    # The judges

    @invariant()
    def status_is_true(self):
        health.judge_status(self.host)

    @invariant()
    def reasons_are_true(self):
        for task_id in self.ledger.tasks:
            reasons.judge_present(self.host, task_id)
        for due in self.ledger.due_times[self._judged :]:
            reasons.judge_past(self.host, due)
        self._judged = len(self.ledger.due_times)

    def judge_history(self):
        """Ask again about every due time, now that later things have happened."""
        for due in self.ledger.due_times:
            reasons.judge_past(self.host, due)

    def teardown(self):
        if self.host is None:
            return
        with closing(self.host):
            if sys.exception() is None:
                self.repair_everything(seconds=2)
                self.status_is_true()
                self.judge_history()
