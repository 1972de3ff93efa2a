"""What the daemon says of the times in which it could not work."""

import errno
import time
from types import SimpleNamespace

import pytest
from support.scheduling import end_runs, fired, reasons, served, skipped, start_runs
from support.world import START

from ql3.daemon import loop
from ql3.daemon.duties import clock
from ql3.model.errors import Busy
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import HOUR, MINUTE, SECOND
from ql3.operations.health import outages, status
from ql3.operations.runs import runs
from ql3.store import endings

DISK_FULL = OSError(errno.ENOSPC, "No space left on device")


class Machine:
    """A daemon that starts no job, with clocks that only the test moves."""

    def __init__(self, world, monkeypatch):
        self.world = world
        self.uptime = 100.0
        self.suspended_ms = 0
        self.error = None
        real_admit = loop.Scheduler.admit

        def admit(*arguments):
            if self.error:
                raise self.error
            real_admit(*arguments)

        monkeypatch.setattr(loop.Scheduler, "admit", admit)
        monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: self.uptime))
        monkeypatch.setattr(clock, "suspended_ms", lambda: self.suspended_ms)
        monkeypatch.setattr(loop.Dispatcher, "_has_startable", lambda _: False)
        monkeypatch.setattr(loop.children, "spawn", lambda *_, **__: 0)

    def start(self):
        self.daemon = loop.Daemon(self.world.connect(), self.world.deployment, Schemas())
        self.daemon.step()

    def stall(self, ms):
        self.uptime += ms / 1000
        self.world.now_ms += ms
        self.daemon.step()

    def work(self, ms):
        """Let time pass as if the daemon had meant to sleep for so long."""
        self.daemon._clock.expect_sleep(ms / 1000)
        self.stall(ms)


@pytest.fixture
def machine(world, monkeypatch):
    world.add("job", "0 * * * *")
    made = Machine(world, monkeypatch)
    made.start()
    made.work(30 * MINUTE)
    return made


def fail_duty(duty, error):
    def step(turn):
        raise error

    duty.step = step


def causes(world):
    return [outage.cause for outage in reversed(world.call(outages.list_outages).items)]


def problems(world):
    with served(world):
        return [problem.code for problem in world.call(status.status).problems]


def test_neighbouring_missed_times_each_get_their_own_cause(world, machine):
    machine.stall(HOUR)
    machine.suspended_ms += HOUR
    world.now_ms += HOUR
    machine.daemon.step()
    world.now_ms += HOUR
    machine.daemon.step()
    machine.error = DISK_FULL
    machine.work(HOUR)
    assert problems(world)[0] == "daemon_disk_full"

    world.now_ms += HOUR  # The daemon is killed, and the next one finds the disk still full.
    machine.start()
    machine.error = None
    machine.work(2 * SECOND)

    assert [reasons(world, START + hour * HOUR) for hour in range(1, 6)] == [
        ["missed_stalled"],
        ["missed_suspended"],
        ["missed_clock_stepped"],
        ["missed_disk_full"],
        ["missed_ended_unseen"],
    ]


def test_a_lock_that_lasts_is_logged_once_and_shown_until_it_ends(world, machine, capsys):
    machine.error = Busy("locked")
    machine.work(30 * MINUTE)
    assert problems(world) == []
    machine.work(6 * SECOND)
    machine.work(6 * SECOND)
    assert problems(world) == ["daemon_locked"]
    with served(world):
        assert reasons(world) == ["daemon_locked"]

    machine.error = None
    machine.work(SECOND)
    assert (problems(world), causes(world), fired(world)) == ([], ["locked"], [HOUR])
    assert capsys.readouterr().err.count("daemon.locked") == 1


