"""The daemon's loop, in this process, under a clock that jumps."""

import time
from types import SimpleNamespace

import pytest
from support.scheduling import end_runs, fired, reasons, skipped, start_runs, why
from support.world import START, at

from ql3.daemon import loop
from ql3.daemon.guard import RETRY_LOCK_AFTER
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.store import definitions

FIVE_YEARS = 5 * 365 * DAY


class Machine:
    """A daemon that starts no job. Its monotonic clock moves only when time really passes."""

    def __init__(self, world):
        self.world, self.uptime = world, 100.0

    def start(self):
        self.daemon = loop.Daemon(self.world.connect(), self.world.deployment, Schemas())
        return self.daemon.step()

    def jump(self, ms):
        self.world.now_ms += ms
        return self.daemon.step()

    def wait(self, ms):
        self.uptime += ms / 1000
        return self.jump(ms)


@pytest.fixture
def machine(world, monkeypatch):
    made = Machine(world)
    monkeypatch.setattr(
        loop, "time", SimpleNamespace(monotonic=lambda: made.uptime, strftime=time.strftime)
    )
    monkeypatch.setattr(loop.Dispatcher, "step", lambda *_, **__: False)
    monkeypatch.setattr(loop.Dispatcher, "record_ended", lambda *_: None)
    monkeypatch.setattr(loop.children, "spawn", lambda *_: 0)
    monkeypatch.setattr(loop.children, "reap", dict)
    return made


@pytest.mark.parametrize(("misfire", "runs"), [("skip", []), ("fire_once", [10 * MINUTE - START])])
def test_a_step_from_1970_to_today_makes_at_most_one_run_and_one_skip(
    world, machine, misfire, runs
):
    world.now_ms = 0
    world.add("job", "*/10 * * * *", misfire=misfire)
    machine.start()
    machine.jump(START + 5 * MINUTE)
    end_runs(world)
    machine.wait(5 * MINUTE)

    assert fired(world) == [*runs, 10 * MINUTE]
    assert [(skip.reason, skip.last_ms) for skip in world.skips()] == [("missed", START)]


def test_a_boot_in_1970_leaves_the_cursors_for_when_the_clock_is_set(world, machine):
    world.add("job", "*/10 * * * *", misfire="fire_once")
    world.now_ms = 0
    machine.start()
    machine.wait(HOUR)
    assert fired(world) == []
    machine.jump(START + 15 * MINUTE - world.now_ms)
    assert fired(world) == [10 * MINUTE]


@pytest.mark.parametrize("restarted", [False, True])
def test_a_clock_that_ran_five_years_ahead_is_corrected_and_the_schedule_goes_on(
    world, machine, capsys, restarted
):
    world.add("job", "0 * * * *")
    machine.start()
    machine.jump(FIVE_YEARS)
    end_runs(world)
    world.now_ms = START + HOUR + 30 * MINUTE
    machine.start() if restarted else machine.jump(0)
    machine.wait(30 * MINUTE)

    assert fired(world) == [FIVE_YEARS, 2 * HOUR]
    assert skipped(world) == [("missed", HOUR, HOUR)]
    assert "the clock had run ahead; 1 Triggers" in capsys.readouterr().err


def test_a_run_that_was_queued_in_the_future_may_start_after_the_correction(world, machine):
    world.add("job", "0 * * * *")
    machine.start()
    machine.jump(FIVE_YEARS)
    machine.jump(-FIVE_YEARS)
    start_runs(world)
    assert [run.state for run in world.runs()] == ["running"]


def test_a_correction_keeps_the_skips_of_an_earlier_schedule(world, machine):
    world.add("job", "* * * * *")
    machine.start()
    world.now_ms += 3 * MINUTE
    world.edit("job", cron=["0 0 1 1 *"])
    machine.jump(FIVE_YEARS)
    machine.jump(-FIVE_YEARS)
    assert skipped(world) == [("superseded", MINUTE, 3 * MINUTE)]


