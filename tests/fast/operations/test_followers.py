"""Followers whose upstream cannot fire, and what `why` says of any follower."""

import pytest
from support import manifest_texts
from support.scheduling import end_runs, reasons, restart, served, skipped, start_runs, why
from support.world import START

from ql3.model.units import HOUR, MINUTE, SECOND
from ql3.operations.health import figures, status
from ql3.operations.runs import runs
from ql3.operations.tasks import catalog, manifests, tasks, triggers
from ql3.store import channels, waiting_events
from ql3.web import metrics

HOURLY = "0 * * * *"


@pytest.fixture
def chain(world):
    """Return a served world in which `last` follows `job`, which follows the hourly `first`."""
    world.add("first", HOURLY)
    world.add("job", after=["first"])
    world.add("last", after=["job"])
    with served(world):
        yield world


def problems(world):
    return [(found.code, found.values.get("task")) for found in world.call(status.status).problems]


def states(world, **search):
    return {view.task_id: view.state for view in world.call(catalog.search_tasks, **search).items}


def add_channel(world):
    channel = channels.Channel(
        project_id="default", name="team", service="JSON", failures=0, not_before_ms=0
    )
    with world.db.transaction():
        channels.save(world.db, world.service.keyring, channel, "json://never-sent")


def outbox(world):
    return " ".join(world.db.values("SELECT notice FROM outbox"))


def run_first(world, state="succeeded"):
    world.tick(HOUR - (world.now_ms - START) % HOUR)
    start_runs(world)
    world.now_ms += SECOND
    end_runs(world, state, exit_code=0 if state == "succeeded" else 1)
    world.tick(SECOND)


@pytest.mark.parametrize("cause", ["archived", "disabled", "stale"])
def test_a_whole_chain_is_loud_until_its_upstream_is_back(chain, cause):
    add_channel(chain)
    if cause == "stale":
        result = chain.edit("first", repin=False, name="Renamed")
    else:
        result = chain.call(
            tasks.archive if cause == "archived" else tasks.disable, task_id="first"
        )

    code = f"stranded_{cause}"
    assert [warning.parameters["task"] for warning in result.warnings] == ["job", "last"]
    assert problems(chain)[-2:] == [(code, "job"), (code, "last")]
    assert states(chain, only="stopped", text="la") == {"last": "stranded"}
    assert chain.call(catalog.search_triggers).items[-1].state == "stranded"
    assert why(chain, task_id="last")[-1].values["upstream"] == "first"
    scraped = metrics.exposition(chain.call(figures.figures))
    assert 'ql3_triggers_stranded{project="default"} 2' in scraped
    assert outbox(chain).count(code) == 2

    chain.call(tasks.enable, task_id="first", switch_on=True)
    assert problems(chain) == []
    assert set(states(chain).values()) == {"active"}


def test_damage_strands_before_the_daemon_meets_it(chain):
    chain.tamper("trigger_revisions", "content = '[]' WHERE task_id = 'first'")
    assert ("stranded_damaged", "last") in problems(chain)
    assert states(chain)["last"] == "stranded"


def test_a_damaged_follower_is_a_problem_before_its_event_comes(chain):
    chain.tamper("task_revisions", "content = '[]' WHERE task_id = 'last'")
    assert problems(chain) == [("now_damaged", "last")]


def test_a_follower_that_is_disabled_too_is_quiet_until_it_is_enabled_alone(chain):
    for task_id in ("last", "job", "first"):
        assert chain.call(tasks.disable, task_id=task_id).warnings == []
    assert problems(chain) == []
    assert len(chain.call(tasks.enable, task_id="job").warnings) == 1
    assert len(chain.add("new", after=["job"]).warnings) == 1


def test_an_upstream_that_is_run_by_hand_or_has_another_way_to_fire_strands_nobody(chain):
    chain.call(triggers.disable, trigger_id="first")
    assert problems(chain) == []
    assert reasons(chain) == ["awaiting_success", "upstream_by_hand"]

    chain.edit("job", repin=True, every=["1h"])
    chain.call(tasks.archive, task_id="first")
    assert problems(chain) == [("stranded_archived", "job")]


