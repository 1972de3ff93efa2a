"""Every end that a follower waits for gets its Run in its turn, or else an account."""

import pytest
from msgspec.structs import replace
from support.scheduling import reasons, served, skipped, start_runs, why
from support.world import START

from ql3.daemon.job_specs import JobSpecs
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.operations.health import status
from ql3.operations.runs import gaps, run_details, runs
from ql3.operations.tasks import catalog, tasks
from ql3.store import (
    cursors,
    definitions,
    endings,
    nodes,
    restoration,
    trigger_events,
    waiting_events,
)


def end(world, task_id, state="succeeded"):
    """Start what may start, end the running Runs of one Task, and let the daemon admit."""
    start_runs(world)
    running = [run for run in world.runs(task_id) if run.state == "running"]
    outcome = Outcome(state=state, exit_code=int(state != "succeeded"))
    outcomes = {(run.run_id, run.attempt): outcome for run in running}
    with world.db.transaction():
        endings.finish(world.db, Schemas(), world.node.name, outcomes, world.now_ms)
    world.tick()


def run_first(world, times=1, state="succeeded", backfill_id=None, **fields):
    """Run `first` to its end, a second apart, and return the ids of those Runs."""
    run_ids = []
    for _ in range(times):
        world.now_ms += SECOND
        run_ids.append(world.call(runs.start, task_id="first", **fields).run.run_id)
        world.db.execute(
            "UPDATE runs SET backfill_id = $backfill_id WHERE run_id = $run_id",
            backfill_id=backfill_id,
            run_id=run_ids[-1],
        )
        end(world, "first", state)
    return run_ids


def drain(world):
    while any(run.finished_at_ms is None for run in world.runs("job")):
        end(world, "job")


def parents(world):
    return [run.followed.run_id for run in world.runs("job") if run.state == "succeeded"]


def problems(world):
    with served(world):
        return [problem.code for problem in world.call(status.status).problems]


def environment(world, run):
    stored = definitions.task(world.db, run.project_id, run.task_id).stored
    command = Schemas().commands.read(stored.read().spec)
    spec, _ = JobSpecs(world.db, world.deployment).build(run, command)
    return spec.environment


@pytest.fixture
def chain(world):
    world.add("first")
    world.add("job", after=["first"])
    return world


@pytest.mark.parametrize(
    ("overlap", "awaits", "state"),
    [
        ("skip", "after", "succeeded"),
        ("queue", "after_failure", "failed"),
        ("allow", "after", "succeeded"),
    ],
)
def test_five_ends_in_a_row_give_five_runs_in_order(world, overlap, awaits, state):
    world.add("first")
    world.add("job", overlap=overlap, **{awaits: ["first"]})
    run_ids = run_first(world, 5, state)
    assert len(world.runs("job")) == (5 if overlap == "allow" else 1)
    assert cursors.next_due_ms(world.db) is None  # So the daemon sleeps meanwhile.
    drain(world)
    assert parents(world) == run_ids
    assert [run.due_at_ms - START for run in world.runs("job")] == [1000, 2000, 3000, 4000, 5000]
    assert skipped(world) == []


def test_a_retry_keeps_its_place_and_a_cancel_frees_it(world):
    world.add("first")
    world.add("job", after=["first"], retries=1, retry_delay="1m")
    run_ids = run_first(world, 2)
    end(world, "job", "failed")
    (retrying,) = world.runs("job")
    world.call(runs.cancel, run_id=retrying.run_id)
    world.tick()
    drain(world)
    assert parents(world) == run_ids[1:]


def test_under_replace_a_newer_end_stops_the_running_follower(world):
    world.add("first")
    world.add("job", after=["first"], overlap="replace")
    run_first(world, 2)
    assert [run.stop_reason for run in world.runs("job")] == ["replaced", None]


def test_a_backfills_events_yield_and_make_it_wait_from_anywhere_below(world, monkeypatch):
    monkeypatch.setattr(waiting_events, "CROWD", 2)
    world.add("top")
    world.add("first", after=["top"])
    world.add("job", after=["first"])
    old = run_first(world, 2, backfill_id=7)
    assert trigger_events.crowded_follower(world.db, ("default", "top")) is None
    new = run_first(world)
    old += run_first(world, backfill_id=7)
    assert trigger_events.crowded_follower(world.db, ("default", "top")) == "job"
    assert trigger_events.crowded_follower(world.db, ("default", "job")) is None
    assert waiting_events.count_of_backfill(world.db, "default", 7) == 2
    drain(world)
    assert parents(world) == [old[0], *new, *old[1:]]
    assert [run.backfill_id for run in world.runs("job")] == [7, None, 7, 7]


def test_beyond_the_bound_an_end_is_a_skip_that_why_and_status_show(chain, monkeypatch):
    monkeypatch.setattr(waiting_events, "MAX_EVENTS", 2)
    run_ids = run_first(chain, 5)
    assert skipped(chain) == [("overflow", 4 * SECOND, 5 * SECOND)]
    assert reasons(chain, START + 3 * SECOND) == ["turn_waiting"]
    assert reasons(chain, START + 4 * SECOND)[-1] == "overflow"
    assert problems(chain) == ["now_overflowing"]
    drain(chain)
    assert parents(chain) == run_ids[:3]
    assert problems(chain) == []


def test_gaps_shows_a_due_time_that_found_no_room_but_not_one_that_waits(world, monkeypatch):
    monkeypatch.setattr(waiting_events, "MAX_EVENTS", 1)
    world.add("first", "0 * * * *")
    world.add("job", after=["first"])
    for _ in range(3):
        world.tick(HOUR)
        end(world, "first")
    (gap,) = world.call(gaps.list_gaps, task_id="job").items
    assert (gap.first_ms, gap.count, gap.finding.code) == (START + 3 * HOUR, 1, "overflow")


