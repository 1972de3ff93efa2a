"""A waiting Run never starts from a replaced revision, and no failure vanishes with it."""

import pytest
from support.scheduling import end_runs, served, skipped, start_runs, why
from support.world import START

from ql3.model.ids import new_id
from ql3.model.runs.exit_codes import format_exit_code
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import HOUR, MINUTE
from ql3.operations.health import status
from ql3.operations.runs import run_details, runs, timelines
from ql3.operations.tasks import manifests, tasks, triggers
from ql3.scripts.packages import operations as packages
from ql3.store import channels, definitions, outbox, queue, restoration

HOURLY = "0 * * * *"
DUE = START + HOUR
on_sqlite = pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)


@pytest.fixture
def due(world):
    """A World in which Run 1 of `job` is queued, with a follower and a channel to hear of it."""
    world.add("job", HOURLY, retries=3, retry_delay="10m")
    world.add("cleanup", after_failure=["job"])
    channel = channels.Channel("default", "phone", service="JSON", failures=0, not_before_ms=0)
    channels.save(world.db, world.service.keyring, channel, "json://127.0.0.1/")
    world.tick(HOUR)
    with served(world):
        yield world


@pytest.fixture
def retrying(due):
    """The same, after Run 1 has failed once."""
    fail(due)
    return due


def fail(world):
    end_runs(world, state="failed", exit_code=7)


def states(world):
    return [run.state for run in world.runs("job")]


def reported_failures(world):
    """Return the ids of the failed Runs, once sure that status, channel and follower agree."""
    problems = world.call(status.status).problems
    in_status = [finding.values["run"] for finding in problems if finding.code == "failed"]

    (channel,) = channels.of_project(world.db)
    waiting = outbox.notices(world.db, outbox.notice_ids(world.db, channel))
    findings = [notice.finding for notice in waiting]
    assert [finding.values["run"] for finding in findings if finding.code == "failed"] == in_status

    world.tick()
    followers = [(run.parent_run_id, run.due_at_ms) for run in world.runs("cleanup")]
    assert followers == [(run_id, DUE) for run_id in in_status]
    return in_status


def outcomes(result):
    return [(run.run_id, run.outcome) for run in result.runs]


def test_a_takeover_keeps_the_due_time_parameters_retries_and_time_to_start(retrying):
    world = retrying
    world.db.execute("UPDATE runs SET given_parameters = $given", given='{"day": "mon"}')
    world.now_ms += MINUTE
    (superseded,) = world.edit("job", repin=True, params={"day": "sun"}).runs
    assert superseded.sentence() == "Run 2 takes over from Run 1 of job, at the new revision."

    old, new = world.runs("job")
    assert (old.state, old.exit_code, old.taken_over_by) == ("failed", 7, 2)
    assert (new.cause, new.parent_run_id, new.task_revision) == ("takeover", 1, 2)
    assert (new.due_at_ms, new.parameters) == (DUE, {"day": "mon"})
    assert new.not_before_ms == DUE + 10 * MINUTE
    assert start_runs(world) == []
    assert why(world, DUE)[0].sentence.startswith("Run 1 of job failed. Run 2 took over, and tries")

    for _ in range(3):
        assert reported_failures(world) == []
        world.now_ms = world.runs("job")[-1].not_before_ms
        fail(world)
    assert reported_failures(world) == [2]


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.edit("job", repin=False, description="new"),
        lambda world: world.edit("job", repin=True, retries=0),
        lambda world: world.edit("job", repin=True, description="new", cron=[]),
        lambda world: world.call(tasks.disable, task_id="job"),
    ],
    ids=["no repin", "fewer retries", "no schedule", "disable"],
)
def test_otherwise_it_ends_as_its_last_attempt_did(retrying, change):
    assert outcomes(change(retrying)) == [(1, "failed")]
    (run,) = retrying.runs("job")
    assert (run.state, run.exit_code, run.finished_at_ms) == ("failed", 7, DUE)
    assert reported_failures(retrying) == [1]


@on_sqlite
def test_archiving_fires_the_follower_too(retrying):
    assert outcomes(retrying.call(tasks.archive, task_id="job")) == [(1, "failed")]
    retrying.tick()
    assert [run.parent_run_id for run in retrying.runs("cleanup")] == [1]


