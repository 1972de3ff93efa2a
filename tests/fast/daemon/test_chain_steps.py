"""A lone daemon starts a follower in the commit that records the Run before it."""

import pytest
from support.brief_jobs import BriefJobs
from support.jobs import one_database

from ql3.daemon import log
from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.firings import Firings
from ql3.daemon.loop import Daemon
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import MINUTE, SECOND
from ql3.operations.blackouts import blackouts
from ql3.operations.runs import runs


@pytest.fixture(name="dispatcher")
def dispatcher_fixture(world):
    """Return a dispatcher whose next step finds that `first` has succeeded."""
    world.add("first")
    world.add("second", after=["first"])
    world.call(runs.start, task_id="first")
    dispatcher = Dispatcher(
        world.db,
        world.deployment,
        Schemas(),
        world.node,
        runner=BriefJobs(),
        admit_followers=world.scheduler().admit_followers,
    )
    dispatcher.step()
    world.now_ms += SECOND
    return dispatcher


def states(world):
    return [(run.task_id, run.state) for run in world.runs()]


@one_database
def test_one_step_ends_a_run_and_starts_its_follower_but_admits_no_due_time(world, dispatcher):
    world.add("scheduled", "* * * * *")
    world.now_ms += MINUTE
    dispatcher.step(is_caught_up=True)
    assert states(world) == [("first", "succeeded"), ("second", "running")]


@one_database
def test_a_follower_whose_task_has_changed_is_fenced(world, dispatcher):
    world.edit("second", repin=False, command="false")
    dispatcher.step(is_caught_up=True)
    assert states(world) == [("first", "succeeded")]


@one_database
def test_a_blackout_holds_the_follower(world, dispatcher):
    world.call(blackouts.add, name="stop", options=BlackoutOptions(lasting="1h"))
    dispatcher.step(is_caught_up=True)
    assert states(world) == [("first", "succeeded"), ("second", "queued")]


@one_database
def test_a_job_that_a_follower_replaces_is_stopped_before_the_daemon_sleeps(world, monkeypatch):
    runner = BriefJobs()
    runner.hanging = True
    monkeypatch.setattr("ql3.daemon.dispatcher.LocalRunner", lambda *_, **__: runner)
    world.add("first")
    world.add("second", after=["first"], overlap="replace")
    daemon = Daemon(world.connect(), world.deployment, Schemas())

    def work_until_sleep():
        while daemon.step() < 0.01:
            pass
        log.flush()

    for _ in range(2):
        run = world.call(runs.start, task_id="first").run
        work_until_sleep()
        runner.watched = 2  # So the daemon has no reason to poll.
        world.now_ms += SECOND
        del runner.alive[run.run_id, 1]
        work_until_sleep()
    assert runner.stopped == [(2, 1)]


@one_database
def test_a_follower_that_cannot_be_admitted_costs_no_result(world, dispatcher, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Firings, "write", lambda _: 1 / 0)
        dispatcher.step(is_caught_up=True)
    assert states(world) == [("first", "succeeded")]
    world.tick()
    assert states(world) == [("first", "succeeded"), ("second", "queued")]