def test_a_dry_run_warns_as_the_change_does_and_a_long_list_says_how_much_is_cut(chain):
    for number in range(10):
        chain.add(f"more-{number}", after_failure=["first"])
    declared = manifest_texts.from_values(
        {"tasks": {"first": {"command": "true", "enabled": False}}}
    )
    warnings = chain.call(manifests.preview, manifest=declared).warnings
    assert warnings[-1] == "2 more followers are stranded"
    assert problems(chain) == []

    assert chain.call(manifests.apply, manifest=declared).warnings == warnings
    assert chain.call(status.status).problems[-1].values == {"count": 2, "listing": "stopped"}


def test_why_names_the_run_that_was_followed_and_the_one_that_failed(chain):
    run_first(chain)
    end_runs(chain)
    chain.tick(SECOND)
    end_runs(chain)
    run_first(chain, "failed")

    assert reasons(chain) == [
        "succeeded",
        "followed",
        "upstream_failed",
        "failed",
        "awaiting_success",
    ]
    _, followed = why(chain, START + HOUR, "last")
    assert followed.sentence == "Run 3 of last followed Run 2 of job."
    chain.now_ms += MINUTE
    assert reasons(chain, START + 2 * HOUR, "last") == [
        "upstream_not_run",
        "upstream_failed",
        "failed",
    ]


def test_why_tells_of_an_upstream_that_runs_is_skipped_is_cancelled_or_is_missed(chain):
    chain.tick(HOUR)
    start_runs(chain)
    chain.tick(HOUR)
    assert reasons(chain)[:2] == ["upstream_unfinished", "running"]
    assert reasons(chain, START + 2 * HOUR) == ["upstream_not_run", "overlap"]

    chain.call(runs.cancel, run_id=1)
    end_runs(chain, "cancelled", exit_code=None)
    assert reasons(chain)[:2] == ["upstream_cancelled", "cancelled"]

    chain.tick(HOUR + 30 * MINUTE)
    first, second, *_ = reasons(chain)
    assert first == "upstream_not_run"
    assert second.startswith("missed")


@pytest.mark.parametrize("reason", ["stale", "paused", "disabled"])
def test_why_tells_of_an_end_that_came_while_the_follower_was_stopped(chain, reason):
    if reason == "stale":
        chain.edit("job", repin=False, name="Renamed")
    elif reason == "paused":
        chain.call(tasks.disable, task_id="job")
    else:
        chain.call(triggers.disable, trigger_id="job")
    run_first(chain)
    assert reasons(chain)[:2] == ["upstream_unfollowed", reason]

    chain.call(tasks.enable, task_id="job", switch_on=True)
    assert reasons(chain) == ["upstream_unfollowed", reason, "awaiting_success"]
    assert why(chain)[1].remedy is None


def test_ends_that_come_while_a_follower_is_parked_are_on_record(chain):
    add_channel(chain)
    chain.tamper("task_revisions", "content = '[]' WHERE task_id = 'job'")
    run_first(chain)
    run_first(chain)
    assert skipped(chain) == []
    assert len(waiting_events.of_task(chain.db, ("default", "job"))) == 2
    assert reasons(chain)[:2] == ["upstream_unfollowed", "damaged"]
    assert problems(chain) == [("now_damaged", "job"), ("stranded_damaged", "last")]
    assert "stranded_damaged" in outbox(chain)


def test_a_boot_trigger_for_an_unknown_node_is_a_problem(world):
    world.add("job", boot=True, node="gpu")
    world.add("anywhere", boot=True)
    restart(world)
    assert ("boot_no_node", "job") in problems(world)
    assert reasons(world) == ["boot_no_node"]

    world.node.labels = "gpu"
    restart(world)
    assert reasons(world) == ["awaiting_boot"]


def test_damage_far_ahead_is_a_problem_once_it_is_due(world):
    soon = {f"soon-{number}": {"command": "true", "every": "1h"} for number in range(70)}
    world.call(manifests.apply, manifest=manifest_texts.from_values({"tasks": soon}))
    world.add("job", every=["61m"])
    world.tamper("trigger_revisions", "content = '[]' WHERE task_id = 'job'")
    world.tick(61 * MINUTE)
    assert ("now_damaged", "job") in problems(world)
