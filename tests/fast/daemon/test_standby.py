"""Runs that are claimed beyond the slots in a burst obey all that a Run in the queue does."""

import pytest
from support.brief_jobs import BriefJobs
from support.jobs import one_database
from support.scheduling import reasons, served
from support.world import START

from ql3.daemon import standby
from ql3.daemon.dispatcher import Dispatcher
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Busy
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import HOUR, MINUTE, SECOND
from ql3.operations.blackouts import blackouts
from ql3.operations.health.nodes import list_nodes
from ql3.operations.runs import backfills, run_details, run_logs, runs
from ql3.operations.tasks import tasks
from ql3.store import nodes

SLOTS = 4
JOBS = 16
"""The first step starts four. The second starts four more, and claims the last eight ahead."""
LAST = f"job{JOBS}"


class Burst:
    """The Runs of `job1` to `job16` are due, and have those numbers."""

    def __init__(self, world, at_ms=START + 2 * MINUTE, **options):
        self.world = world
        world.node.concurrency = SLOTS
        for number in range(1, JOBS + 1):
            its_options = options if number > 2 * SLOTS else {}
            world.add(f"job{number}", f"{number} 1 12 * * *", command=f"job{number}", **its_options)
        world.tick(MINUTE + JOBS * SECOND)
        world.now_ms = at_ms
        with world.db.transaction():
            nodes.join(world.db, world.node)
        self.runner = BriefJobs()
        self.dispatcher = self.new_dispatcher()
        self.dispatcher.step(is_caught_up=True)

    def new_dispatcher(self):
        world = self.world
        db = world.connect(lock_timeout_ms=0)
        return Dispatcher(db, world.deployment, Schemas(), world.node, runner=self.runner)

    def step(self, meanwhile=None):
        """Call `meanwhile` once, when the first Run that stands by is about to get its slot."""
        calls = [meanwhile] if meanwhile else []

        def when_asked():
            if calls and len(self.runner.started) == 2 * SLOTS:
                calls.pop()()

        self.runner.when_asked = when_asked
        return self.dispatcher.step(is_caught_up=True)

    def settle(self):
        self.runner.hanging = False
        while self.step():
            pass
        assert not self.runner.reserved

    def hang(self):
        self.runner.hanging = True

    def states(self):
        """Of the Runs that are claimed ahead, with the numbers of their Attempts."""
        return {(run.state, run.attempt) for run in self.world.runs()[2 * SLOTS : JOBS]}

    def code_of_last(self):
        return reasons(self.world, START + MINUTE + JOBS * SECOND, LAST)[0]


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Keep a busy machine from ending the wait. The tests move the clock for that."""
    monkeypatch.setattr(standby, "LONGEST_WAIT_MS", 5000)


@one_database
def test_one_commit_serves_many_slots_in_order_and_never_more_at_once(world):
    burst = Burst(world)
    burst.step()
    assert burst.runner.started == [(run_id, 1) for run_id in range(1, JOBS + 1)]
    assert max(map(len, burst.runner.moments)) == SLOTS
    assert burst.dispatcher.collector.has_news
    burst.settle()
    assert burst.states() == {("succeeded", 1)}


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_a_cluster_claims_only_for_its_slots(world):
    burst = Burst(world)
    burst.step()
    assert burst.states() == {("queued", 0)}


@one_database
def test_long_jobs_that_end_together_are_no_burst(world):
    burst = Burst(world)
    burst.runner.took_ms = standby.LONGEST_WAIT_MS
    burst.step()
    assert burst.states() == {("queued", 0)}


@one_database
def test_runs_that_get_no_slot_in_time_are_in_the_queue_as_before(world, monkeypatch):
    monkeypatch.setattr(standby, "LONGEST_WAIT_MS", 50)
    burst = Burst(world)
    retry = "UPDATE runs SET state = 'retry_wait', attempt = 1, exit_code = 3 WHERE run_id = 16"
    world.db.execute(retry)
    before = world.runs()[2 * SLOTS :]
    burst.step(meanwhile=burst.hang)
    assert world.runs()[2 * SLOTS :] == before
    assert burst.dispatcher.running == len(burst.runner.reserved) == SLOTS
    with served(world):
        assert burst.code_of_last() == "behind_slots"
    burst.settle()
    assert world.db.values("SELECT state FROM attempts") == JOBS * ["succeeded"]


@one_database
def test_why_does_not_say_that_a_run_has_started_while_it_may_stand_by(world):
    burst = Burst(world)
    codes = []

    def ask():
        codes.append(burst.code_of_last())
        assert [node.running for node in world.call(list_nodes)] == [SLOTS]

    with served(world):
        burst.step(meanwhile=ask)
        burst.hang()
        burst.step()
        ask()
    assert codes == ["claimed", "running"]


@one_database
def test_a_cancelled_run_never_starts(world):
    burst = Burst(world)
    burst.step(meanwhile=lambda: world.call(runs.cancel, run_id=2 * SLOTS + 1))
    burst.settle()
    assert (2 * SLOTS + 1, 1) not in burst.runner.started
    assert burst.states() == {("cancelled", 1), ("succeeded", 1)}


@one_database
def test_a_cancelled_backfill_starts_no_run_that_stood_by(world):
    burst = Burst(world)
    world.add("hourly", "0 * * * *")
    world.call(backfills.start, task_id="hourly", from_ms=START - HOUR, to_ms=START)

    def cancel():
        assert world.call(backfills.cancel, backfill_id=1).running_run_ids == [JOBS + 1]

    burst.step(meanwhile=cancel)
    burst.settle()
    assert [(run.state, run.attempt) for run in world.runs("hourly")] == [("cancelled", 0)]
    assert world.db.value("SELECT finished_at_ms FROM backfills")


@one_database
@pytest.mark.parametrize("is_edit", [True, False])
def test_a_replaced_revision_never_starts(world, is_edit):
    burst = Burst(world)
    if is_edit:
        burst.step(meanwhile=lambda: world.edit(LAST, repin=True, command="edited"))
    else:
        burst.step(meanwhile=lambda: world.call(tasks.disable, task_id=LAST))
    burst.settle()
    commands = {command for moment in burst.runner.moments for command in moment}
    assert LAST not in commands
    assert ("edited" in commands) == is_edit


@one_database
def test_nothing_starts_once_a_blackout_has_committed(world):
    burst = Burst(world)
    options = BlackoutOptions(lasting="1h")
    told = []

    def add():
        told.extend(world.call(blackouts.add, name="stop", options=options).running)

    burst.step(meanwhile=add)
    burst.step()
    assert {job.may_be_unstarted for job in told} == {True}
    assert len(burst.runner.started) == 2 * SLOTS
    assert burst.states() == {("queued", 0)}
    assert burst.code_of_last() == "held_by_blackout"


@one_database
@pytest.mark.parametrize("lead_ms", [1, 10 * MINUTE])
def test_nothing_starts_in_a_window_that_opens_after_the_claim(world, lead_ms):
    burst = Burst(world, at_ms=START + HOUR - lead_ms)
    options = BlackoutOptions(cron="0 13 * * *", timezone="UTC", lasting="1h")
    world.call(blackouts.add, name="nightly", options=options)

    def open_window():
        world.now_ms = START + HOUR

    burst.step(meanwhile=open_window)
    open_window()
    burst.step()
    assert len(burst.runner.started) == 2 * SLOTS
    assert burst.code_of_last() == "held_by_blackout"


@one_database
def test_runs_with_one_lock_never_overlap(world):
    burst = Burst(world, locks=["db"])
    burst.step()
    assert burst.states() == {("running", 1), ("queued", 0)}
    burst.settle()
    assert burst.states() == {("succeeded", 1)}
    with_lock = {f"job{number}" for number in range(2 * SLOTS + 1, JOBS + 1)}
    assert max(len(with_lock.intersection(moment)) for moment in burst.runner.moments) == 1


@one_database
def test_no_run_stands_by_whose_task_is_running(world):
    burst = Burst(world, overlap="allow")
    world.call(runs.cancel, run_id=JOBS - 1)
    second = world.call(runs.start, task_id=LAST).run
    burst.step()
    assert burst.runner.started[-1] == (JOBS, 1)
    assert world.call(run_details.show, run_id=second.run_id).state == "queued"


@one_database
def test_runs_are_taken_back_once_a_writer_lets_go_of_the_database(world):
    burst = Burst(world)

    def write_and_go_on_writing():
        world.add("other")
        world.db.execute("BEGIN IMMEDIATE")

    with pytest.raises(Busy):
        burst.step(meanwhile=write_and_go_on_writing)
    world.db.execute("COMMIT")
    burst.settle()
    assert burst.states() == {("succeeded", 1)}


@one_database
def test_the_next_daemon_starts_what_stood_by_when_one_died(world):
    burst = Burst(world)

    def die():
        raise SystemExit

    with pytest.raises(SystemExit):
        burst.step(meanwhile=die)
    assert burst.code_of_last() == "claimed_unobserved"
    burst.dispatcher = burst.new_dispatcher()
    burst.settle()
    assert burst.states() == {("succeeded", 2)}
    assert len(burst.runner.started) == JOBS


@one_database
def test_a_reader_of_the_log_outlasts_a_claim_that_is_taken_back(world):
    burst = Burst(world)
    pages = []

    def read():
        pages.append(world.call(run_logs.read_log, run_id=JOBS, attempt=1))

    burst.step(meanwhile=lambda: (read(), world.add("other")))
    assert burst.states() == {("queued", 0)}
    read()
    world.call(runs.cancel, run_id=JOBS)
    read()
    assert [(page.attempt, page.complete) for page in pages] == [(1, False), (1, False), (1, True)]