def test_why_follows_a_schedule_that_was_set_while_the_clock_ran_ahead(world, machine):
    world.add("job", "* * * * *")
    machine.start()
    world.now_ms += FIVE_YEARS
    world.edit("job", cron=["0 * * * *"])
    machine.start()
    machine.jump(-FIVE_YEARS)
    machine.wait(HOUR)
    end_runs(world)
    machine.wait(5 * MINUTE)
    assert [(each.code, each.due_at_ms) for each in why(world, world.now_ms)] == [
        ("succeeded", START + HOUR)
    ]


def test_a_daemon_that_started_in_the_future_does_not_blame_later_misses_on_its_absence(
    world, machine
):
    world.now_ms += FIVE_YEARS
    machine.start()
    machine.jump(-FIVE_YEARS)
    world.add("job", "0 * * * *")
    machine.jump(HOUR + 30 * MINUTE)
    assert reasons(world, world.now_ms) == ["missed_clock_stepped"]


@pytest.mark.parametrize("step", [2 * SECOND, 10 * MINUTE])
@pytest.mark.parametrize("overlap", ["skip", "replace", "allow"])
def test_a_due_time_that_comes_round_again_neither_fires_nor_disturbs_its_run(
    world, machine, step, overlap
):
    world.now_ms = at("2027-01-31T23:00:00Z")
    world.add("job", "0 0 1 * *", overlap=overlap)
    machine.start()
    machine.wait(HOUR)
    start_runs(world)
    machine.jump(-step)
    machine.wait(step)

    assert [(run.state, run.stop_reason) for run in world.runs()] == [("running", None)]
    assert skipped(world) == []


@pytest.mark.parametrize(("misfire", "runs"), [("skip", []), ("fire_once", [HOUR])])
def test_a_suspend_is_noticed_within_one_sleep_and_the_policy_decides(
    world, machine, capsys, misfire, runs
):
    world.add("job", "0 13 * * *", misfire=misfire)
    assert machine.start() <= loop.LONGEST_SLEEP
    machine.jump(3 * HOUR)

    assert "the clock jumped ahead by 3h" in capsys.readouterr().err
    assert (fired(world), skipped(world)) == (runs, [] if runs else [("missed", HOUR, HOUR)])


def test_the_daemon_sleeps_up_to_the_due_time_and_never_past_it(world, machine):
    world.add("job", "* * * * *")
    pause, steps = machine.start(), 0
    while not world.runs():
        pause, steps = machine.wait(max(1, round(pause * 1000))), steps + 1
    assert world.runs()[0].created_at_ms == START + MINUTE
    assert steps < 20


def test_a_restart_in_the_repeated_hour_waits_for_tomorrow(world, machine):
    world.now_ms = at("2027-10-31T02:00:00+02:00")
    world.add("job", "20 2 * * *", timezone="Europe/Berlin")
    world.tick(20 * MINUTE)
    end_runs(world)
    world.now_ms = at("2027-10-31T02:10:00+01:00")
    assert machine.start() > 1
    machine.wait(10 * MINUTE)

    assert len(world.runs()) == 1
    assert why(world)[1].values["next"] == at("2027-11-01T02:20:00+01:00")


def test_an_edit_after_the_clock_was_corrected_takes_back_the_skips_of_the_future(world):
    world.add("job", "0 * * * *")
    world.tick(1000 * HOUR + 30 * MINUTE)
    world.now_ms -= 999 * HOUR
    world.edit("job", cron=["0 0 * * *"])
    assert skipped(world) == [("missed", HOUR, HOUR)]


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_a_daemon_pauses_rather_than_spins_while_a_writer_holds_a_due_task(world, machine):
    world.add("job", "* * * * *")
    machine.start()
    with world.db.transaction():
        definitions.lock_tasks(world.db, [("default", "job")])
        assert machine.wait(MINUTE) == RETRY_LOCK_AFTER