@on_sqlite
def test_a_run_with_no_attempt_is_cancelled_and_a_later_repin_does_not_revive_it(due):
    assert outcomes(due.edit("job", repin=False, description="new")) == [(1, "cancelled")]
    assert due.call(triggers.repin, trigger_id="job").runs == []
    assert states(due) == ["cancelled"]
    assert reported_failures(due) == []


def test_a_failure_outlives_takeovers_that_never_start(retrying):
    retrying.edit("job", repin=True, description="new")
    assert outcomes(retrying.call(tasks.roll_back, task_id="job", repin=True)) == [
        (2, "taken_over")
    ]
    (superseded,) = retrying.call(tasks.disable, task_id="job").runs
    assert superseded.sentence() == "Run 3 of job is cancelled, so the failure of Run 1 stands."
    assert states(retrying) == ["failed", "cancelled", "cancelled"]
    (finding,) = why(retrying, DUE)
    assert (finding.code, finding.values["run"]) == ("failed", 1)
    assert reported_failures(retrying) == [1]


def test_why_and_the_timeline_follow_a_due_time_through_its_takeovers(retrying):
    world = retrying
    world.edit("job", repin=True, description="new")
    world.edit("job", repin=True, description="newer")
    shown = [world.call(run_details.show, run_id=run_id).finding for run_id in (1, 2)]
    assert [(finding.code, finding.values["other"]) for finding in shown] == [
        ("retry_taken_over", 2),
        ("taken_over", 3),
    ]

    world.now_ms += 10 * MINUTE
    end_runs(world)
    finding, upcoming = why(world)
    assert (finding.code, finding.values["run"], finding.due_at_ms) == ("succeeded", 3, DUE)
    assert upcoming.code == "upcoming"
    assert why(world, DUE) == [finding]
    (lane,) = world.call(timelines.day).lanes
    assert "ran" in lane.hours and "failed" not in lane.hours
    assert reported_failures(world) == []


@pytest.mark.parametrize(
    ("repin", "ending", "expected", "reported"),
    [
        (True, "failed", ["failed", "retry_wait"], []),
        (False, "failed", ["failed"], [1]),
        (True, "withdrawn", ["cancelled", "queued"], []),
        (False, "withdrawn", ["cancelled"], []),
    ],
)
def test_a_run_that_was_running_during_the_edit(due, repin, ending, expected, reported):
    start_runs(due)
    assert due.edit("job", repin=repin, description="new").runs == []
    end_runs(due, state=ending, exit_code=7)
    assert states(due) == expected
    assert reported_failures(due) == reported


@on_sqlite
def test_a_withdrawn_attempt_does_not_hide_the_failure_before_it(retrying):
    retrying.now_ms += 10 * MINUTE
    end_runs(retrying, state="withdrawn", exit_code=None)
    retrying.call(tasks.disable, task_id="job")
    assert retrying.runs("job")[0].exit_code == 7
    assert reported_failures(retrying) == [1]


@on_sqlite
def test_manual_runs_are_taken_over_in_order_and_replace_nothing(world):
    world.add("job", overlap="queue")
    world.call(runs.start, task_id="job")
    start_runs(world)
    for _ in range(16):
        world.call(runs.start, task_id="job")
    world.edit("job", overlap="replace")
    running, *_ = all_runs = world.runs()
    takeovers = [run for run in all_runs if run.state == "queued"]
    assert [run.parent_run_id for run in takeovers] == list(range(2, 18))
    assert {run.started_by for run in takeovers} == {running.started_by}
    assert (running.state, running.stop_reason) == ("running", None)


@on_sqlite
def test_a_takeover_is_its_triggers_one_waiting_run(due):
    due.edit("job", repin=True, overlap="queue")
    due.tick(HOUR)
    assert states(due) == ["cancelled", "queued"]
    assert skipped(due) == [("backlog", 2 * HOUR, 2 * HOUR)]


@on_sqlite
def test_changes_to_a_package_list_leave_one_install_waiting(world):
    world.call(packages.add, manager="pip", packages="requests")
    installing = world.call(packages.add, manager="pip", packages="rich")
    assert [run.run_id for run in world.runs() if run.state == "queued"] == [installing.run_id]


@on_sqlite
def test_a_replay_names_the_same_runs_and_makes_no_other(retrying):
    request = {"task_id": "job", "repin": True, "options": TaskOptions(description="new")}
    mutation_id = new_id()
    first = retrying.call(tasks.edit, mutation_id=mutation_id, **request)
    again = retrying.call(tasks.edit, mutation_id=mutation_id, **request)
    assert (again.status, again.runs) == ("existing", first.runs)
    assert states(retrying) == ["failed", "retry_wait"]


