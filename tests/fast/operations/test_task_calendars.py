"""A Task's due times by month and by day."""

import pytest
from support.scheduling import end_runs
from support.world import START, at

from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Invalid, NotFound
from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.operations.blackouts import blackouts
from ql3.operations.runs import calendars, runs
from ql3.operations.tasks import tasks


def read(world, token=None, **shown):
    return world.call(calendars.calendar, token, task_id="job", **shown)


def test_a_month_gives_each_day_its_counts_and_its_worst_state(world):
    world.add("job", "0 6,18 * * *")
    world.tick(6 * HOUR)
    end_runs(world, "failed", 1)
    world.tick(12 * HOUR)
    end_runs(world)
    world.tick(DAY)
    end_runs(world, "failed", 1)
    world.call(runs.retry, run_id=3)
    end_runs(world)

    month = read(world)
    assert (month.first_day, month.unit, len(month.cells)) == ("2027-01-01", "day", 31)
    assert [(cell.state, cell.counts) for cell in month.cells[2:7]] == [
        ("before", {"before": 2}),
        ("failed", {"failed": 1, "before": 1}),
        ("missed", {"missed": 1, "succeeded": 1}),
        ("repaired", {"repaired": 1, "future": 1}),
        ("future", {"future": 2}),
    ]
    assert sum(month.counts.values()) == 62
    day = read(world, day="2027-01-06")
    assert [(cell.state, cell.run_id) for cell in day.cells] == [("repaired", 4), ("future", None)]


@pytest.mark.parametrize(("day", "hours"), [("2027-03-28", 23), ("2027-10-31", 25)])
def test_a_day_has_the_hours_that_the_tasks_zone_gives_it(world, day, hours):
    world.add("job", "* * * * * *", timezone="Europe/Berlin")
    shown = read(world, day=day, timezone="Asia/Tokyo")
    assert (shown.timezone, shown.unit) == ("Europe/Berlin", "hour")
    assert [cell.counts for cell in shown.cells] == [{"future": 3600}] * hours
    assert read(world, month=day[:7]).cells[int(day[8:]) - 1].counts == {"future": 3600 * hours}


def test_a_viewer_learns_neither_the_zone_nor_more_than_the_next_due_time(world):
    world.add("job", "0 * * * *", timezone="Europe/Berlin")
    world.tick(HOUR)
    end_runs(world)
    viewer = world.sign_in("vera", "viewer")
    month = read(world, viewer, timezone="Asia/Tokyo")
    assert (month.timezone, month.counts) == ("Asia/Tokyo", {"succeeded": 1, "future": 1})
    day = read(world, viewer, day="2027-01-04")
    assert [cell.first_ms for cell in day.cells] == [START + HOUR, at("2027-01-04T14:00Z")]
    assert read(world, viewer, day="2027-01-05").cells == []


def test_the_database_counts_a_crowded_day_as_reading_each_run_would(world, monkeypatch):
    world.add("job", "*/10 * * * *")
    world.add("follower", after=["job"])
    for state in ("succeeded", "failed", "failed", "timed_out", "succeeded", "failed"):
        world.tick(10 * MINUTE)
        end_runs(world, state)
        world.tick()
        end_runs(world)
    failed = [run.run_id for run in world.runs("job") if run.state == "failed"]
    for run_id, state in zip(failed, ("succeeded", "failed"), strict=False):
        world.call(runs.retry, run_id=run_id)
        end_runs(world, state)
    world.tick(10 * MINUTE)
    world.call(runs.cancel, run_id=world.runs("job")[-1].run_id)
    world.tick(HOUR + SECOND)
    world.call(runs.start, task_id="job")
    end_runs(world)
    world.call(tasks.disable, task_id="job")
    world.tick(HOUR)
    world.call(tasks.enable, task_id="job")
    world.call(blackouts.add, name="stop", options=BlackoutOptions(lasting="30m"))
    world.tick(9 * HOUR - SECOND)

    def days():
        return [
            world.call(calendars.calendar, task_id=task_id, day="2027-01-04")
            for task_id in ("job", "follower")
        ]

    read_job, read_follower = days()
    assert read_job.counts.keys() >= {"failed", "missed", "repaired", "left_out"}
    (covered,) = [cell for cell in read_job.cells if cell.blackout]
    assert covered.first_ms == START + 3 * HOUR
    monkeypatch.setattr(calendars, "MOST_READ", 0)
    counted_job, counted_follower = days()
    assert counted_job == read_job
    assert counted_follower == read_follower


def test_a_crowded_follower_has_not_missed_what_waits_or_was_cancelled(world, monkeypatch):
    world.add("job", "*/10 * * * *")
    world.add("follower", after=["job"])
    world.add("last", after=["follower"])
    world.tick(10 * MINUTE)
    world.call(runs.cancel, run_id=1)
    world.tick(7)
    world.call(runs.start, task_id="job")
    end_runs(world)
    world.tick()
    end_runs(world, "failed", 1)
    world.call(
        blackouts.add, name="stop", options=BlackoutOptions(lasting="9h", tasks=["follower"])
    )
    for _ in range(3):
        world.tick(10 * MINUTE)
        end_runs(world)
    world.tick(10 * MINUTE)

    def months():
        return [world.call(calendars.calendar, task_id=name) for name in ("follower", "last")]

    one_by_one = months()
    assert [(month.counts["left_out"], month.counts["pending"]) for month in one_by_one] == [
        (1, 4)
    ] * 2
    monkeypatch.setattr(calendars, "MOST_READ", 0)
    assert months() == one_by_one


def test_a_trigger_that_does_not_fire_has_no_coming_times(world):
    world.add("job", "0 13 * * *")
    world.call(tasks.disable, task_id="job")
    world.tick(DAY)
    assert read(world).counts == {"left_out": 1, "before": 3}


def test_what_is_no_month_or_day_is_refused(world):
    with pytest.raises(NotFound):
        read(world)
    world.add("job")
    assert not read(world).has_due_times
    for shown in (
        {"month": "2027-13"},
        {"month": "0001-01"},
        {"day": "2027-02-30"},
        {"day": "9999-12-31"},
        {"day": "2027-01-04", "month": "2027-01"},
        {"timezone": "Mars/Olympus"},
    ):
        with pytest.raises(Invalid):
            read(world, **shown)
