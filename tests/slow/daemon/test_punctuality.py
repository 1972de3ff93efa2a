"""The bookkeeping that a lone daemon does just before a due time."""

import time
from contextlib import contextmanager

import pytest
from support.jobs import bench_fixture, ended, gate_fixture, one_database  # noqa: F401

from ql3.daemon import punctuality
from ql3.model.errors import Busy
from ql3.operations.service import Service
from ql3.operations.tasks import tasks


def just_before(world):
    """Move the clock to a moment before the next minute, and return that minute."""
    due_ms = world.now_ms + 60_000
    world.now_ms = due_ms - punctuality.LEAD_MS
    return due_ms


def step_and_list_runs(bench):
    bench.dispatcher.step()
    return [(run.state, run.scheduled_for_ms, run.created_at_ms) for run in bench.world.runs()]


@one_database
def test_no_change_can_commit_between_the_fence_and_the_due_time(world, bench, monkeypatch):
    world.add("a", "* * * * *")
    due_ms = just_before(world)
    other = Service(world.connect(lock_timeout_ms=0), world.deployment)
    refused = []

    def change_meanwhile(_):
        with pytest.raises(Busy) as caught:
            other.call(None, tasks.disable, tasks.TaskWrite(task_id="a"))
        refused.append(caught)

    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", change_meanwhile)
        assert punctuality.start_on_time(world.db, world.scheduler(), bench.dispatcher, due_ms)
    assert len(refused) == 1
    assert [(run.scheduled_for_ms, run.created_at_ms, run.attempt) for run in world.runs()] == [
        (due_ms, due_ms, 1)
    ]


@one_database
def test_a_change_that_slips_in_after_the_commit_keeps_the_job_from_starting(
    world, bench, tmp_path, monkeypatch
):
    world.add("a", "* * * * *", command=f"touch {tmp_path}/ran")
    due_ms = just_before(world)
    other = Service(world.connect(), world.deployment)
    as_of = world.db.as_of

    @contextmanager
    def slip_in_afterwards(instant_ms):
        with as_of(instant_ms):
            yield
        other.call(None, tasks.disable, tasks.TaskWrite(task_id="a"))

    monkeypatch.setattr(world.db, "as_of", slip_in_afterwards)
    punctuality.start_on_time(world.db, world.scheduler(), bench.dispatcher, due_ms)
    assert step_and_list_runs(bench) == [("cancelled", due_ms, due_ms)]
    assert not (tmp_path / "ran").exists()


@one_database
def test_a_run_that_may_still_end_in_time_is_not_judged_early(world, bench, gate):
    world.add("a", "* * * * *", command=gate.line)
    world.tick(60_000)
    bench.dispatcher.step()
    assert not punctuality.start_on_time(
        world.db, world.scheduler(), bench.dispatcher, just_before(world)
    )
    assert (len(world.runs()), world.skips()) == (1, [])


def test_no_job_starts_before_its_second(site):
    stamps = site.folder / "stamps"
    site.serve()
    line = f'echo "$(date -d "$QL3_SCHEDULED_FOR" +%s) $(date +%s)" >> {stamps}'
    site.ql3("task", "add", "tick", "--cron", "* * * * * *", "--", line)
    ended(site, 3)
    pairs = [stamp.split() for stamp in stamps.read_text().splitlines()]
    assert len(pairs) >= 3
    assert all(int(started) >= int(due) for due, started in pairs)
    assert all(
        run["startedAtMs"] >= run["scheduledForMs"]
        for run in site.json("run", "list")
        if run["startedAtMs"]
    )