def test_status_and_why_name_the_run_that_holds_a_queue_up(chain):
    run_first(chain, 3)
    assert problems(chain) == []
    chain.tick(2 * MINUTE)
    assert problems(chain) == ["turns_waiting"]
    assert "turns_waiting" in reasons(chain)
    assert chain.call(catalog.show_task, task_id="job").triggers[0].waiting_events == 2


def test_a_task_below_a_queue_is_said_to_wait(chain):
    chain.add("last", after=["job"])
    run_first(chain, 2)
    assert reasons(chain, START + 2 * SECOND, "last") == ["upstream_pending", "turn_waiting"]


@pytest.mark.parametrize("change", ["repin", "no repin", "disable", "restore"])
def test_waiting_events_outlast_a_repin_and_otherwise_become_skips(chain, change):
    run_ids = run_first(chain, 3)
    if change == "disable":
        chain.call(tasks.disable, task_id="job")
    elif change == "restore":
        with chain.db.transaction():
            restoration.settle(chain.db, Schemas(), chain.now_ms)
    else:
        chain.edit("job", repin=change == "repin", command="echo new")
    drain(chain)

    if change == "repin":
        assert parents(chain) == run_ids
        assert [run.task_revision for run in chain.runs("job")] == [1, 2, 2]
        return
    reason = "restored" if change == "restore" else "superseded"
    assert skipped(chain) == [(reason, 2000, 2000), (reason, 3000, 3000)]
    assert reasons(chain, START + 2 * SECOND)[-1] == reason
    assert waiting_events.triggers_with_events(chain.db) == []


def test_events_keep_their_order_when_the_clock_is_set_back(chain):
    chain.now_ms += DAY
    run_ids = run_first(chain, 3)
    chain.now_ms = START + HOUR
    chain.scheduler().rewind()
    run_ids += run_first(chain)
    drain(chain)
    assert parents(chain) == run_ids


def test_a_job_knows_its_parent_after_a_takeover_and_a_retry(chain):
    run_first(chain, state="failed")
    (parent_id,) = run_first(chain)
    chain.edit("job", repin=True, command="echo new")
    end(chain, "job", "failed")
    chain.call(runs.retry, run_id=chain.runs("job")[-1].run_id)

    assert [run.cause for run in chain.runs("job")] == ["after", "takeover", "retry"]
    for run in chain.runs("job"):
        given = environment(chain, run)
        assert given["QL3_PARENT_RUN_ID"] == str(parent_id)
        assert (given["QL3_PARENT_TASK"], given["QL3_PARENT_STATE"]) == ("first", "succeeded")


def test_a_parameter_passes_unseen_through_a_step_that_does_not_declare_it(world):
    world.add("first", params={"REGION": "eu"})
    world.add("job", after=["first"])
    world.add("last", after=["job"], params={"REGION": "none", "MODE": "full"})
    run_first(world, parameters={"REGION": "东"})
    drain(world)
    assert "REGION" not in environment(world, world.runs("job")[0])
    assert world.runs("last")[0].parameters == {"REGION": "东", "MODE": "full"}


def test_why_at_a_due_time_tells_of_its_run_whenever_that_ran(world):
    world.add("first", "0 13 * * *")
    world.add("middle", after=["first"])
    world.add("job", after=["middle"])
    for wait_ms in (HOUR, DAY):
        world.tick(wait_ms)
        end(world, "first", "failed")
    world.now_ms += HOUR
    world.call(runs.retry, run_id=1)
    for task_id in ("first", "middle", "job"):
        end(world, task_id)

    (run,) = world.runs("job")
    gap, made_up, _ = why(world, START + HOUR)
    assert (gap.code, gap.due_at_ms) == ("gap_upstream", START + HOUR)
    assert made_up.values["run"] == run.run_id
    assert world.call(run_details.show, run_id=run.run_id).finding.due_at_ms == START + HOUR
    assert reasons(world, START + HOUR + DAY)[:2] == ["upstream_not_run", "upstream_failed"]


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_same_node_keeps_a_follower_on_its_parents_node_and_why_says_so(world, monkeypatch):
    world.add("first")
    world.add("job", after=["first"], same_node=True, node="gpu")
    world.now_ms += SECOND
    world.call(runs.start, task_id="first")
    start_runs(world)
    world.db.execute("UPDATE attempts SET node = 'b'")
    end(world, "first")
    world.edit("job", repin=True, command="echo new")
    assert [run.node_label for run in world.runs("job")] == ["b", "b"]

    def code():
        return world.call(run_details.show, run_id=world.runs("job")[-1].run_id).finding.code

    serving = [world.node]
    monkeypatch.setattr(nodes, "serving", lambda *_: serving)
    assert code() == "parent_node_forgotten"
    other = replace(world.node, name="b")
    nodes.join(world.db, other)
    assert code() == "parent_node_down"
    serving.append(replace(other, draining=True))
    assert code() == "parent_node_draining"


def test_a_damaged_event_is_skipped_and_stops_no_admission(world):
    world.add("first")
    world.add("second", after=["first"])
    world.add("other", "* * * * *")
    run_ids = run_first(world, times=3)
    world.db.execute(
        """
        UPDATE waiting_events SET followed = '[]'
        WHERE fired_at_ms = (SELECT min(fired_at_ms) FROM waiting_events)
        """
    )
    world.now_ms += MINUTE
    end(world, "second")
    world.tick()
    assert len(world.runs("other")) == 1
    assert [run.parent_run_id for run in world.runs("second")] == [run_ids[0], run_ids[2]]
    assert [skip.reason for skip in world.skips()] == ["damaged"]