@on_sqlite
@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({"cron": [HOURLY], "timezone": "UTC"}, "taken_over"),
        ({"every": ["2h"]}, "taken_over"),
        ({}, "failed"),
    ],
)
def test_a_dry_run_names_what_the_change_will(retrying, options, outcome):
    wanted = TaskOptions(command="false", retries=3, **options)
    manifest = manifests.Manifest(tasks={"job": wanted})
    assert outcomes(retrying.call(manifests.preview, manifest=manifest)) == [(1, outcome)]
    assert states(retrying) == ["retry_wait"]
    assert outcomes(retrying.call(manifests.apply, manifest=manifest)) == [(1, outcome)]


@on_sqlite
def test_whoever_waits_for_a_run_may_start_or_cancel_its_takeover(due):
    due.edit("job", repin=True, description="new")
    assert queue.has_startable(due.db, due.node.capacity(running=0), due.now_ms, only=1)
    assert due.call(runs.cancel, run_id=1).run.run_id == 2
    assert states(due) == ["cancelled", "cancelled"]


@pytest.mark.parametrize("is_running", [False, True])
def test_a_cancel_keeps_the_failure_before_it(retrying, is_running):
    if is_running:
        retrying.now_ms += 10 * MINUTE
        start_runs(retrying)
    retrying.call(runs.cancel, run_id=1)
    end_runs(retrying, state="cancelled", exit_code=143)
    (run,) = retrying.runs("job")
    assert (run.state, run.exit_code, run.stop_reason) == ("failed", 7, "user")
    assert reported_failures(retrying) == [1]


def test_a_replacement_keeps_the_failure_before_it(retrying):
    retrying.edit("job", repin=True, overlap="replace")
    retrying.tick(HOUR)
    assert states(retrying) == ["failed", "cancelled", "queued"]
    assert reported_failures(retrying) == [1]


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_a_replacement_neither_waits_for_a_locked_follower_nor_passes_it_over(retrying):
    retrying.edit("job", repin=True, overlap="replace")
    other = retrying.connect()
    with other.transaction():
        definitions.lock_tasks(other, [("default", "cleanup")])
        retrying.tick(HOUR)
    assert states(retrying) == ["failed", "retry_wait"]
    assert skipped(retrying) == [("backlog", 2 * HOUR, 2 * HOUR)]


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_a_change_locks_followers_together_with_its_tasks(retrying, monkeypatch):
    lock_tasks = definitions.lock_tasks
    batches = []

    def noting(db, keys):
        heads = lock_tasks(db, keys)
        batches.append([task_id for _, task_id in heads])
        return heads

    monkeypatch.setattr(definitions, "lock_tasks", noting)
    retrying.call(tasks.disable, task_id="job")
    assert batches == [["cleanup", "job"]]


@on_sqlite
def test_a_restore_keeps_the_failure_and_repeats_nothing(retrying):
    with retrying.db.transaction():
        restoration.settle(retrying.db, Schemas(), retrying.now_ms)
    retrying.tick()
    assert [run.state for run in retrying.runs()] == ["failed"]
    assert "failed" in [finding.code for finding in retrying.call(status.status).problems]


@on_sqlite
def test_an_exit_code_names_its_signal_without_claiming_that_it_was_sent(world):
    world.add("job", HOURLY)
    world.tick(HOUR)
    end_runs(world, state="failed", exit_code=137)
    (finding,) = why(world, DUE)
    assert finding.sentence.endswith("usually means that the signal SIGKILL ended a program.")
    formatted = [format_exit_code(code) for code in (None, 0, 128, 137, 145, 255)]
    assert formatted == ["", "0", "128", "137 (128+SIGKILL)", "145", "255"]


@pytest.mark.parametrize(("state", "exit_code"), [("withdrawn", None), ("failed", 7)])
def test_a_run_that_is_claimed_again_shows_no_earlier_result(due, state, exit_code):
    end_runs(due, state=state, exit_code=exit_code, error="it went wrong")
    due.now_ms += 30 * MINUTE
    start_runs(due)
    (run,) = due.runs("job")
    assert (run.state, run.exit_code, run.error) == ("running", None, None)
