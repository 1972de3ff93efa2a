"""The times that `why --at` and its relatives read, around a change of the clocks."""

import pytest
from support.world import at

from ql3.model import zones
from ql3.model.units import parse_time


@pytest.mark.parametrize(
    ("text", "now", "meant"),
    [
        # Yesterday had 23 hours, and today has 25.
        ("08:00", "2027-03-29T00:30+02:00", "2027-03-28T08:00+02:00"),
        ("23:45", "2027-10-31T23:30+01:00", "2027-10-30T23:45+02:00"),
        # The clock jumped over it.
        ("02:45", "2027-03-28T03:10+02:00", "2027-03-28T03:00+02:00"),
        ("2027-03-28 02:45", "2027-04-01T00:00Z", "2027-03-28T03:00+02:00"),
        # The clock shows it twice.
        ("02:30", "2027-10-31T02:10+01:00", "2027-10-31T02:30+02:00"),
        ("02:30", "2027-10-31T08:00+01:00", "2027-10-31T02:30+01:00"),
        ("2027-10-31 02:30", "2027-11-01T00:00Z", "2027-10-31T02:30+02:00"),
        ("2027-10-31 02:30+01:00", "2027-11-01T00:00Z", "2027-10-31T02:30+01:00"),
    ],
)
def test_a_time_is_read_as_the_clock_showed_it(text, now, meant):
    assert parse_time(text, at(now), zones.rules("Europe/Berlin")) == at(meant)
