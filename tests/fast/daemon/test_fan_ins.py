"""A fan-in fires once for a due time, when all its Tasks have succeeded and are at rest."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from support.scheduling import end_runs, reasons, start_runs, why
from support.world import START

from ql3.daemon.duties.release_holds import ReleaseHolds
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import DAY, SECOND
from ql3.operations.runs import chain_steps, runs
from ql3.store import endings, fan_in_upstreams

MIDNIGHT = "0 0 * * *"
DUE = START - START % DAY + DAY


def finish(world, task_id, state="succeeded", db=None):
    """End the newest Run of one Task, which is running."""
    db = db or world.db
    run_id = db.value("SELECT max(run_id) FROM runs WHERE task_id = $task_id", task_id=task_id)
    outcome = Outcome(state=state, exit_code=0 if state == "succeeded" else 1)
    with db.transaction():
        outcomes = {(run_id, 1): outcome}
        endings.finish(db, Schemas(), world.node.name, outcomes, world.now_ms)


def step(world):
    """Let a second pass, and admit and start all that is due."""
    ReleaseHolds(world.db).release()
    world.tick(SECOND)
    start_runs(world)


def rerun(world, task_id):
    world.call(
        runs.start, task_id=task_id, for_time=datetime.fromtimestamp(DUE / 1000, UTC).isoformat()
    )
    step(world)


def states(world, task_id="job", **fields):
    chain = world.call(chain_steps.show, task_id=task_id, **fields)
    return {step.task_id: step.state for step in chain.steps}


@pytest.fixture
def pair(world):
    """Return a world in which `job` waits for `a` and `b`, which both run for `DUE`."""
    world.add("a", MIDNIGHT, params={"REGION": "a", "SIZE": "1"})
    world.add("b", MIDNIGHT, params={"REGION": "b"})
    world.add("job", after_all=["a,b"], params={"REGION": "", "SIZE": ""})
    world.tick(DUE - START)
    start_runs(world)
    return world


@pytest.fixture
def diamond(world):
    """Return a world in which a diamond with one longer side has run once for `DUE`."""
    world.add("root", MIDNIGHT)
    world.add("a", after=["root"])
    world.add("detour", after=["root"])
    world.add("b", after=["detour"])
    world.add("job", after_all=["a", "b"])
    world.tick(DUE - START)
    for _ in range(4):
        end_runs(world)
        step(world)
    assert len(world.runs("job")) == 1
    return world


def test_it_fires_when_the_last_task_succeeds_with_the_parameters_of_all(pair):
    finish(pair, "b")
    step(pair)
    assert pair.runs("job") == []
    assert states(pair) == {"a": "running", "b": "succeeded", "job": "waiting"}
    waits, _, of_b, outlook = why(pair)
    assert (waits.code, waits.values["tasks"], waits.values["last"]) == ("fan_in_waits", "a", DUE)
    assert (of_b.code, outlook.code) == ("succeeded", "awaiting_all")

    finish(pair, "a")
    step(pair)
    (run,) = pair.runs("job")
    assert (run.due_at_ms, run.parent_run_id) == (DUE, pair.runs("a")[0].run_id)
    assert run.parameters == {"REGION": "b", "SIZE": "1"}


def test_two_ends_in_one_commit_fire_it_once(pair):
    end_runs(pair)
    for _ in range(2):
        step(pair)
        end_runs(pair)
    assert len(pair.runs("job")) == 1


def test_two_ends_at_once_on_two_connections_fire_it_once(pair):
    together = threading.Barrier(2)

    def end(task_id):
        db = pair.connect()
        together.wait()
        finish(pair, task_id, db=db)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(end, "ab"))
    for _ in range(2):
        step(pair)
        end_runs(pair)
    assert len(pair.runs("job")) == 1


def test_a_retry_days_later_completes_its_own_due_time(pair):
    finish(pair, "a")
    finish(pair, "b", "failed")
    failed_id = pair.runs("b")[0].run_id
    pair.tick(DAY)
    end_runs(pair)
    step(pair)
    end_runs(pair)
    assert reasons(pair, DUE) == ["fan_in_waits", "succeeded", "failed"]
    assert states(pair, at_ms=DUE) == {"a": "succeeded", "b": "failed", "job": "not_run"}

    pair.call(runs.retry, run_id=failed_id)
    (waits,) = [finding for finding in why(pair) if finding.code == "fan_in_waits"]
    assert waits.values["last"] == DUE
    end_runs(pair)
    step(pair)
    assert sorted(run.due_at_ms for run in pair.runs("job")) == [DUE, DUE + DAY]


def test_a_diamond_that_runs_again_merges_once_more(diamond):
    rerun(diamond, "root")
    for task_id in ("root", "a"):
        finish(diamond, task_id)
        step(diamond)
    assert len(diamond.runs("job")) == 1
    (held,) = [finding for finding in why(diamond) if finding.code == "fan_in_held"]
    assert held.values["tasks"] == "detour"
    for _ in range(4):
        end_runs(diamond)
        step(diamond)
    assert len(diamond.runs("job")) == 2


@pytest.mark.parametrize(("state", "merges"), [("cancelled", 2), ("failed", 1)])
def test_a_hold_ends_with_the_work_that_kept_it(diamond, state, merges):
    rerun(diamond, "a")
    rerun(diamond, "b")
    finish(diamond, "a")
    finish(diamond, "b", state)
    step(diamond)
    assert len(diamond.runs("job")) == merges
    assert not fan_in_upstreams.has_holds(diamond.db)


def test_its_queued_run_waits_while_one_of_its_tasks_runs_again(pair):
    end_runs(pair)
    pair.tick(SECOND)
    rerun(pair, "b")
    assert [run.state for run in pair.runs("job")] == ["queued"]
    finish(pair, "b")
    start_runs(pair)
    assert [run.state for run in pair.runs("job")] == ["running"]


def test_a_change_after_the_scan_fails_closed(pair):
    end_runs(pair)
    pair.now_ms += SECOND
    scheduler = pair.scheduler()
    due = scheduler.scan()
    assert due
    pair.edit("job", repin=False, timeout="1m")
    scheduler.admit(due)
    assert pair.runs("job") == []


def test_the_picture_goes_from_one_due_time_to_the_next(pair):
    chain = pair.call(chain_steps.show, task_id="job")
    assert (chain.previous_ms, chain.due_at_ms, chain.next_ms) == (DUE - DAY, DUE, DUE + DAY)
    assert set(states(pair, at_ms=chain.next_ms).values()) == {"not_due"}


def test_a_chain_started_by_hand_has_the_times_of_its_runs(world):
    world.add("a")
    world.add("job", after=["a"])
    assert world.call(chain_steps.show, task_id="job").due_at_ms is None
    world.call(runs.start, task_id="a")
    end_runs(world, "failed", exit_code=1)
    assert states(world) == {"a": "failed", "job": "not_run"}


def test_why_names_the_side_that_is_not_run_for_a_time_before_it_existed(pair):
    end_runs(pair)
    step(pair)
    end_runs(pair)
    earlier = datetime.fromtimestamp((DUE - 3 * DAY) / 1000, UTC).isoformat()
    pair.call(runs.start, task_id="a", for_time=earlier)
    end_runs(pair)
    assert {"fan_in_waits", "step_before"} <= set(reasons(pair))
