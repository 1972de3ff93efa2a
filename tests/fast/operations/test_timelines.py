import pytest
from support.scheduling import end_runs, start_runs
from support.world import START, at

from ql3.model.errors import Invalid, NotFound
from ql3.model.schedules.timing import Timing
from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.operations.runs import history, runs, timelines
from ql3.operations.tasks import catalog, previews, tasks, triggers

_MARKS = {
    "quiet": ".",
    "due": "o",
    "ran": "R",
    "skipped": "s",
    "failed": "F",
    "running": "r",
    "repaired": "+",
}


def record(world, limit=256):
    """Every page of the record, as each reason with its last minute counted from START."""
    found, after = [], ""
    while after is not None:
        page = world.call(history.record, task_id="job", after=after, limit=limit)
        found += [(each.finding.code, (each.last_ms - START) // MINUTE) for each in page.items]
        after = page.next
    return found


def lanes(world, token=None):
    """Each Task's hours as text. The present hour is the 25th."""
    return {
        lane.task_id: "".join(map(_MARKS.get, lane.hours))
        for lane in world.call(timelines.day, token).lanes
    }


def live_through_everything(world):
    world.tick(MINUTE)
    world.tick(MINUTE)
    end_runs(world)
    world.call(tasks.disable, task_id="job")
    world.tick(3 * MINUTE + SECOND)
    world.call(tasks.enable, task_id="job")
    world.tick(MINUTE)
    end_runs(world, "failed", 1)
    world.edit("job", repin=False, command="false")
    world.tick(3 * MINUTE)
    world.call(runs.start, task_id="job")
    end_runs(world)
    world.call(triggers.repin, trigger_id="job")
    world.tick(4 * MINUTE)
    end_runs(world)


def test_the_record_gives_each_due_time_its_run_or_its_reason(world):
    world.add("job", "* * * * *")
    live_through_everything(world)
    assert record(world) == [
        *(("succeeded", 13), ("missed", 12), ("succeeded", 9), ("stale", 9)),
        *(("failed", 6), ("paused", 5), ("backlog", 2), ("succeeded", 1)),
    ]


@pytest.mark.parametrize("schedules", [["* * * * *"], ["* * * * *", "0-58 * * * *", "*/2 * * * *"]])
def test_pages_of_any_size_add_up_to_the_whole_record(world, schedules):
    world.add("job")
    world.edit("job", repin=True, cron=schedules, timezone="UTC")
    live_through_everything(world)
    whole = record(world)
    assert len(whole) >= 8
    for limit in (1, 2, 3, 5):
        assert record(world, limit) == whole, limit


def test_a_trigger_that_is_off_shows_in_the_record_up_to_now(world):
    world.add("job", "*/10 * * * *")
    world.call(triggers.disable, trigger_id="job")
    world.tick(35 * MINUTE)
    assert record(world) == [("disabled", 30)]


def test_the_record_of_an_unknown_task_is_refused(world):
    with pytest.raises(NotFound):
        record(world)


def test_the_day_shows_the_worst_of_each_past_hour_and_the_hours_to_come(world):
    world.add("job", "0,30 */2 * * *")
    for minutes, state in ((30, "succeeded"), (90, "failed"), (30, "succeeded"), (90, "succeeded")):
        world.tick(minutes * MINUTE)
        end_runs(world, state, int(state == "failed"))
    world.tick(HOUR)
    assert lanes(world) == {"job": "." * 19 + "R.F.s" + ".o" * 12 + "."}


def test_a_long_outage_marks_every_hour_that_it_cost(world):
    world.add("job", "0 */3 * * *")
    world.tick(2 * DAY + 30 * MINUTE)
    assert lanes(world) == {"job": "s.." * 9 + "o.." * 7 + "o"}


def test_a_busy_task_hides_no_earlier_hour(world):
    world.add("job", "*/20 * * * * *", overlap="allow")
    world.tick(20 * SECOND)
    end_runs(world, "failed", 1)
    world.tick(HOUR)
    for _ in range(70):
        end_runs(world)
        world.tick(20 * SECOND)
    assert lanes(world)["job"][22:26] == ".Fso"


def test_a_viewer_sees_only_the_next_due_time(world):
    world.add("job", "0 */6 * * *")
    assert lanes(world)["job"].count("o") == 4
    assert lanes(world, world.sign_in("vera", "viewer")) == {"job": "." * 30 + "o" + "." * 18}


def test_the_day_holds_the_tasks_that_are_due_next(world):
    for minute in range(12, 0, -1):
        world.add(f"at-{minute:02}", f"{minute} * * * *")
    world.add("manual")
    assert list(lanes(world)) == [f"at-{minute:02}" for minute in range(1, timelines.LANES + 1)]


def test_the_day_puts_what_matters_first_and_says_what_it_leaves_out(world, monkeypatch):
    world.add("soon", "10 * * * *")
    world.add("missed", "1 * * * *")
    world.add("stale", "0 0 * * *")
    world.add("failing")
    world.add("running")
    world.edit("stale", repin=False, command="false")
    world.call(runs.start, task_id="failing")
    end_runs(world, "failed", 1)
    world.tick(5 * MINUTE)
    world.call(runs.start, task_id="running")
    start_runs(world)

    day = world.call(timelines.day)
    assert [(lane.task_id, lane.concern, lane.hours[24]) for lane in day.lanes] == [
        ("failing", "failing", "failed"),
        ("missed", "missed", "skipped"),
        ("stale", "stopped", "quiet"),
        ("running", "running", "running"),
        ("soon", "due", "due"),
    ]
    assert (day.other_tasks, day.cut) == (0, [])

    monkeypatch.setattr(timelines, "LANES", 1)
    day = world.call(timelines.day)
    assert (day.other_tasks, day.cut) == (4, ["missed", "stopped", "running", "due"])
    for concern in ("failing", "missed"):
        listed = world.call(catalog.search_tasks, only=concern).items
        assert [task.task_id for task in listed] == [concern]


def test_the_day_shows_a_repaired_time(world):
    world.add("job", "0 13 * * *")
    world.tick(HOUR)
    end_runs(world, "failed", 1)
    world.tick(HOUR)
    world.call(runs.retry, run_id=1)
    end_runs(world)
    assert lanes(world)["job"][22:25] == ".+."


def test_a_preview_gives_the_stored_form_the_sentence_and_five_times(world):
    timing = Timing(cron=["30 3 * * *"], every=["90m"], timezone="europe/berlin")
    cron, interval = world.call(previews.preview, options=timing)
    assert (cron.spec.config["timezone"], cron.sentence) == ("Europe/Berlin", "At 03:30 every day")
    assert cron.times_ms == [at("2027-01-05T03:30+01:00") + day * DAY for day in range(5)]
    assert interval.times_ms[1] - interval.times_ms[0] == 90 * MINUTE
    with pytest.raises(Invalid, match="out of range"):
        world.call(previews.preview, options=Timing(cron=["0 24 * * *"], timezone="UTC"))
