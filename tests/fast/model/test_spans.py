"""Days and times as people type them."""

import pytest
from support.world import START, at

from ql3.model import zones
from ql3.model.errors import Invalid
from ql3.model.spans import parse_instant, parse_span
from ql3.model.units import HOUR

BERLIN = zones.zone("Europe/Berlin")


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25), ("today", 24)])
def test_a_day_has_all_its_hours(day, hours):
    span = parse_span(day, START, BERLIN)
    assert span.last_ms + 1 - span.first_ms == hours * HOUR


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("14:00", "2027-01-04T14:00+01:00"),
        ("13:00", "2027-01-05T13:00+01:00"),
        ("Tomorrow 0:30", "2027-01-05T00:30+01:00"),
        ("in 2h", "2027-01-04T14:00Z"),
        ("2026-10-25T02:30+01:00", "2026-10-25T01:30Z"),
    ],
)
def test_a_time_ahead(text, meant):
    assert parse_instant(text, START, BERLIN, ahead=True) == at(meant)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2026-03-29 02:30", "skips it"),
        ("2026-10-25 02:30", "twice"),
        ("tomorrow", "whole day"),
        ("25:00", "not a day or a time"),
        ("in 999999999d", "not a day or a time"),
    ],
)
def test_a_text_that_means_no_single_instant_is_refused(text, message):
    with pytest.raises(Invalid, match=message):
        parse_instant(text, START, BERLIN)
