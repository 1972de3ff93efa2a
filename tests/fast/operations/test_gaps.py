"""`gaps` lists the due times without a success, and a later success closes each."""

import random
import shlex
from datetime import datetime

import pytest
from support.scheduling import end_runs, reasons, restart, start_runs, why
from support.world import START, at

from ql3.model.errors import Invalid, NotFound
from ql3.model.spans import iso_time
from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.model.zones import zone
from ql3.operations.health import status
from ql3.operations.runs import gaps, history, runs
from ql3.operations.tasks import tasks, triggers
from ql3.store import due_runs, due_states, retention

HOURLY = "0 * * * *"


def listed(world, **fields):
    """Return the items of all pages."""
    page = world.call(gaps.list_gaps, **fields)
    found = list(page.items)
    while page.next:
        page = world.call(gaps.list_gaps, after=page.next, **fields)
        found += page.items
    return found


def brief(world, **fields):
    """Return each stretch as its Task, first hour, count and reason."""
    return [
        (gap.task_id, (gap.first_ms - START) // HOUR, gap.count, gap.reason)
        for gap in listed(world, **fields)
    ]


def run_hours(world, *states):
    for state in states:
        world.tick(HOUR)
        end_runs(world, state, 0 if state == "succeeded" else 1)


def start_for(world, due_ms, task_id="job"):
    return world.call(runs.start, task_id=task_id, for_time=iso_time(due_ms, zone("UTC"))).run


def test_gaps_come_in_stretches_with_what_was_left_out_apart(world):
    world.add("job", HOURLY)
    run_hours(world, "succeeded", "failed", "failed", "timed_out")
    world.tick(3 * HOUR)
    world.call(runs.cancel, run_id=5)
    world.call(tasks.disable, task_id="job")
    world.now_ms += 2 * HOUR
    assert {gap.backfill for gap in listed(world)} == {None}
    world.call(tasks.enable, task_id="job")
    world.tick(HOUR)  # Its Run waits, so this is no gap yet.

    assert brief(world, limit=2) == [
        ("job", 2, 2, "failed"),
        ("job", 4, 1, "timed_out"),
        ("job", 5, 2, "missed"),
        ("job", 7, 1, "cancelled"),
        ("job", 8, 2, "paused"),
    ]
    assert [gap.reason for gap in listed(world, only="on_purpose")] == ["cancelled", "paused"]
    (gap,) = listed(world, task_id="job", since="2h", until="2027-01-04 15:00")
    assert gap.finding.sentence == "job failed for each of these times, for the last as Run 3."
    assert gap.backfill == (
        "ql3 backfill start job --from 2027-01-04T14:00:00Z --to 2027-01-04T15:00:00Z"
    )


def test_a_success_for_the_time_closes_its_gap_and_why_tells_both_halves(world):
    world.add("job", HOURLY)
    run_hours(world, "failed")
    world.now_ms += MINUTE
    due_ms = START + HOUR
    world.call(runs.start, task_id="job")
    end_runs(world)
    assert brief(world) == [("job", 1, 1, "failed")]
    assert why(world, due_ms)[-1].repair == "ql3 task run job --for 2027-01-04T13:00:00Z"

    world.call(runs.cancel, run_id=start_for(world, due_ms).run_id)
    assert brief(world) == [("job", 1, 1, "failed")]
    repair = start_for(world, due_ms)
    assert brief(world) == []
    assert reasons(world, due_ms)[-1] == "making_up"
    end_runs(world)

    assert brief(world) == []
    first, second = why(world, due_ms)
    assert (first.code, first.values["run"], bool(first.repair)) == ("failed", 1, False)
    assert (second.code, second.values["run"]) == ("made_up", repair.run_id)
    oldest = world.call(history.record, task_id="job").items[-1]
    assert oldest.sequel == second


def test_status_and_the_record_follow_missed_times_being_made_up_for(world):
    world.add("job", HOURLY)
    world.now_ms += 2 * HOUR + 30 * MINUTE
    restart(world)
    world.tick()

    def misses():
        problems = world.call(status.status).problems
        return [problem.remedy for problem in problems if problem.code == "now_missed"]

    def sequel():
        return world.call(history.record, task_id="job").items[-1].sequel.sentence

    assert misses() == ["ql3 task run job --for 2027-01-04T14:00:00Z"]
    start_for(world, START + HOUR)
    end_runs(world)
    assert sequel() == "Later Runs have made up for 1 of these 2 times."
    (advice,) = misses()
    world.call(runs.start, task_id="job", for_time=shlex.split(advice)[-1])
    end_runs(world)
    assert sequel() == "Later Runs have made up for all of these times."
    assert (misses(), brief(world)) == ([], [])


def test_a_takeover_is_the_same_work(world):
    world.add("job", HOURLY)
    world.tick(HOUR)
    world.edit("job", repin=True, command="false")
    assert brief(world) == []
    end_runs(world)
    assert (brief(world), reasons(world, START + HOUR)) == ([], ["succeeded"])


def test_a_follower_has_the_gaps_of_its_chain(world):
    world.add("job", HOURLY)
    world.add("load", after=["job"])
    world.add("mail", after=["load"])
    run_hours(world, "failed", "failed")
    (gap,) = listed(world, task_id="mail")
    assert (gap.count, gap.reason, gap.upstream_task_id) == (2, "upstream", "job")
    assert gap.backfill.startswith("ql3 backfill start job ")

    start_for(world, START + HOUR)
    for _ in range(3):
        end_runs(world)
        assert [gap.count for gap in listed(world)] == [1, 1, 1]
        world.tick(SECOND)
    assert reasons(world, START + HOUR, "mail") == ["gap_upstream", "made_up", "followed"]


def test_a_chain_of_any_length_is_explained(world, monkeypatch):
    monkeypatch.setattr(due_states, "_DEEPEST_CAUSE", 2)
    world.add("t0", HOURLY)
    for number in range(1, 5):
        world.add(f"t{number}", after=[f"t{number - 1}"])
    run_hours(world, "failed")
    (gap,) = listed(world, task_id="t4")
    assert (gap.reason, gap.upstream_task_id) == ("upstream", "t2")


def test_a_fan_in_has_the_times_that_its_tasks_share(world):
    world.add("job", HOURLY)
    world.add("other", "0 */2 * * *")
    world.add("merge", after_all=["job", "other"])
    run_hours(world, "failed", "failed", "failed", "failed")
    assert brief(world, task_id="merge") == [("merge", 2, 2, "upstream")]


def test_another_triggers_run_on_schedule_is_no_repair(world):
    world.add("job", HOURLY, every=["1h"])
    world.call(triggers.disable, trigger_id="job:2")
    run_hours(world, "succeeded")
    assert (brief(world), reasons(world, START + HOUR)) == ([], ["succeeded", "disabled"])
    assert not any(entry.sequel for entry in world.call(history.record, task_id="job").items)


def test_what_history_has_lost_is_not_known(world):
    world.add("job", HOURLY)
    run_hours(world, "failed", "succeeded", "failed")
    with world.db.transaction():
        retention.delete_runs(world.db, [1, 2])
    assert [(gap.count, gap.kind, bool(gap.backfill)) for gap in listed(world)] == [
        (2, "unknown", False),
        (1, "gap", True),
    ]


def test_times_that_no_daemon_has_reached_are_gaps_after_the_grace(world):
    world.add("job", "* * * * * *")
    world.now_ms += 365 * DAY
    (gap,) = listed(world, since="400d")
    assert (gap.reason, gap.count) == ("unreached", 365 * 86_400 - 61)


def test_long_successes_are_counted_and_hide_no_gap(world, monkeypatch):
    monkeypatch.setattr(due_states, "PAGE", 2)
    page = due_runs.page
    monkeypatch.setattr(due_runs, "page", lambda *arguments: page(*arguments, limit=2))
    world.add("job", HOURLY)
    run_hours(world, *["succeeded"] * 11, "failed", *["succeeded"] * 5)
    assert brief(world, task_id="job") == [("job", 12, 1, "failed")]


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"since": "2027-01-03", "until": "2027-01-01"}, "reversed"),
        ({"since": "2028-01-01"}, "still to come"),
        ({"since": "lately"}, "write it like 7d"),
        ({"until": "soon"}, "not a day or a time"),
        ({"task_id": "nobody"}, "no Task"),
    ],
)
def test_bad_ranges_are_refused(world, fields, refusal):
    with pytest.raises((Invalid, NotFound), match=refusal):
        world.call(gaps.list_gaps, **fields)


