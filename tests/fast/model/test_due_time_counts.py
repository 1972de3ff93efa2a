"""Counting and joining due times gives what walking them gives, across clock changes too."""

from datetime import UTC, datetime

import pytest

from ql3.model.schedules.due_times import END_MS, DueTimes, Period, Shared
from ql3.model.schedules.kinds.cron import calendar
from ql3.model.schedules.kinds.interval import Interval
from ql3.model.units import DAY, HOUR, MINUTE, SECOND


def midnight(day):
    return int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()) * SECOND


def due_times(*calendars):
    return DueTimes(
        [Period(trigger_id="t", first_ms=1, last_ms=END_MS, times=times) for times in calendars]
    )


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2027-03-28"),
        ("Europe/Berlin", "2027-10-31"),
        ("Australia/Lord_Howe", "2027-04-03"),
        ("Australia/Lord_Howe", "2027-10-02"),
        ("America/Santiago", "2027-09-05"),
        ("Africa/Casablanca", "2027-02-07"),
    ],
)
def test_a_count_across_a_clock_change_is_that_of_the_walk(zone, day):
    first_ms = midnight(day) - DAY - 1
    last_ms = midnight(day) + DAY + 150 * MINUTE
    for expression in ("30 2 * * *", "0,15,45 0-3 * * *", "*/20 * * * *", "5,9 */30 2 * * *"):
        times = due_times(calendar(expression, zone))
        walked = list(times.between(first_ms, last_ms))
        assert times.count(first_ms, last_ms) == len(walked), expression
        assert times.count(walked[0] + 1, walked[-1] - 1) == len(walked) - 2, expression


def test_a_time_that_two_triggers_have_counts_once():
    off_the_second = Interval(every_ms=7 * HOUR, misfire_policy="skip", anchor_ms=250)
    every_90m = Interval(every_ms=90 * MINUTE, misfire_policy="skip")
    times = due_times(calendar("0 * * * *", "UTC"), every_90m, off_the_second)
    first_ms = midnight("2027-01-01")
    last_ms = first_ms + 7 * DAY - 1
    assert times.count(first_ms, last_ms) == len(list(times.between(first_ms, last_ms))) == 248


def test_a_year_of_seconds_is_counted_without_a_walk():
    times = due_times(calendar("* * * * * *", "Europe/Berlin"))
    assert times.count(midnight("2027-01-01"), midnight("2028-01-01") - 1) == 365 * 86_400


def test_shared_times_are_those_that_all_have():
    shared = Shared([calendar("0 3 13 * *", "UTC"), calendar("0 * * * 5", "UTC")])
    assert shared.after(midnight("2027-01-01")) == midnight("2027-08-13") + 3 * HOUR
    assert shared.before(midnight("2027-08-13")) == midnight("2026-11-13") + 3 * HOUR
    apart = Shared([calendar("0 2 * * 1", "UTC"), calendar("0 3 * * 1", "UTC")])
    assert apart.after(midnight("2027-01-01")) is None
