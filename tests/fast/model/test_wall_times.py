"""The search for matching wall times finds what cronsim's own does."""

from datetime import datetime
from itertools import islice

from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from ql3.model.schedules import cron_syntax, wall_times

SIXTIETHS = st.sampled_from(["*", "0", "59", "*/7", "5-20/5", "3,40", "50/4"])
EXPRESSIONS = st.tuples(
    SIXTIETHS,
    SIXTIETHS,
    st.sampled_from(["*", "0", "23", "*/5", "9-17", "20/2"]),
    st.sampled_from(["*", "1", "29", "L", "LW", "*/10"]),
    st.sampled_from(["*", "2", "JAN,DEC"]),
    st.sampled_from(["*", "7", "MON-FRI", "5L", "2#3"]),
).map(" ".join)


@given(EXPRESSIONS, st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1)), st.booleans())
def test_the_nearest_matches_in_either_direction(expression, start, backwards):
    start = start.replace(microsecond=0, fold=0)
    fields = cron_syntax.parse(expression).fields
    expected = list(islice(CronSim(expression, start, reverse=backwards), 4))
    found = wall_times.matches(fields, start, backwards=backwards, years=200)
    assert list(islice(found, len(expected))) == expected
    if len(expected) > 1:  # A start that matches is not among them.
        later = wall_times.matches(fields, expected[0], backwards=backwards, years=200)
        assert next(later) == expected[1]
