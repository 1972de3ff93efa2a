"""Old logs and Runs go in bounded batches, oldest first."""

from pathlib import Path

import pytest
from support.jobs import bench_fixture, gate_fixture  # noqa: F401

from ql3.daemon.retention import Retention
from ql3.model.units import HOUR, YEAR
from ql3.operations.runs import runs
from ql3.store import retention


@pytest.fixture
def history(world, bench):
    """Four Runs an hour apart, the last an hour ago, each with a log of 1,000 bytes."""
    world.add("job", command="printf %1000s")
    for _ in range(4):
        bench.run("job")
        world.now_ms += HOUR
    return world


def sweep(world):
    """The number of batches."""
    cleaner = Retention(world.db, world.deployment, world.node.name)
    return sum(iter(cleaner.step, False))


def logged(world):
    return sorted(int(path.name.split(".")[0]) for path in Path(world.deployment.logs).glob("*/*"))


@pytest.mark.parametrize(
    ("setting", "value", "listed"),
    [
        ("keep_logs", 2 * HOUR, [1, 2, 3, 4]),
        ("log_total", 2500, [1, 2, 3, 4]),
        ("keep_history", 2 * HOUR, [3, 4]),
        ("keep_runs", 2, [3, 4]),
    ],
)
def test_each_limit_removes_the_oldest_a_batch_at_a_time(
    history, monkeypatch, setting, value, listed
):
    monkeypatch.setattr(retention, "BATCH", 1)
    setattr(history.deployment.settings, setting, value)
    assert sweep(history) == 2
    assert logged(history) == [3, 4]
    assert [run.run_id for run in history.runs()] == listed
    assert [history.call(runs.read_log, run_id=n).expired for n in listed] == [
        n < 3 for n in listed
    ]


def test_a_clock_that_leaps_years_ahead_removes_nothing(history):
    history.now_ms += 5 * YEAR
    assert (sweep(history), logged(history)) == (0, [1, 2, 3, 4])


def test_a_running_job_keeps_its_run_and_its_log(world, bench, gate):
    world.deployment.settings.keep_runs = world.deployment.settings.log_total = 1
    world.add("long", command=f"echo begun; {gate.line}")
    world.add("short", command="echo done")
    for task_id in ("long", "short", "short"):
        bench.start(task_id)
    bench.until(lambda: bench.log(1) and bench.show(3).state == "succeeded")
    sweep(world)
    assert ([run.run_id for run in world.runs()], logged(world)) == ([1, 3], [1])


def test_what_a_background_process_printed_after_the_end_goes_with_its_run(world, bench, gate):
    world.add("job", command=f"sh -c '{gate.line}; echo late' &")
    bench.run("job")
    gate.open()
    bench.until(lambda: bench.log(1))
    world.now_ms += HOUR
    world.deployment.settings.keep_history = 1
    sweep(world)
    assert (world.runs(), logged(world)) == ([], [])
