"""Every limit leaves each Task its recent history, and takes from the largest Task first."""

import os
from pathlib import Path
from unittest.mock import Mock

import pytest
from support.history import end_run, kept, log_path, logged, loss_of, make_runs, sweep
from support.scheduling import end_runs, start_runs

from ql3.daemon.duties.retain import Retain
from ql3.daemon.duties.turn import Turn
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import HOUR, MINUTE
from ql3.operations.runs import explanations, history, runs
from ql3.runner.receipts import _OPENING
from ql3.store import failures, restoration, retention, usage

LIMITS = ["keep_runs", "keep_history", "keep_logs", "log_total"]


def block(world):
    """What the smallest log takes."""
    return log_path(world, logged(world)[0]).stat().st_blocks * 512


@pytest.mark.parametrize("limit", LIMITS)
def test_no_limit_takes_recent_runs_or_the_last_failure_or_success(world, limit):
    setattr(world.deployment.settings, limit, 1)
    world.add("recovered")
    world.add("broken")
    old_failures = make_runs(world, "recovered", 2, state="failed", printed=1)
    old_successes = make_runs(world, "broken", 2, printed=1)
    sweep(world)
    successes = make_runs(world, "recovered", 5, printed=1)
    new_failures = make_runs(world, "broken", 5, state="timed_out", printed=1)
    world.now_ms += HOUR
    sweep(world)
    protected = [old_failures[-1], old_successes[-1], *successes[-3:], *new_failures[-3:]]
    assert logged(world) == protected
    assert set(kept(world)) >= set(protected)
    assert usage.total(world.db).runs == len(kept(world))
    assert usage.total(world.db).log_space == len(protected) * block(world)
    assert sweep(world) == 0


def test_a_failure_that_stands_is_kept_though_later_runs_ended_before_it(world):
    world.deployment.settings.keep_runs = 1
    world.add("job", overlap="allow")
    slow = world.call(runs.start, task_id="job").run.run_id
    start_runs(world)
    make_runs(world, "job", 4, state="failed")
    end_run(world, slow, "failed")
    sweep(world)
    (standing,) = failures.failing(world.db, "default", 10)
    assert {slow, standing.run_id} & set(kept(world)) == {standing.run_id}


def test_a_frequent_task_pays_for_its_own_runs(world):
    world.deployment.settings.keep_runs = 16
    world.add("daily")
    world.add("tick")
    daily = make_runs(world, "daily", 6)
    ticks = make_runs(world, "tick", 40)
    sweep(world)
    assert kept(world) == daily + ticks[-10:]


def test_a_noisy_task_pays_for_its_own_logs_even_if_its_protected_ones_pass_the_limit(world):
    world.add("quiet")
    world.add("noisy")
    quiet = make_runs(world, "quiet", 6, printed=1)
    world.deployment.settings.log_total = 10 * block(world)
    noisy = make_runs(world, "noisy", 5, printed=8 * block(world))
    sweep(world)
    assert logged(world) == quiet + noisy[-3:]


def test_small_logs_count_by_their_blocks(world):
    world.add("job")
    run_ids = make_runs(world, "job", 10, printed=1)
    world.deployment.settings.log_total = 7 * block(world)
    sweep(world)
    assert logged(world) == run_ids[-7:]
    assert loss_of(world, run_ids[0]) == "log_total"


def test_each_task_says_how_far_back_its_own_history_is_whole(world):
    world.deployment.settings.keep_runs = 1
    world.add("job", "* * * * *")
    world.add("other")
    world.tick(MINUTE)
    end_runs(world, "failed", exit_code=1)
    for _ in range(5):
        world.tick(MINUTE)
        end_runs(world)
    sweep(world)

    def answer(minutes_ago):
        at_ms = world.now_ms - minutes_ago * MINUTE
        return world.call(explanations.why, task_id="job", at_ms=at_ms).findings[0].code

    assert [answer(minutes) for minutes in (5, 4, 3, 2)] == [
        "failed",
        "expired",
        "expired",
        "succeeded",
    ]
    entries = world.call(history.record, task_id="job").items
    assert [entry.finding.code for entry in entries] == [*["succeeded"] * 3, "expired", "failed"]
    assert retention.history_from_ms(world.db, ("default", "other")) == 0


