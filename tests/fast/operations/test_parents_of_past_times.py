"""A follower's Run for a past due time follows its upstream's success, as a fired one does."""

import shlex
from datetime import UTC

import pytest
from support.scheduling import advance_backfills, end_runs, served
from support.world import START

from ql3.model.spans import iso_time
from ql3.model.units import HOUR
from ql3.operations.runs import backfills, runs

HOURLY = "0 * * * *"
DEFAULTS = {"REGION": "none", "SIZE": "0"}


def time_of(hour):
    return iso_time(START + hour * HOUR, UTC)


def run_for(world, task_id, hour, state="succeeded", **parameters):
    """Run a Task for an hour, counted from START, and return the answer to the start."""
    result = world.call(runs.start, task_id=task_id, for_time=time_of(hour), parameters=parameters)
    world.now_ms += 1
    end_runs(world, state=state, exit_code=0 if state == "succeeded" else 1)
    return result


def hours(first, last):
    return {"task_id": "job", "from_text": time_of(first), "to_text": time_of(last)}


@pytest.fixture
def upstreams(world):
    """Return a served World with the hourly Tasks `a` and `b`."""
    world.add("a", HOURLY, params={"REGION": "a", "SIZE": "1", "PASSED": "on"})
    world.add("b", HOURLY, params={"REGION": "b"})
    with served(world):
        yield world


def test_a_backfill_follows_the_newest_success_and_counts_the_times_without_one(upstreams):
    world = upstreams
    run_for(world, "a", -4, REGION="old")
    newest = run_for(world, "a", -4, REGION="eu").run
    run_for(world, "a", -4, state="failed", REGION="broken")
    run_for(world, "a", -3, state="failed")
    world.add("job", after=["a"], params=DEFAULTS)

    assert world.call(backfills.preview, **hours(-4, -4)).without_parent == 0
    preview = world.call(backfills.preview, **hours(-4, -2))
    assert (preview.to_run, preview.without_parent) == (3, 2)
    assert "no success of a in history: 2." in preview.sentences[-1]
    assert "`ql3 backfill start a --from " in preview.sentences[-1]
    assert world.call(backfills.start, **hours(-4, -2), parameters={"SIZE": "9"}).preview == preview
    while advance_backfills(world):
        end_runs(world)

    followed, alone, _ = world.runs("job")
    assert followed.parameters == {"REGION": "eu", "SIZE": "9"}
    assert followed.parent_run_id == followed.followed.run_id == newest.run_id
    assert followed.handed_down["PASSED"] == "on"
    assert (alone.followed, alone.parameters) == (None, {"REGION": "none", "SIZE": "9"})


def test_a_start_for_a_time_follows_too_or_names_the_upstreams_backfill(upstreams):
    world = upstreams
    parent = run_for(world, "a", -2, REGION="eu").run
    world.add("job", after=["a"], params=DEFAULTS)
    world.add("alarm", after_failure=["a"], params=DEFAULTS)

    result = run_for(world, "job", -2, SIZE="9")
    assert (result.run.parent_run_id, result.warnings) == (parent.run_id, [])
    assert result.run.parameters == {"REGION": "eu", "SIZE": "9"}
    assert run_for(world, "alarm", -2).run.followed is None

    (warning,) = run_for(world, "job", -1).warnings
    assert shlex.join(["start", "a", "--from", time_of(-1), "--to", time_of(-1)]) in warning


@pytest.mark.parametrize(
    ("option", "region", "lacking"), [("after_all", "b", 2), ("after_any", "a", 1)]
)
def test_several_upstreams_count_by_the_rule_of_their_triggers(upstreams, option, region, lacking):
    world = upstreams
    run_for(world, "b", -3)
    last = run_for(world, "a", -3).run
    run_for(world, "a", -2)
    world.add("job", params=DEFAULTS, **{option: ["a,b"]})

    preview = world.call(backfills.preview, **hours(-3, -1))
    _, of_a, of_b = preview.sentences
    assert preview.without_parent == lacking
    assert "of a in history: 1." in of_a
    assert f"of b in history: {lacking}." in of_b
    run = run_for(world, "job", -3).run
    assert (run.parent_run_id, run.parameters) == (last.run_id, {"REGION": region, "SIZE": "1"})


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_same_node_holds_for_a_past_time(upstreams):
    world = upstreams
    run_for(world, "a", -1)
    world.db.execute("UPDATE attempts SET node = 'other'")
    world.add("job", after=["a"], same_node=True, node="gpu")
    world.call(backfills.start, **hours(-1, -1))
    advance_backfills(world)
    world.call(runs.start, task_id="job", for_time=time_of(-1))
    assert [run.node_label for run in world.runs("job")] == ["other", "other"]
