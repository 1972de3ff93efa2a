"""Old logs and Runs go in bounded batches, oldest first."""

import pytest
from support.history import kept, log_path, logged, sweep
from support.jobs import bench_fixture, gate_fixture  # noqa: F401

from ql3.model.units import HOUR, YEAR
from ql3.operations.runs import run_logs
from ql3.store import retention

NEWEST = [3, 4, 5, 6, 7, 8]


@pytest.fixture
def history(world, bench):
    """Eight Runs an hour apart, the last an hour ago, each with a log of 1,000 bytes."""
    world.add("job", command="printf %1000s")
    for _ in range(8):
        bench.run("job")
        world.now_ms += HOUR
    return world


@pytest.mark.parametrize(
    ("setting", "value", "listed"),
    [
        ("keep_logs", 6 * HOUR, [1, 2, *NEWEST]),
        ("log_total", 6, [1, 2, *NEWEST]),
        ("keep_history", 6 * HOUR, NEWEST),
        ("keep_runs", 6, NEWEST),
    ],
)
def test_each_limit_removes_the_oldest_a_batch_at_a_time(
    history, monkeypatch, setting, value, listed
):
    sweep(history)
    if setting == "log_total":
        value *= log_path(history, 1).stat().st_blocks * 512
    monkeypatch.setattr(retention, "BATCH", 1)
    setattr(history.deployment.settings, setting, value)
    assert sweep(history) == 2
    assert logged(history) == NEWEST
    assert [run.run_id for run in history.runs()] == listed
    assert [history.call(run_logs.read_log, run_id=n).expired for n in listed] == [
        n < 3 for n in listed
    ]


def test_a_clock_that_leaps_years_ahead_removes_nothing(history):
    history.now_ms += 5 * YEAR
    assert (sweep(history), logged(history)) == (0, [1, 2, *NEWEST])


def test_a_running_job_keeps_its_run_and_its_log(world, bench, gate):
    world.deployment.settings.keep_runs = world.deployment.settings.log_total = 1
    world.add("long", command=f"echo begun; {gate.line}")
    world.add("short", command="echo done")
    for task_id in ("long", *["short"] * 4):
        bench.start(task_id)
    bench.until(lambda: bench.log(1) and bench.show(5).state == "succeeded")
    sweep(world)
    assert ([run.run_id for run in world.runs()], logged(world)) == ([1, 3, 4, 5], [1, 3, 4, 5])


def test_what_a_background_process_printed_after_the_end_goes_with_its_run(world, bench, gate):
    world.add("job", command=f"sh -c '{gate.line}; echo late' &")
    bench.run("job")
    gate.open()
    bench.until(lambda: bench.log(1))
    world.edit("job", command="true")
    for _ in range(3):
        bench.run("job")
    world.now_ms += HOUR
    world.deployment.settings.keep_history = 1
    sweep(world)
    assert (kept(world), logged(world)) == ([2, 3, 4], [])