def test_skips_go_with_their_own_tasks_runs_and_the_last_outlives_its_age(world):
    world.add("job", "* * * * *")
    world.add("rare", "* * * * *")
    for _ in range(3):
        world.tick(MINUTE)
        world.tick(MINUTE)  # The Run before is still waiting, so this time is skipped.
        end_runs(world)
    skipped = [skip for skip in world.skips() if skip.task_id == "rare"]
    assert len(skipped) == 3
    make_runs(world, "job", 10)
    world.deployment.settings.keep_runs = 6
    sweep(world)
    assert world.skips() == skipped

    world.deployment.settings.keep_history = 1
    sweep(world)
    assert world.skips() == skipped[-1:]
    assert retention.history_from_ms(world.db, ("default", "rare")) == skipped[1].last_ms + 1
    assert sweep(world) == 0


def test_foreign_things_among_logs_and_receipts_stay_and_stop_nothing(world):
    world.deployment.settings.keep_runs = 1
    world.add("job")
    run_ids = make_runs(world, "job", 5)
    receipts = Path(world.deployment.receipts)
    folders = [log_path(world, run_ids[0]), receipts / "lost+found", receipts / "1.1"]
    for folder in folders:
        folder.mkdir(parents=True)
    notes = receipts / "notes.txt"
    stray = receipts / "2.1"
    notes.touch()
    stray.write_bytes(_OPENING)
    (receipts / "3.1").symlink_to("nowhere")
    for path in (*folders, notes, stray):
        os.utime(path, (0, 0))
    sweep(world)
    assert kept(world) == run_ids[-3:]
    assert all(path.exists() for path in (*folders, notes))
    assert not stray.exists()


def test_only_a_job_that_printed_nothing_has_an_empty_log_without_a_reason(world):
    world.add("job")
    (aged,) = make_runs(world, "job", printed=9)
    (silent,) = make_runs(world, "job")
    (unwritten,) = make_runs(world, "job", log_dropped_bytes=9)
    (lost,) = make_runs(world, "job", state="lost", error="the machine restarted")
    deleted, cut, whole = make_runs(world, "job", 3, printed=9)
    log_path(world, deleted).unlink()
    os.truncate(log_path(world, cut), 20)
    world.deployment.settings.keep_logs = 1
    sweep(world)
    reasons = {
        aged: "keep_logs",
        silent: None,
        unwritten: "unwritten",
        lost: "lost",
        deleted: "missing",
        cut: "missing",
        whole: None,
    }
    assert {run_id: loss_of(world, run_id) for run_id in reasons} == reasons

    running = world.call(runs.start, task_id="job").run.run_id
    start_runs(world)
    with world.db.transaction():
        restoration.settle(world.db, Schemas(), world.now_ms)
    after_restore = [loss_of(world, run_id) for run_id in (aged, silent, whole, running)]
    assert after_restore == ["keep_logs", None, "backup", "backup"]
    assert usage.total(world.db).log_space == 0


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
def test_a_run_whose_task_is_lost_does_not_stop_retention(world):
    world.deployment.settings.keep_runs = 1
    world.add("job")
    run_ids = make_runs(world, "job", 6)
    world.db.execute("PRAGMA foreign_keys = OFF")
    world.db.execute("UPDATE runs SET task_id = 'lost' WHERE run_id = 1")
    world.db.execute("PRAGMA foreign_keys = ON")
    sweep(world)
    assert kept(world, "job") == run_ids[-3:]


def test_a_failing_sweep_does_not_seem_to_recover_just_before_a_due_time(world):
    world.add("job", "* * * * *")
    duty = Retain(Mock(**{"make_room.return_value": False, "step.side_effect": OSError}), 0)
    for elapsed_ms in (0, MINUTE - 100):
        world.now_ms += elapsed_ms
        with pytest.raises(OSError):
            duty.step(Turn(world.db, world.node, started_at=10))


@pytest.mark.parametrize(
    ("seconds_between_runs", "sweeps"), [(1, [5, 25, 45, 65]), (60, [5, 65])], ids=["busy", "lone"]
)
def test_a_sweep_follows_a_lone_run_closely_and_is_shared_by_many(seconds_between_runs, sweeps):
    swept = Mock(**{"make_room.return_value": False, "step.return_value": False})
    duty = Retain(swept, 0)
    seen = []
    for second in range(70):
        worked = second % seconds_between_runs == 0
        duty.step(Mock(started_at=second, worked=worked, hurried=False, gap=lambda: 1))
        if swept.step.call_count > len(seen):
            seen.append(second)
    assert seen == sweeps
