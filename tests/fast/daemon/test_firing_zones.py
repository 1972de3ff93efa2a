"""A stored Trigger fires in its own zone, across clock changes, whatever the host's."""

import time
import zoneinfo

import pytest
from support.scheduling import end_runs, why
from support.world import at

from ql3.model import zones
from ql3.model.errors import Invalid
from ql3.model.schedules.kinds import cron as cron_kind
from ql3.operations.runs import explanations
from ql3.store import cursors


def firings(world, since, count, cron, timezone):
    """Wake at each cursor, as the daemon does."""
    world.now_ms = at(since)
    world.add("job", cron, timezone=timezone)
    for _ in range(count):
        world.tick(cursors.next_due_ms(world.db) - world.now_ms)
        end_runs(world)
    assert world.skips() == []
    return [run.scheduled_for_ms for run in world.runs()]


@pytest.mark.parametrize(
    ("cron", "since", "times"),
    [
        ("10 2/6 * * *", "2027-01-05T00:00+01", ["2027-01-05T02:10+01", "2027-01-05T08:10+01"]),
        ("0 10 2 * * ?", "2027-01-05T00:00+01", ["2027-01-05T02:10+01", "2027-01-06T02:10+01"]),
        (
            "15 2 * * *",
            "2027-03-27T00:00+01",
            ["2027-03-27T02:15+01", "2027-03-28T03:00+02", "2027-03-29T02:15+02"],
        ),
        (
            "15 2 * * *",
            "2027-10-30T00:00+02",
            ["2027-10-30T02:15+02", "2027-10-31T02:15+02", "2027-11-01T02:15+01"],
        ),
        ("0 6 * * *", "2027-03-27T00:00+01", ["2027-03-27T06:00+01", "2027-03-28T06:00+02"]),
        ("0 6 * * *", "2027-10-30T00:00+02", ["2027-10-30T06:00+02", "2027-10-31T06:00+01"]),
        (
            "*/30 * * * * *",
            "2027-10-31T02:59+02",
            ["2027-10-31T02:59:30+02", "2027-10-31T02:00:00+01", "2027-10-31T02:00:30+01"],
        ),
    ],
)
def test_what_is_accepted_fires_once_at_each_of_its_times_in_berlin(world, cron, since, times):
    assert firings(world, since, len(times), cron, "Europe/Berlin") == [*map(at, times)]


@pytest.fixture
def bare_host_in_tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        zoneinfo.reset_tzpath([])
        zones.rules.cache_clear()
        cron_kind.calendar.cache_clear()
        yield
    time.tzset()
    zoneinfo.reset_tzpath()


@pytest.mark.parametrize(("zone", "hour"), [("UTC", "07"), ("Asia/Shanghai", "23")])
def test_neither_the_hosts_zone_nor_its_zone_files_matter(world, bare_host_in_tokyo, zone, hour):
    expected = [at(f"2027-01-0{day}T{hour}:00Z") for day in (5, 6)]
    assert firings(world, "2027-01-05T00:00Z", 2, "0 7 * * *", zone) == expected


def test_a_time_is_shown_in_the_readers_zone_and_names_it(world):
    world.add("job", "0 7 * * *", timezone="Asia/Shanghai")
    in_paris = world.call(explanations.why, task_id="job", timezone="Europe/Paris").findings
    assert "2027-01-04 23:00:00 UTC" in why(world)[0].sentence
    assert "2027-01-05 00:00:00 CET" in in_paris[0].sentence


def test_an_unknown_zone_is_an_error_and_never_utc(world):
    with pytest.raises(Invalid, match="unknown time zone"):
        world.add("job", "0 7 * * *", timezone="Europe/Nowhere")
