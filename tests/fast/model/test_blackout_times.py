"""The times of a Blackout, from options, lists of dates and iCalendar files."""

import pytest
from support.world import START, at

from ql3.model import zones
from ql3.model.blackouts import date_lists, recurrences
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Invalid
from ql3.model.units import HOUR

BERLIN = "Europe/Berlin"


def terms(**options):
    return BlackoutOptions(timezone=BERLIN, **options).terms(START, [])


def lines(text):
    return [date_lists.line_of(window, zones.zone(BERLIN)) for window in terms(dates=text).windows]


def calendar(*events):
    blocks = ["BEGIN:VEVENT\n" + event.replace(" ", "\n") + "\nEND:VEVENT\n" for event in events]
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{''.join(blocks)}END:VCALENDAR\n"


def test_a_list_is_sorted_and_joined_and_loses_its_past():
    text = "# Days off\n2027-12-25 .. 2027-12-26\n\n2027-12-24 # Eve\n2020-01-01\n2027-03-28\n"
    assert lines(text) == ["2027-03-28", "2027-12-24..2027-12-26"]


def test_a_window_in_a_skipped_hour_begins_just_after_it():
    window = terms(cron="30 2 * * *", lasting="1h").window_from(at("2027-03-28T00:00:00+01:00"))
    assert window == (at("2027-03-28T03:00:00+02:00"), at("2027-03-28T03:00:00+02:00") + HOUR)


def test_a_time_of_day_ends_the_window_after_its_start():
    (window,) = terms(start="tomorrow 22:00", until="06:00").windows
    assert window == (at("2027-01-05T22:00:00+01:00"), at("2027-01-06T06:00:00+01:00"))


def test_icalendar_events():
    text = calendar(
        "UID:a DTSTART;VALUE=DATE:20270201 DTEND;VALUE=DATE:20270203",
        "UID:b DTSTART:20270210T090000 DURATION:PT1H",
        "UID:c DTSTART;VALUE=DATE:20270215 STATUS:CANCELLED",
        "UID:d DTSTART;TZID=America/New_York:20270301T090000 DURATION:PT1H "
        "RRULE:FREQ=WEEKLY;COUNT=4 EXDATE;TZID=America/New_York:20270308T090000",
        "UID:d RECURRENCE-ID;TZID=America/New_York:20270322T090000 STATUS:CANCELLED "
        "DTSTART;TZID=America/New_York:20270322T090000 DURATION:PT1H",
    )
    assert lines(text) == [
        "2027-02-01..2027-02-02",
        "2027-02-10T09:00:00+01:00..2027-02-10T10:00:00+01:00",
        "2027-03-01T15:00:00+01:00..2027-03-01T16:00:00+01:00",
        "2027-03-15T14:00:00+01:00..2027-03-15T15:00:00+01:00",
    ]


def test_a_yearly_event_ends_at_the_horizon():
    assert len(lines(calendar("DTSTART;VALUE=DATE:20001225 RRULE:FREQ=YEARLY"))) == 5


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("2027-02-01\n01/02/2027", 2),
        ("2027-02-30", 1),
        ("2027-02-03..2027-02-01", 1),
        (calendar("DTSTART:soon"), 3),
        (calendar("DTSTART:20270201", "DTSTART;VALUE=DATE:2027-2"), 6),
        (calendar("SUMMARY:undated"), 3),
        (calendar("DTSTART;TZID=Mars:20270201T090000 DURATION:PT1H"), 3),
        (calendar("DTSTART:20270201T090000 RRULE:FREQ=SECONDLY"), 3),
        (calendar("DTSTART:20270201T090000 RRULE:FREQ=DAILY;INTERVAL=0"), 3),
        (calendar("DTSTART:20270201T090000 DTEND:20270101T090000"), 3),
        (calendar("DTSTART:20270201 RRULE:FREQ=DAILY;BYSETPOS=2,3,4,5,6,7,8"), 3),
        (calendar("DTSTART:20270201 RECURRENCE-ID;RANGE=THISANDFUTURE:20270201"), 3),
        ("BEGIN:VCALENDAR\nBEGIN:VEVENT\n", 2),
    ],
)
def test_an_unreadable_file_is_refused_with_its_line(text, line):
    with pytest.raises(Invalid, match=f"line {line}:"):
        terms(dates=text)


def test_further_dates_an_end_and_a_moved_occurrence():
    text = calendar(
        "UID:a DTSTART;VALUE=DATE:20270201 RRULE:FREQ=MONTHLY;BYDAY=1MO;UNTIL=20270503 "
        "RDATE;VALUE=DATE:20270210 EXDATE;VALUE=DATE:20270301",
        "UID:a RECURRENCE-ID;VALUE=DATE:20270405 DTSTART;VALUE=DATE:20270407 SEQUENCE:2",
        "UID:a RECURRENCE-ID;VALUE=DATE:20270405 DTSTART;VALUE=DATE:20270406 SEQUENCE:1",
    )
    assert lines(text) == ["2027-02-01", "2027-02-10", "2027-04-07", "2027-05-03"]


def test_rules_that_never_match_share_one_budget(monkeypatch):
    never = "DTSTART;VALUE=DATE:20270201 RRULE:FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30"
    assert lines(calendar(never)) == ["2027-02-01"]
    monkeypatch.setattr(recurrences, "BUDGET_SECONDS", 0.05)
    with pytest.raises(Invalid, match="rules that match no date"):
        lines(calendar(*[never] * 200))