@pytest.mark.parametrize("day", ["2027-03-27", "2027-10-30"])
def test_gaps_are_what_a_walk_over_every_minute_finds_across_a_clock_change(world, day):
    """The expected times come from the wall clock, and owe nothing to the calendars."""
    chance = random.Random(day)
    berlin = zone("Europe/Berlin")
    world.now_ms = at(f"{day}T18:00:30Z")
    minutes = [0, 30]
    world.add("job", "0,30 * * * *", timezone="Europe/Berlin", every=["45m"])
    is_enabled = True
    expected = {}
    for _ in range(30):
        step_ms = chance.choice([15, 15, 30, 150]) * MINUTE
        for ms in range(world.now_ms + 30 * SECOND, world.now_ms + step_ms, MINUTE):
            minute = datetime.fromtimestamp(ms / 1000, berlin).minute
            if minute in minutes or ms % (45 * MINUTE) == 0:
                expected[ms] = "gap" if is_enabled else "on_purpose"
        world.tick(step_ms)
        if is_enabled and expected and chance.random() < 0.3:
            start_for(world, chance.choice(sorted(expected)))
        while start_runs(world):
            end_runs(world, *chance.choice([("succeeded", 0), ("failed", 1)]))

        move = chance.random()
        if move < 0.15 or not is_enabled:
            is_enabled = not is_enabled
            world.call(tasks.enable if is_enabled else tasks.disable, task_id="job")
        elif move < 0.3:
            minutes = chance.choice([[0, 30], [15], [0, 15, 45]])
            expression = ",".join(map(str, minutes)) + " * * * *"
            world.edit("job", repin=True, cron=[expression], timezone="Europe/Berlin")

    for run in world.runs():
        if run.due_at_ms in expected and expected[run.due_at_ms] is not None:
            expected[run.due_at_ms] = None if run.state == "succeeded" else "gap"
    found = {}
    for gap in listed(world, limit=3):
        held = [ms for ms in expected if gap.first_ms <= ms <= gap.last_ms]
        assert len(held) == gap.count
        found |= dict.fromkeys(held, gap.kind)
    assert found == {ms: kind for ms, kind in expected.items() if kind}
    assert set(found.values()) == {"gap", "on_purpose"}


