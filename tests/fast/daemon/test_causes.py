"""Every Run records why it exists, for which time, and after which other Run."""

import pytest
from support.scheduling import end_runs, reasons, restart, served, start_runs
from support.world import START

from ql3.model.errors import Conflict
from ql3.model.fields import PAGE
from ql3.model.messages import Message
from ql3.model.runs.admission import MAX_WAITING
from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.operations.runs import run_details, runs


def origins(world):
    return [(run.task_id, run.cause, run.due_at_ms, run.parent_run_id) for run in world.runs()]


def test_a_scheduled_run_is_for_its_due_time_and_a_manual_one_for_the_present(world):
    world.add("job", "* * * * *")
    world.add("starter", boot=True)
    world.tick(MINUTE + SECOND)
    world.call(runs.start, task_id="job")
    restart(world, boot="second boot")
    world.tick()

    now_ms = world.now_ms
    assert origins(world) == [
        ("job", "schedule", START + MINUTE, None),
        ("job", "manual", now_ms, None),
        ("starter", "schedule", now_ms, None),
    ]


def test_a_retry_and_its_follower_keep_the_due_time_and_the_parameters(world):
    world.add("extract", "0 13 * * *", params={"REGION": "west"})
    world.add("load", after=["extract"], params={"REGION": "west"})
    world.tick(HOUR)
    world.db.execute("UPDATE runs SET parameters = $text", text='{"REGION":"东"}')
    end_runs(world, "failed", exit_code=1)

    world.now_ms += DAY // 2
    retried = world.call(runs.retry, run_id=1).run
    end_runs(world)
    world.tick()

    due_ms = START + HOUR
    assert origins(world) == [
        ("extract", "schedule", due_ms, None),
        ("extract", "retry", due_ms, 1),
        ("load", "after", due_ms, retried.run_id),
    ]
    assert [run.parameters for run in world.runs()] == [{"REGION": "东"}] * 3
    assert [run.retry_of for run in world.runs()] == [None, 1, None]
    assert [run.scheduled_for_ms for run in world.runs()] == [due_ms, None, world.now_ms]


def test_a_follower_runs_even_if_history_has_lost_its_parent(world):
    world.add("first")
    world.add("second", after=["first"])
    world.call(runs.start, task_id="first")
    world.now_ms += MINUTE
    end_runs(world)
    world.db.execute("DELETE FROM runs")
    world.tick()
    assert origins(world) == [("second", "after", START, 1)]


def test_starts_and_retries_share_one_bounded_queue(world):
    world.add("job")
    world.call(runs.start, task_id="job")
    end_runs(world)
    for _ in range(MAX_WAITING):
        world.call(runs.retry, run_id=1)
    for operation, fields in ((runs.start, {"task_id": "job"}), (runs.retry, {"run_id": 1})):
        with pytest.raises(Conflict, match="16 Runs waiting"):
            world.call(operation, **fields)


def test_why_calls_a_run_starting_exactly_when_the_dispatcher_would_start_it(world):
    world.node.concurrency = 4
    world.add("elsewhere", node="gpu")
    world.add("job")
    world.add("parallel", overlap="allow")
    for task_id in ("elsewhere", "job", "job", "parallel", "parallel", "parallel"):
        world.call(runs.start, task_id=task_id)

    def codes():
        return [
            world.call(run_details.show, run_id=run.run_id).finding.code for run in world.runs()
        ]

    with served(world):
        assert codes() == ["no_node", *["starting"] * 5]
        assert start_runs(world, slots=4) == [2, 4, 5]
        assert codes() == ["no_node", "running", "behind_run", "running", "running", "behind_share"]
        assert reasons(world)[0] == "behind_run"

        for task_id in ("seventh", "eighth"):
            world.add(task_id)
            world.call(runs.start, task_id=task_id)
        assert start_runs(world, slots=1) == [7]
        assert codes()[5:] == ["behind_slots", "running", "behind_slots"]


def test_runs_that_must_wait_do_not_hide_one_that_may_start(world):
    blocked_tasks = PAGE // (MAX_WAITING - 1) + 1
    for number in range(blocked_tasks):
        world.add(f"busy-{number}")
        for _ in range(MAX_WAITING):
            world.call(runs.start, task_id=f"busy-{number}")
    assert len(start_runs(world)) == blocked_tasks

    world.add("job")
    run = world.call(runs.start, task_id="job").run
    assert start_runs(world, slots=1) == [run.run_id]


def test_a_stored_error_can_still_be_translated(world):
    world.add("job")
    world.call(runs.start, task_id="job")
    error = Message("{size:,}: {cause}", size=1234, cause=Message("no {thing}", thing="{x}"))
    end_runs(world, "failed", error=error)

    detail = world.call(run_details.show, run_id=1)
    for stored in (detail.error, detail.attempts[0].error, detail.finding.values["error"]):
        assert stored == "1,234: no {x}"
        assert stored.template == error.template
        assert stored.parameters["cause"].template == "no {thing}"
