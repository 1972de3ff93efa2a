"""`why` answers for any due time, in a sentence, with the command that mends it."""

import pytest
from support.scheduling import end_runs, reasons, restart, served, start_runs, why
from support.world import START

from ql3.model.errors import NotFound
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.operations.runs import runs
from ql3.operations.tasks import tasks, triggers
from ql3.store import restoration, retention

HOURLY = "0 * * * *"


def answer(world, hour=1):
    """About a due time of `job`, asked for a little after it."""
    (finding,) = why(world, START + hour * HOUR + MINUTE)
    assert finding.due_at_ms == START + hour * HOUR
    return finding.code, finding.remedy


@pytest.mark.parametrize(
    ("ending", "sentence", "mend"),
    [
        (("succeeded", 0), "job ran as Run 1 and succeeded after 3s.", None),
        (("failed", 7), "job ran as Run 1 and failed with exit code 7 after 3s.", "ql3 run logs 1"),
        (
            ("failed", None, "no such user"),
            "job could not start as Run 1: no such user.",
            "ql3 task show job",
        ),
        (
            ("timed_out", 143),
            "job ran as Run 1 and was stopped by its timeout after 3s.",
            "ql3 run logs 1",
        ),
        (
            ("lost", None, "it died"),
            "Run 1 of job was lost, so its result is unknown: it died.",
            "ql3 run retry 1",
        ),
    ],
)
def test_it_ran_and_this_is_how_it_ended(world, ending, sentence, mend):
    world.add("job", HOURLY)
    world.tick(HOUR)
    start_runs(world)
    assert answer(world) == ("unobserved", "ql3 serve")
    with served(world):
        assert answer(world) == ("running", "ql3 run logs 1 -f")
    world.now_ms += 3 * SECOND
    end_runs(world, *ending)
    assert [(each.sentence, each.remedy) for each in why(world, world.now_ms)] == [(sentence, mend)]


def test_it_was_cancelled_and_this_is_by_what(world):
    world.add("job", HOURLY, overlap="replace")
    world.tick(HOUR)
    world.call(runs.cancel, run_id=1)
    world.tick(HOUR)
    world.call(runs.cancel, run_id=world.call(runs.start, task_id="job").run.run_id)
    world.tick(HOUR)
    world.edit("job", repin=False, command="false")
    world.call(triggers.repin, trigger_id="job")
    world.tick(HOUR)
    world.now_ms += HOUR
    with world.db.transaction():
        restoration.settle(world.db, Schemas(), world.now_ms)

    codes = [answer(world, hour)[0] for hour in range(1, 6)]
    assert codes == ["cancelled", "replaced", "outdated", "discarded", "restored"]


def test_it_waits_for_a_daemon_then_for_a_slot_then_for_its_previous_run(world):
    world.node.concurrency = 1
    world.add("job", HOURLY, overlap="queue")
    world.add("other")
    world.call(runs.start, task_id="other")
    start_runs(world)
    world.now_ms += HOUR
    assert answer(world) == ("no_daemon", "ql3 serve")
    with served(world):
        assert answer(world) == ("due", None)
    world.tick()
    assert answer(world) == ("unserved", "ql3 serve")
    with served(world):
        assert answer(world) == ("behind_slots", "ql3 run list --state running")
        start_runs(world)
        world.tick(HOUR)
        assert answer(world, 2) == ("behind_run", "ql3 run cancel 2")
        end_runs(world)
        assert answer(world, 2) == ("starting", None)


def test_it_waits_for_a_node_a_delay_or_a_retry(world):
    world.add("far", HOURLY, node="gpu")
    world.add("late", HOURLY, delay="1d")
    world.add("again", HOURLY, retries=1)
    world.tick(HOUR)
    end_runs(world, "failed", 1)
    with served(world):
        found = [reasons(world, world.now_ms, task_id) for task_id in ("far", "late", "again")]
    assert found == [["no_node"], ["delayed"], ["retry_wait"]]


def test_it_was_skipped_and_this_is_why(world):
    world.add("job", HOURLY)
    world.now_ms += 2 * HOUR
    restart(world)
    world.tick()
    world.tick(HOUR)
    start_runs(world)
    world.tick(HOUR)
    world.tick(HOUR + 30 * MINUTE)
    world.now_ms += HOUR
    world.edit("job", cron=["0 0 * * *"])

    assert [answer(world, hour) for hour in (1, 3, 4, 5, 6)] == [
        ("missed_before_start", "ql3 task run job --for 2027-01-04T13:00:00Z"),
        ("backlog", "ql3 run list --task job"),
        ("overlap", "ql3 run list --task job"),
        ("missed", "ql3 task run job --for 2027-01-04T17:00:00Z"),
        ("superseded", None),
    ]