def test_a_time_before_the_task_existed_is_a_gap_while_a_try_at_it_has_failed(world):
    world.add("job", HOURLY)
    start_for(world, START - 2 * HOUR)
    end_runs(world, "failed", 1)
    assert brief(world) == brief(world, task_id="job") == [("job", -2, 1, "failed")]

    start_for(world, START - 2 * HOUR)
    end_runs(world)
    assert brief(world) == []


def test_a_schedule_that_cannot_be_read_is_named(world):
    world.add("job", HOURLY)
    world.add("follower", after=["job"])
    world.now_ms += 3 * HOUR
    assert world.call(gaps.list_gaps).unreadable_task_ids == []
    world.tamper("trigger_revisions", "content = replace(content, '0 * *', '1 * *')")
    assert world.call(gaps.list_gaps).unreadable_task_ids == ["follower", "job"]


def test_tasks_without_any_stretch_count_toward_the_effort_of_a_page(world, monkeypatch):
    monkeypatch.setattr(gaps, "_EFFORT_OF_A_PAGE", 2)
    for task_id in "abc":
        world.add(task_id)
        world.call(runs.start, task_id=task_id)
    start_runs(world)
    end_runs(world, "failed", 1)
    page = world.call(gaps.list_gaps)
    assert page.items == []
    assert page.next.endswith(":c")
    assert listed(world) == []