def test_no_run_is_said_to_be_about_to_start_while_none_can(world, machine, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(loop.Dispatcher, "step", fail)
    machine.work(30 * MINUTE)
    with served(world):
        assert reasons(world) == ["daemon_read_only", "upcoming"]


def test_the_channels_hear_of_an_outage_once_whatever_it_cost(world, machine, monkeypatch):
    heard = []
    monkeypatch.setattr("ql3.store.notices.announce", lambda _, __, found: heard.append(found.code))
    world.add("other", "*/20 * * * *")
    machine.error = DISK_FULL
    machine.work(HOUR)
    machine.error = None
    machine.work(2 * SECOND)
    machine.work(2 * SECOND)
    assert heard == ["outage_disk_full"]


@pytest.mark.parametrize("waited", [2 * SECOND, 2 * MINUTE])
def test_a_run_waits_for_what_holds_the_daemon_up(world, machine, waited):
    machine.work(30 * MINUTE)
    fail_duty(machine.daemon._dispatch, DISK_FULL)
    machine.work(waited)

    assert problems(world) == ["daemon_disk_full"]
    with served(world):
        assert reasons(world, START + HOUR) == ["daemon_disk_full"]
        assert reasons(world) == ["daemon_disk_full", "upcoming"]


def test_a_daemon_that_is_held_up_does_not_know_that_a_job_still_runs(world, machine):
    machine.work(30 * MINUTE)
    start_runs(world)
    fail_duty(machine.daemon._dispatch, DISK_FULL)
    machine.work(2 * SECOND)

    with served(world):
        assert reasons(world, START + HOUR) == ["end_unknown"]


def test_a_cause_that_gave_way_to_another_is_named_no_longer(world, machine):
    if machine.daemon._start_on_time:  # Only a daemon on SQLite has that duty.
        fail_duty(machine.daemon._start_on_time, DISK_FULL)
    machine.work(SECOND)
    fail_duty(machine.daemon._dispatch, DISK_FULL)
    machine.work(SECOND)
    assert problems(world) == ["daemon_disk_full"]

    fail_duty(machine.daemon._dispatch, Busy("locked"))
    machine.work(SECOND)
    machine.work(SECOND)
    assert problems(world) == ["daemon_locked"]


def test_a_daemon_that_is_told_to_stop_while_it_stands_still_records_the_stall(world, machine):
    machine.uptime += HOUR / SECOND
    world.now_ms += HOUR
    machine.daemon._leave()
    world.now_ms += HOUR
    machine.start()

    assert reasons(world, START + HOUR) == ["missed_stalled"]
    assert reasons(world, START + 2 * HOUR) == ["missed_down"]


def test_duties_fail_one_at_a_time(world, machine, monkeypatch, capsys):
    sweeps = []
    monkeypatch.setattr(loop.Notify, "step", lambda *_: 1 / 0)
    monkeypatch.setattr(loop.Retention, "step", lambda _: sweeps.append(time.monotonic()))
    machine.work(30 * MINUTE)
    assert (fired(world), problems(world)) == ([HOUR], ["duty_failing"])

    sweeps.clear()
    machine.error = KeyError("anything")
    machine.work(HOUR)
    assert sweeps
    assert capsys.readouterr().err.count("duty.failed: notify") == 1


def test_a_run_that_is_over_is_in_the_way_of_no_due_time(world, machine):
    machine.work(30 * MINUTE)
    start_runs(world)  # It has no receipt, as after a reboot.
    world.now_ms += HOUR
    machine.start()
    assert (fired(world), skipped(world)) == ([HOUR, 2 * HOUR], [])


def test_a_result_that_cannot_be_stored_blocks_no_other(world, machine, monkeypatch):
    world.add("other")
    bad_id = world.call(runs.start, task_id="job").run.run_id
    world.call(runs.start, task_id="other")
    start_runs(world)
    real_finish = endings.finish

    def finish(db, schemas, node, outcomes, now_ms):
        if (bad_id, 1) in outcomes:
            raise ValueError
        return real_finish(db, schemas, node, outcomes, now_ms)

    odd = Outcome(state="succeeded", exit_code=0, error="\0", messages=[("\0", "\ud800")])
    monkeypatch.setattr(endings, "finish", finish)
    monkeypatch.setattr("ql3.daemon.collector.outcome_of", lambda _: odd)
    machine.work(SECOND)
    assert [run.state for run in world.runs()] == ["running", "succeeded"]
    assert problems(world) == ["duty_failing"]


def test_a_due_time_that_ran_is_not_missed_when_the_clock_passes_it_again(world, machine):
    machine.work(30 * MINUTE)
    end_runs(world)
    for step_ms in (-5 * MINUTE, 7 * MINUTE):
        world.now_ms += step_ms
        machine.daemon.step()
    assert (fired(world), skipped(world)) == ([HOUR], [])
