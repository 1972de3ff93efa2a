"""The cron dialect and its DST rule, against known answers and an independent oracle."""

import calendar
import json
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.puts import cron
from support.world import START, at

from ql3.model import zones
from ql3.model.errors import Invalid
from ql3.model.schedules import cron_syntax
from ql3.model.schedules.cron_calendar import Cron
from ql3.model.schedules.kinds.cron import ever_fires
from ql3.model.schedules.schedule_kinds import SCHEDULES
from ql3.model.units import DAY, HOUR, MINUTE, SECOND

KNOWN = json.loads((Path(__file__).parents[2] / "data/cron.json").read_bytes())


def schedule(expression, timezone="UTC"):
    return SCHEDULES.read(SCHEDULES.normalize(cron(expression, timezone), START))


@pytest.mark.parametrize("case", KNOWN["cases"], ids=lambda case: f"{case['id']}-{case['tag']}")
def test_known_firings_hold_forwards_and_backwards(case):
    parsed = schedule(case["expression"], case["timezone"])
    expected = [at(time) for time in case["next"]]
    assert list(islice(parsed.times(at(case["after"])), len(expected))) == expected
    assert [parsed.calendar.before(ms) for ms in expected[1:]] == expected[:-1]
    assert parsed.calendar.describe()


@pytest.mark.parametrize("case", KNOWN["invalid"], ids=lambda case: case["expression"])
def test_an_invalid_expression_is_refused_with_its_field_named(case):
    with pytest.raises(Invalid, match=r"^expression: .*(field|macro)") as refusal:
        schedule(case["expression"], "America/New_York")
    assert refusal.value.code == "TRIGGER_SPEC_SEMANTIC_INVALID"


