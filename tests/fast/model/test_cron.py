"""The cron dialect and its DST rule, against known answers and against an oracle that shares no code with it."""

import calendar
import json
from datetime import datetime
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
from ql3.model.schedules.schedule_kinds import SCHEDULES

KNOWN = json.loads((Path(__file__).parents[2] / "data/cron.json").read_bytes())


def schedule(expression, timezone="UTC"):
    return SCHEDULES.read(SCHEDULES.normalize(cron(expression, timezone), START))


@pytest.mark.parametrize("case", KNOWN["cases"], ids=lambda case: f"{case['id']}-{case['tag']}")
def test_known_firings_hold_forwards_and_backwards(case):
    found, expected = (
        schedule(case["expression"], case["timezone"]),
        [at(each) for each in case["next"]],
    )
    assert list(islice(found.times(at(case["after"])), len(expected))) == expected
    assert [found.calendar.before(each) for each in expected[1:]] == expected[:-1]
    assert found.calendar.describe()


@pytest.mark.parametrize("case", KNOWN["invalid"], ids=lambda case: case["expression"])
def test_an_invalid_expression_is_refused_with_its_field_named(case):
    with pytest.raises(Invalid, match=r"^expression: .*(field|macro)") as refusal:
        schedule(case["expression"], "America/New_York")
    assert refusal.value.code == "TRIGGER_SPEC_SEMANTIC_INVALID"


@pytest.mark.parametrize(
    ("expression", "mend"),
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
def test_a_refusal_says_what_to_write(expression, mend):
    with pytest.raises(Invalid, match=mend):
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


def oracle_values(field, low, high):
    found = set()
    for item in field.split(","):
        span, _, step = item.partition("/")
        first, _, last = (f"{low}-{high}" if span == "*" else span).partition("-")
        found.update(range(int(first), int(last or (high if step else first)) + 1, int(step or 1)))
    return found


def oracle_day(day_field, weekday_field, date):
    last, weekday = calendar.monthrange(date.year, date.month)[1], date.isoweekday() % 7

    def is_day(item):
        if item == "LW":
            return date.day == max(
                day for day in range(1, last + 1) if date.replace(day=day).weekday() < 5
            )
        return date.day in ({last} if item == "L" else oracle_values(item, 1, 31))

    def is_weekday(item):
        span, _, nth = item.removesuffix("L").partition("#")
        in_week = (
            date.day + 7 > last
            if item.endswith("L")
            else not nth or (date.day + 6) // 7 == int(nth)
        )
        return in_week and weekday in {each % 7 for each in oracle_values(span, 0, 7)}

    both = day_field.startswith("*") or weekday_field.startswith("*")
    matches = any(map(is_day, day_field.split(","))), any(map(is_weekday, weekday_field.split(",")))
    return all(matches) if both else any(matches)


def oracle(expression, zone, start, end, stride):
    """Every firing in a span of UTC seconds, by reading the wall clock once a stride."""
    minute, hour, day, month, weekday = expression.split()
    minutes, hours, months = (
        oracle_values(minute, 0, 59),
        oracle_values(hour, 0, 23),
        oracle_values(month, 1, 12),
    )
    fixed_time = not minute.startswith("*") and not hour.startswith("*")

    def matches(wall):
        time = datetime.fromtimestamp(wall, zones.zone("UTC"))
        in_time = time.minute in minutes and time.hour in hours and time.month in months
        return in_time and oracle_day(day, weekday, time)

    latest = None
    for instant in range(start, end, stride):
        wall = instant + int(datetime.fromtimestamp(instant, zone).utcoffset().total_seconds())
        # A fixed-time job fires for each wall time that the clock reaches or jumps over for the first time.
        walls = range(latest + stride, wall + 1, stride) if fixed_time and latest else [wall]
        if any(map(matches, walls)):
            yield instant * 1000
        latest = max(wall, latest or wall)


def fields(low, high, *extras):
    number, step = st.integers(low, high), st.integers(1, high + 2)
    span = st.tuples(number, number).map(lambda pair: f"{min(pair)}-{max(pair)}")
    single = number.map(lambda value: f"{value}-{value}")
    base = st.one_of(st.just("*"), number.map(str), span, single)
    item = st.one_of(base, st.builds("{}/{}".format, base, step), *extras)
    return st.one_of(st.just("*"), st.lists(item, min_size=1, max_size=3).map(",".join))


def check_against_oracle(expression, zone, start, end, stride, probes):
    firings, evaluator = list(oracle(expression, zone, start, end, stride)), Cron(expression, zone)
    for probe in probes:
        if later := [each for each in firings if each > probe]:
            assert evaluator.after(probe) == later[0]
        else:
            assert (evaluator.after(probe) or end * 1000) >= end * 1000
        if earlier := [each for each in firings if each < probe]:
            assert evaluator.before(probe) == earlier[-1]
        else:
            assert (evaluator.before(probe) or 0) < start * 1000


CHANGES = [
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
    change=st.sampled_from(CHANGES),
    minute=fields(0, 59),
    hour=st.one_of(fields(0, 23), st.sampled_from(["0", "1", "2", "23", "0-3", "1,2"])),
    offsets=st.lists(st.integers(-600, 600), min_size=4, max_size=4),
)
def test_the_evaluator_agrees_with_the_oracle_around_clock_changes(change, minute, hour, offsets):
    zone, middle = zones.zone(change[0]), at(change[1]) // 1000
    probes = [(middle + 15 * offset) * 1000 for offset in offsets]
    check_against_oracle(
        f"{minute} {hour} * * *", zone, middle - 6 * 3600, middle + 6 * 3600, 60, probes
    )


@settings(max_examples=100)
@given(
    day=fields(1, 31, st.sampled_from(["L", "LW"])),
    month=fields(1, 12),
    weekday=fields(0, 7, st.from_regex(r"[0-7](L|#[1-5])", fullmatch=True)),
    days=st.lists(st.integers(0, 365), min_size=3, max_size=3),
)
def test_the_evaluator_agrees_with_the_oracle_on_days(day, month, weekday, days):
    start = at("2028-01-01T00:00Z") // 1000
    probes = [(start + 86_400 * each) * 1000 for each in days]
    check_against_oracle(
        f"0 0 {day} {month} {weekday}",
        zones.zone("UTC"),
        start,
        start + 366 * 86_400,
        86_400,
        probes,
    )


@pytest.mark.parametrize(
    "days", ["31 * *", "L * *", "LW * ?", "*/31 * *", "? * 0#5", "* * 6L", "* * */7"]
)
def test_what_is_accepted_without_a_search_does_fire(days):
    found = Cron(f"*/30 2 {days}", zones.zone("Europe/Berlin"))
    assert found.expression.surely_fires
    assert found.after(START) is not None