def test_a_miss_under_a_live_daemon_is_told_from_the_outage_just_before_it(world):
    world.add("job", HOURLY)
    world.now_ms += HOUR + 30 * MINUTE
    restart(world)
    world.tick()
    world.tick(HOUR)
    assert [answer(world, hour)[0] for hour in (1, 2)] == ["missed_before_start", "missed"]


def test_it_could_not_fire_and_history_still_says_why_after_the_mend(world):
    world.add("job", HOURLY)
    spells = [
        (
            lambda: world.call(tasks.disable, task_id="job"),
            lambda: world.call(tasks.enable, task_id="job"),
        ),
        (
            lambda: world.call(triggers.disable, trigger_id="job"),
            lambda: world.call(triggers.enable, trigger_id="job"),
        ),
        (
            lambda: world.edit("job", repin=False, command="false"),
            lambda: world.call(triggers.repin),
        ),
    ]
    present, advice = [], []
    for stop, mend in spells:
        stop()
        world.tick(HOUR)
        present.append(reasons(world))
        advice.append(answer(world, len(present))[1])
        mend()

    assert present == [
        ["paused", "now_paused"],
        ["disabled", "now_disabled"],
        ["stale", "now_stale"],
    ]
    assert advice == ["ql3 task enable job", "ql3 trigger enable job:1", "ql3 trigger repin job"]
    assert [answer(world, hour) for hour in (1, 2, 3)] == [
        ("paused", None),
        ("disabled", None),
        ("stale", None),
    ]


def test_a_missed_time_stops_asking_for_a_run_once_there_is_one_for_it(world):
    world.add("job", HOURLY)
    world.now_ms += HOUR + 30 * MINUTE
    restart(world)
    world.tick(0)
    advice = "ql3 task run job --for 2027-01-04T13:00:00Z"
    assert answer(world) == ("missed_before_start", advice)
    world.call(runs.start, task_id="job")
    end_runs(world)
    assert answer(world) == ("missed_before_start", advice)
    world.call(runs.start, task_id="job", for_time="13:00")
    missed, _ = why(world, START + HOUR)
    assert (missed.code, missed.remedy) == ("missed_before_start", None)


def test_a_part_of_an_id_leads_to_the_whole(world):
    world.add("backup-d32c11")
    with pytest.raises(NotFound, match=r"did you mean backup-d32c11\?"):
        why(world, task_id="backup")


@pytest.mark.parametrize("table", ["task_revisions", "trigger_revisions"])
def test_damage_shows_before_it_is_due_when_it_is_parked_and_after_it_is_mended(world, table):
    world.add("job", HOURLY)
    world.tamper(table, "content = content || ' '")
    assert reasons(world) == ["now_damaged"]
    world.tick(HOUR)
    assert answer(world) == ("damaged", "ql3 verify")
    world.call(
        tasks.add, task_id="job", options=TaskOptions(command="true", every=["1d"]), replace=True
    )
    assert answer(world) == ("damaged", "ql3 verify")


def test_without_a_time_it_tells_the_last_run_and_what_comes_next(world):
    world.add("job", HOURLY)
    world.add("manual")
    world.add("follower", after_failure=["manual"])
    world.tick(HOUR)
    world.call(runs.start, task_id="manual")
    end_runs(world)

    assert (
        reasons(world)
        == reasons(world, task_id="job:1")
        == ["succeeded", "upcoming", "daemon_down"]
    )
    assert reasons(world, task_id="manual") == ["succeeded", "unscheduled"]
    assert reasons(world, task_id="follower") == [
        "upstream_succeeded",
        "succeeded",
        "awaiting_failure",
        "upstream_by_hand",
    ]
    with served(world):
        assert why(world)[-1].sentence == "job will be due at 2027-01-04 14:00:00 UTC."


def test_times_before_the_first_due_time_after_now_and_beyond_retention(world):
    world.add("job", HOURLY)
    world.tick(HOUR)
    end_runs(world)
    with world.db.transaction():
        retention.delete_runs(world.db, [1])

    assert reasons(world, 0) == reasons(world, START + HOUR - 1) == ["not_due"]
    assert answer(world) == ("expired", None)
    assert answer(world, 24) == ("upcoming", None)
    assert reasons(world, 2**53 - 1) == ["upcoming"]


def test_a_removed_trigger_explains_its_own_time_and_no_later_one(world):
    world.add("job", HOURLY)
    world.tick(HOUR)
    end_runs(world)
    world.call(triggers.remove, trigger_id="job")
    world.tick(DAY)
    assert [(each.code, each.due_at_ms) for each in why(world, world.now_ms)] == [
        ("succeeded", START + HOUR)
    ]


def test_a_mend_quotes_an_awkward_id_and_an_unknown_id_is_refused(world):
    world.add("my job; x", enabled=False)
    assert why(world, task_id="my job; x")[0].remedy == "ql3 task enable 'my job; x'"
    with pytest.raises(NotFound, match="ql3 task list"):
        why(world, task_id="other")