@pytest.mark.parametrize(
    ("expression", "remedy"),
    [
        ("0 22-2 * * *", "hour field: .* write 22-23,0-2"),
        ("0 9 * * FRI-MON", "write 5-7,1"),
        ("0 9 * * 5-0", "write 5-7"),
        ("0 24 * * *", "hour field: .* use 0 to 23"),
        ("@daily", r"write 0 0 \* \* \*"),
        ("9" * 5000 + " * * * *", "minute field: over 128"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_says_what_to_write(expression, remedy):
    with pytest.raises(Invalid, match=remedy):
        cron_syntax.parse(expression)


@pytest.mark.parametrize(
    ("expression", "count"), [("*/90 * * * *", 1), ("* 0 3 * * *", 1), ("*/30 * * * * *", 0)]
)
def test_what_is_seldom_meant_draws_a_warning(expression, count):
    assert len(cron_syntax.parse(expression).warnings) == count


def test_searches_are_strict_to_the_millisecond():
    minutes = Cron("* * * * *", zones.zone("UTC"))
    assert [minutes.after(START + ms) - START for ms in (0, -1, 1)] == [60_000, 0, 60_000]
    assert [minutes.before(START + ms) - START for ms in (0, -1, 1)] == [-60_000, -60_000, 0]


def test_the_search_ends_with_the_calendar():
    assert len(list(schedule("0 0 1 1 *").times(at("9900-06-01T00:00:00Z")))) < 100


def test_an_expression_that_never_fires_is_told_from_an_invalid_one():
    assert ever_fires("0 0 29 2 *", "utc", START)
    assert not ever_fires("0 0 30 2 *", "utc", START)
    with pytest.raises(Invalid, match="expression: day field"):
        ever_fires("0 0 32 2 *", "utc", START)


# The oracle shares no code with the evaluator: it reads the wall clock, step by step.


def oracle_values(field, low, high):
    """Return the numbers that a field matches."""
    values = set()
    for item in field.split(","):
        span, _, step = item.partition("/")
        if span == "*":
            span = f"{low}-{high}"
        first, _, last = span.partition("-")
        if not last:
            last = high if step else first
        values.update(range(int(first), int(last) + 1, int(step or 1)))
    return values


def days_in_month(date):
    _, days = calendar.monthrange(date.year, date.month)
    return days


def matches_day(item, date):
    last = days_in_month(date)
    if item == "L":
        return date.day == last
    if item == "LW":
        days = range(1, last + 1)
        workdays = [day for day in days if date.replace(day=day).weekday() < calendar.SATURDAY]
        return date.day == max(workdays)
    return date.day in oracle_values(item, low=1, high=31)


def matches_weekday(item, date):
    span, _, week = item.removesuffix("L").partition("#")
    weekdays = {value % 7 for value in oracle_values(span, low=0, high=7)}
    if date.isoweekday() % 7 not in weekdays:
        return False
    if item.endswith("L"):
        return date.day + 7 > days_in_month(date)
    return not week or (date.day + 6) // 7 == int(week)


def matches_date(day_field, weekday_field, date):
    by_day = any(matches_day(item, date) for item in day_field.split(","))
    by_weekday = any(matches_weekday(item, date) for item in weekday_field.split(","))
    if day_field.startswith("*") or weekday_field.startswith("*"):
        return by_day and by_weekday
    return by_day or by_weekday


def oracle(expression, zone, instants):
    """Yield the firings among a range of instants, in milliseconds."""
    minute, hour, day, month, weekday = expression.split()
    minutes = oracle_values(minute, low=0, high=59)
    hours = oracle_values(hour, low=0, high=23)
    months = oracle_values(month, low=1, high=12)
    fixed_time = not minute.startswith("*") and not hour.startswith("*")

    def matches(wall_ms):
        time = datetime.fromtimestamp(wall_ms // SECOND, UTC)
        in_time = time.minute in minutes and time.hour in hours and time.month in months
        return in_time and matches_date(day, weekday, time)

    latest_wall_ms = None
    for instant in instants:
        offset = datetime.fromtimestamp(instant // SECOND, zone).utcoffset()
        wall_ms = instant + int(offset.total_seconds()) * SECOND
        walls = [wall_ms]
        if fixed_time and latest_wall_ms:
            # It fires for each wall time that the clock reaches or jumps over for the first time.
            walls = range(latest_wall_ms + instants.step, wall_ms + 1, instants.step)
        if any(map(matches, walls)):
            yield instant
        latest_wall_ms = max(wall_ms, latest_wall_ms or wall_ms)


def fields(low, high, *extra_items):
    """Return a strategy for the text of a field."""
    number = st.integers(low, high)
    step = st.integers(1, high + 2)
    span = st.tuples(number, number).map(lambda pair: f"{min(pair)}-{max(pair)}")
    span_of_one = number.map(lambda value: f"{value}-{value}")
    base = st.one_of(st.just("*"), number.map(str), span, span_of_one)
    item = st.one_of(base, st.builds("{}/{}".format, base, step), *extra_items)
    return st.one_of(st.just("*"), st.lists(item, min_size=1, max_size=3).map(",".join))


def check_against_oracle(expression, zone, instants, probes):
    firings = list(oracle(expression, zone, instants))
    evaluator = Cron(expression, zone)
    for probe in probes:
        later = [ms for ms in firings if ms > probe]
        if later:
            assert evaluator.after(probe) == later[0]
        else:
            assert (evaluator.after(probe) or instants.stop) >= instants.stop
        earlier = [ms for ms in firings if ms < probe]
        if earlier:
            assert evaluator.before(probe) == earlier[-1]
        else:
            assert (evaluator.before(probe) or 0) < instants.start


CLOCK_CHANGES = [
    ("America/New_York", "2025-03-09T07:00Z"),
    ("America/New_York", "2025-11-02T06:00Z"),
    ("Australia/Lord_Howe", "2025-10-04T15:30Z"),
    ("Australia/Lord_Howe", "2025-04-05T15:00Z"),
    ("America/Santiago", "2025-09-07T04:00Z"),
    ("America/Santiago", "2025-04-06T03:00Z"),
    ("Antarctica/Troll", "2025-03-30T01:00Z"),
    ("Antarctica/Troll", "2025-10-26T01:00Z"),
    ("Europe/Dublin", "2025-10-26T01:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
]


@settings(max_examples=200)
@given(
    change=st.sampled_from(CLOCK_CHANGES),
    minute=fields(0, 59),
    hour=st.one_of(fields(0, 23), st.sampled_from(["0", "1", "2", "23", "0-3", "1,2"])),
    offsets=st.lists(st.integers(-600, 600), min_size=4, max_size=4),
)
def test_the_evaluator_agrees_with_the_oracle_around_clock_changes(change, minute, hour, offsets):
    zone_name, time = change
    change_ms = at(time)
    check_against_oracle(
        f"{minute} {hour} * * *",
        zones.zone(zone_name),
        instants=range(change_ms - 6 * HOUR, change_ms + 6 * HOUR, MINUTE),
        probes=[change_ms + offset * 15 * SECOND for offset in offsets],
    )


@settings(max_examples=100)
@given(
    day=fields(1, 31, st.sampled_from(["L", "LW"])),
    month=fields(1, 12),
    weekday=fields(0, 7, st.from_regex(r"[0-7](L|#[1-5])", fullmatch=True)),
    days=st.lists(st.integers(0, 365), min_size=3, max_size=3),
)
def test_the_evaluator_agrees_with_the_oracle_on_days(day, month, weekday, days):
    start_ms = at("2028-01-01T00:00Z")
    check_against_oracle(
        f"0 0 {day} {month} {weekday}",
        zones.zone("UTC"),
        instants=range(start_ms, start_ms + 366 * DAY, DAY),
        probes=[start_ms + count * DAY for count in days],
    )


@pytest.mark.parametrize(
    "days", ["31 * *", "L * *", "LW * ?", "*/31 * *", "? * 0#5", "* * 6L", "* * */7"]
)
def test_what_is_accepted_without_a_search_does_fire(days):
    evaluator = Cron(f"*/30 2 {days}", zones.zone("Europe/Berlin"))
    assert evaluator.expression.surely_fires
    assert evaluator.after(START) is not None
