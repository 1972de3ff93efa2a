"""Which Runs start when, and what follows from an Attempt's end."""

import pytest
from support.jobs import bench_fixture, gate_fixture  # noqa: F401
from support.site import until

from ql3.model.units import HOUR, MINUTE, SECOND
from ql3.operations.runs import runs


def states(world):
    return [run.state for run in world.runs()]


def test_no_more_jobs_run_than_there_are_slots(world, bench, gate):
    world.node.concurrency = 2
    for task_id in ("a", "b", "c"):
        world.add(task_id, command=gate.line)
        bench.start(task_id)
    bench.until(lambda: len(gate.arrivals) == 2)
    assert states(world) == ["running", "running", "queued"]
    gate.open()
    bench.settle()
    assert states(world) == ["succeeded"] * 3


def test_one_tasks_queue_does_not_keep_a_free_slot_from_another_task(world, bench, gate):
    world.node.concurrency = 2
    world.add("busy", command=gate.line)
    world.add("other", command=gate.line)
    for task_id in ("busy", "busy", "other"):
        bench.start(task_id)
    bench.dispatcher.step()
    assert states(world) == ["running", "queued", "running"]


@pytest.mark.parametrize(
    ("overlap", "meanwhile", "skips"),
    [
        ("skip", ["running"], ["overlap"]),
        ("queue", ["running", "queued"], []),
        ("replace", ["cancelled", "running"], []),
        ("allow", ["running", "running"], []),
    ],
)
def test_the_overlap_policy_decides_when_a_task_still_runs(
    world, bench, gate, overlap, meanwhile, skips
):
    world.add("job", "* * * * *", command=gate.line, overlap=overlap)
    world.tick(MINUTE)
    bench.until(lambda: gate.arrivals)
    world.tick(MINUTE)
    bench.until(lambda: states(world) == meanwhile)
    gate.open()
    bench.settle()
    assert states(world) == [state if state == "cancelled" else "succeeded" for state in meanwhile]
    assert [skip.reason for skip in world.skips()] == skips


def test_retries_back_off_and_run_out(world, bench):
    world.add("job", command="exit 3", retries=2, retry_delay="10s")
    run = bench.run("job")
    for number, pause in enumerate([10 * SECOND, 20 * SECOND], 1):
        world.now_ms += pause - 1
        bench.settle()
        assert [(stored.state, stored.attempt) for stored in world.runs()] == [
            ("retry_wait", number)
        ]
        world.now_ms += 1
        bench.settle()
    run = bench.show(run.run_id)
    assert (run.state, [attempt.exit_code for attempt in run.attempts]) == ("failed", [3, 3, 3])


@pytest.mark.parametrize(("change", "takeovers"), [("cancel", []), ("edit", [("succeeded", 1)])])
def test_a_waiting_retry_ends_with_a_cancel_or_a_new_revision(world, bench, change, takeovers):
    world.add("job", command="false", retries=5)
    run_id = bench.run("job").run_id
    if change == "cancel":
        world.call(runs.cancel, run_id=run_id)
    else:
        world.edit("job", command="true")
    world.now_ms += HOUR
    bench.settle()
    assert [(run.state, run.attempt) for run in world.runs()] == [("failed", 1), *takeovers]


def test_a_delayed_run_holds_no_slot(world, bench):
    world.node.concurrency = 1
    world.add("delayed", "1 12 4 1 *", delay="24h")
    world.add("other")
    world.tick(MINUTE)
    assert bench.run("other").state == "succeeded"
    delayed = world.runs("delayed")[0]
    assert delayed.state == "queued"
    assert 0 < delayed.not_before_ms - world.now_ms <= 24 * HOUR
    world.now_ms = delayed.not_before_ms
    bench.settle()
    assert states(world) == ["succeeded", "succeeded"]


def test_two_commands_that_stand_in_for_the_daemon_leave_each_others_attempts_alone(world, bench):
    world.add("job", overlap="allow")
    first = bench.another(only=bench.start("job"))
    second = bench.another(only=bench.start("job"))

    def step_both():
        first.step()
        second.step()
        return states(world)

    until(lambda: step_both() == ["succeeded"] * 2)
    assert [run.attempt for run in world.runs()] == [1, 1]


def test_a_scripts_folder_that_is_gone_fails_the_run_and_not_the_daemon(world, bench, tmp_path):
    world.add("job", qinglong=True)
    (tmp_path / "disk").symlink_to(tmp_path / "unplugged")
    world.deployment.scripts = str(tmp_path / "disk" / "scripts")
    run_id = bench.start("job")
    bench.settle()
    (attempt,) = bench.show(run_id).attempts
    assert attempt.state == "failed"
    assert attempt.error == f"the scripts folder {world.deployment.scripts} cannot be opened"
