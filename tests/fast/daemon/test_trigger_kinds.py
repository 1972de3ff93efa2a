"""Interval, boot and after Triggers, which stand behind the same fence as cron."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.scheduling import end_runs, fired, reasons, restart, skipped
from support.world import START

from ql3.model.errors import Invalid
from ql3.model.schedules.timing import TriggerOptions
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import HOUR, MINUTE, SECOND
from ql3.operations.runs import runs
from ql3.operations.service import Service
from ql3.operations.tasks import tasks, triggers
from ql3.store import waiting_events


def run_first(world, state="succeeded", times=1):
    """End Runs of `first` in one commit, a second from now. Other Tasks' Runs go on waiting."""
    world.now_ms += SECOND
    for _ in range(times):
        world.call(runs.start, task_id="first")
    exit_code = 0 if state == "succeeded" else 1
    end_runs(world, state, exit_code)


@pytest.fixture
def chain(world):
    """Return a world in which `job` follows `first`, and waits for a node that never comes."""
    world.add("first", overlap="allow")
    world.add("job", after=["first"], node="elsewhere")
    return world


def test_an_interval_does_not_drift_with_late_admissions(world):
    world.add("job", every=["90m"])
    for wait in (90 * MINUTE + 40 * SECOND, 90 * MINUTE, 5 * HOUR):
        world.tick(wait)
        end_runs(world)
    assert fired(world) == [90 * MINUTE, 180 * MINUTE]
    assert skipped(world) == [("missed", 270 * MINUTE, 450 * MINUTE)]


@pytest.mark.parametrize("every", ["0s", "500ms", "1500ms", "400d"])
def test_an_interval_is_whole_seconds_up_to_a_year(world, every):
    with pytest.raises(Invalid, match="every"):
        world.add("job", every=[every])


def test_a_boot_trigger_fires_once_a_boot_however_late_and_not_on_a_restart(world):
    world.add("job", boot=True)
    for boot in ("first", "first", "second", "second"):
        world.now_ms += HOUR
        restart(world, boot)
        world.tick(HOUR)
        end_runs(world)
    assert fired(world) == [HOUR, 5 * HOUR]
    assert skipped(world) == []


def test_a_boot_trigger_fires_at_each_boot_of_a_machine_whose_clock_is_not_set(world):
    world.add("job", boot=True)
    for boot in ("first", "second"):
        world.now_ms = 20 * SECOND
        restart(world, boot)
        world.tick(5 * MINUTE)
        end_runs(world)
    assert [run.state for run in world.runs()] == ["succeeded", "succeeded"]


@pytest.mark.parametrize(
    ("state", "followers"),
    [
        ("succeeded", ["next"]),
        ("failed", ["rescue"]),
        ("timed_out", ["rescue"]),
        ("lost", ["rescue"]),
        ("cancelled", []),
    ],
)
def test_an_ending_starts_the_task_that_waits_for_it(world, state, followers):
    world.add("first")
    world.add("next", after=["first"])
    world.add("rescue", after_failure=["first"])
    run_first(world, state)
    world.tick(HOUR)
    assert [run.task_id for run in world.runs()] == ["first", *followers]


def test_a_failure_that_will_be_retried_starts_nothing(world):
    world.add("first", retries=1, retry_delay="1m")
    world.add("rescue", after_failure=["first"])
    run_first(world, "failed")
    world.tick(MINUTE)
    assert fired(world, "rescue") == []
    end_runs(world, "failed", 1)
    world.tick()
    assert fired(world, "rescue") == [MINUTE + SECOND]


def test_endings_that_come_faster_than_their_follower_are_each_accounted_for(chain):
    for _ in range(3):
        run_first(chain, times=2)
        chain.tick()

    assert fired(chain, "job") == [SECOND]
    assert skipped(chain) == []
    for event in (SECOND + 1, 2 * SECOND, 2 * SECOND + 1, 3 * SECOND, 3 * SECOND + 1):
        assert reasons(chain, START + event) == ["turn_waiting"]
    assert len(waiting_events.of_task(chain.db, ("default", "job"))) == 5


def test_an_ending_between_the_scan_and_the_commit_is_not_lost(chain):
    run_first(chain)
    scheduler = chain.scheduler()
    page = scheduler.scan()
    run_first(chain)
    scheduler.admit(page)
    chain.tick()
    assert fired(chain, "job") == [SECOND]
    (event,) = waiting_events.of_task(chain.db, ("default", "job"))
    assert event.fired_at_ms == START + 2 * SECOND


@pytest.mark.parametrize(
    "timing", [{"every": ["1s"]}, {"boot": True}, {"after": ["first"]}], ids=str
)
@pytest.mark.parametrize("repin", [False, True])
def test_an_edit_after_the_scan_fences_every_kind(world, timing, repin):
    world.add("first")
    world.add("job", **timing)
    run_first(world)
    restart(world)
    scheduler = world.scheduler(world.connect())
    (candidate,) = scheduler.scan()
    world.edit("job", repin=repin, command="false")
    scheduler.admit([candidate])
    world.tick()

    revisions = [run.task_revision for run in world.runs("job")]
    if repin:
        assert revisions == [2]
        assert skipped(world) == []
    else:
        assert revisions == []
        assert skipped(world) == [("superseded", SECOND, SECOND)]


def test_an_ending_while_the_follower_is_stale_is_not_made_up_for(chain):
    chain.edit("job", repin=False, command="false")
    run_first(chain)
    chain.call(triggers.repin, trigger_id="job")
    chain.tick(MINUTE)
    assert fired(chain, "job") == []


@pytest.mark.parametrize(
    ("awaited", "message"),
    [("first", "each other"), ("last", "each other"), ("nobody", "no Task nobody")],
)
def test_a_cycle_or_a_missing_task_is_refused(chain, awaited, message):
    chain.add("last", after_failure=["job"])
    with pytest.raises(Invalid, match=message):
        chain.call(triggers.add, task_id="first", options=TriggerOptions(after=[awaited]))
    assert reasons(chain, task_id="first") == ["unscheduled"]


def test_a_cycle_cannot_be_closed_by_enabling(chain):
    chain.call(triggers.disable, trigger_id="job")
    chain.edit("first", after=["job"])
    with pytest.raises(Invalid, match="each other"):
        chain.call(triggers.enable, trigger_id="job")


def test_two_writers_cannot_each_add_half_of_a_cycle(world):
    def follow(service, task_id, awaited):
        with suppress(Invalid):
            request = tasks.EditTask(task_id=task_id, options=TaskOptions(after=[awaited]))
            return service.call(None, tasks.edit, request).status

    services = [Service(world.connect(), world.deployment) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        for number in range(5):
            pair = f"a{number}", f"b{number}"
            for task_id in pair:
                world.add(task_id)
            statuses = pool.map(follow, services, pair, reversed(pair))
            assert set(statuses) == {"created", None}
