"""A night without a daemon in which the clocks change, as the commands and the panel tell it."""

import shlex
from contextlib import closing
from typing import NamedTuple

import pytest
from support.in_process import Visitor, printed
from support.simulation.host import Host
from support.simulation.runner import JOB_MS
from support.world import at

from ql3.cli.backfills import backfill
from ql3.cli.gaps import list_gaps
from ql3.cli.status import show_status
from ql3.cli.why import why
from ql3.model.units import HOUR, SECOND
from ql3.operations.runs import run_lists

ZONE = "Europe/Berlin"
TASKS = {
    "hourly": {"cron": "0 * * * *"},
    "nightly": {"cron": "30 2 * * *"},
    "caught": {"cron": "30 2 * * *", "catch_up": "1d"},
    "report": {"after": ["nightly"]},
}
JOB_SECONDS = JOB_MS // SECOND + 2


class Night(NamedTuple):
    """The daemon ends just after 22:00, and is back at 08:10."""

    last_run: str
    back: str
    first_missed: str
    hours: list[str]
    """What the clock showed at each full hour from midnight to 04:00."""
    missed: int
    """How many full hours passed without a daemon."""
    nightly: str
    """When a Task for 02:30 was due."""

    @property
    def day(self):
        return self.back[:10]


FORWARD = Night(
    last_run="2027-03-27T22:00:00+01:00",
    back="2027-03-28T08:10:00+02:00",
    first_missed="2027-03-27 23:00:00 CET",
    hours=["00:00 CET", "01:00 CET", "03:00 CEST", "04:00 CEST"],
    missed=9,
    nightly="2027-03-28 03:00:00 CEST",
)
BACK = Night(
    last_run="2027-10-30T22:00:00+02:00",
    back="2027-10-31T08:10:00+01:00",
    first_missed="2027-10-30 23:00:00 CEST",
    hours=["00:00 CEST", "01:00 CEST", "02:00 CEST", "02:00 CET", "03:00 CET", "04:00 CET"],
    missed=11,
    nightly="2027-10-31 02:30:00 CEST",
)


class NoLedger:
    """Takes the place of the simulation's own record, which knows only its own Tasks."""

    tasks = TASKS
    down = True
    stalled = False
    fault = None

    def _ignore(self, *_):
        pass

    note_time = note_turn = note_new_runs = note_start = note_collected = _ignore


class Owner:
    """Someone in the Tasks' zone, with a shell and a browser."""

    def __init__(self, host):
        self._host = host
        self.browser = Visitor(host.world, host.token, ZONE)

    def ql3(self, command, *arguments, code=0):
        host = self._host
        return printed(host.world, command, *arguments, zone=ZONE, token=host.token, code=code)

    def runs(self, task_id):
        return self._host.call(run_lists.list_runs, task_id=task_id).items

    def calendar(self, task_id, day):
        """Return the day's due times, each as its caption and its state."""
        page = self.browser.get("/task/calendar", id=task_id, day=day)
        cells = page.one(id="day").all(of_class="cell")
        return [(cell.one("b").text, cell.one(of_class="counts").text) for cell in cells]

    def lane(self, task_id):
        """Return the states of the Overview's hours, up to the present one."""
        page = self.browser.get("/")
        names = [name.one("a").text for name in page.all(of_class="lane-name")]
        hours = page.all(of_class="lane")[names.index(task_id)].all("i")
        return [hour.attributes["class"].removeprefix("hour ") for hour in hours[:25]]


@pytest.mark.parametrize("night", [FORWARD, BACK], ids=["forward", "back"])
def test_every_view_tells_the_same_of_the_night_and_backfills_repair_it(world, night):
    world.now_ms = at(night.last_run) - 2 * SECOND
    for task_id, options in TASKS.items():
        world.add(task_id, command=["/bin/echo", task_id], timezone=ZONE, **options)
    with closing(Host(world, NoLedger())) as host:
        owner = Owner(host)
        host.start()
        host.live(2 + JOB_SECONDS)
        host.cut_power()
        host.stay_down((at(night.back) - world.now_ms) // SECOND)
        assert "No daemon is running" in owner.ql3(show_status, code=1)
        assert f"{night.missed} due times" in owner.ql3(list_gaps, "hourly")

        host.start()
        host.live(2 * JOB_SECONDS)
        check_commands(owner, night)
        check_panel(owner, night)
        repair(owner, night)
        host.live(3 * JOB_SECONDS)
        check_repaired(owner, night)

        every_hour = range(at(night.last_run), at(night.back), HOUR)
        assert sorted(run.due_at_ms for run in owner.runs("hourly")) == list(every_hour)
        for task_id in ("nightly", "caught", "report"):
            (run,) = owner.runs(task_id)
            assert run.state == "succeeded"
            assert f"Due {night.nightly}: " in owner.ql3(why, task_id)


def check_commands(owner, night):
    last_missed = f"{night.day} 08:00:00 {night.hours[-1].split()[1]}"
    status = owner.ql3(show_status, code=1)
    assert f"hourly missed its due time {last_missed}" in status
    assert f"nightly missed its due time {night.nightly}" in status
    assert "caught" not in status

    gaps = owner.ql3(list_gaps)
    assert f"hourly  {night.first_missed} to {last_missed}, {night.missed} due times\n" in gaps
    assert f"nightly  {night.nightly}\n" in gaps
    assert f"report  {night.nightly}\n  report did not run, because nightly" in gaps
    assert "caught" not in gaps

    reason = "was skipped, because no daemon was working"
    for arguments in ((), ("--at", "02:30"), ("--at", f"{night.day} 02:30")):
        assert f"Due {night.nightly}: nightly {reason}" in owner.ql3(why, "nightly", *arguments)
    assert "report did not run, because nightly did not" in owner.ql3(why, "report")
    # The clock either jumped over 02:45, or showed it twice.
    latest_two = "03:00:00 CEST" if night is FORWARD else "02:00:00 CET"
    answer = owner.ql3(why, "hourly", "--at", "02:45")
    assert f"Due {night.day} {latest_two}: hourly {reason}" in answer


def check_panel(owner, night):
    overview = owner.browser.get("/").one(of_class="trouble").text
    assert f"nightly missed its due time {night.nightly}" in overview
    assert "caught" not in overview
    last_hours = ["quiet", "ran"] + ["skipped"] * night.missed
    assert owner.lane("hourly")[-len(last_hours) :] == last_hours
    assert owner.lane("nightly").count("skipped") == 1
    assert owner.lane("caught").count("repaired") == 1

    hourly = owner.calendar("hourly", night.day)
    assert len(hourly) == (23 if night is FORWARD else 25)
    assert hourly[: len(night.hours)] == [(hour, "Missed") for hour in night.hours]
    assert [state for _, state in hourly].count("Missed") == night.missed - 1
    assert owner.calendar("nightly", night.day) == [(night.nightly[11:16], "Missed")]


def repair(owner, night):
    """Backfill one Task by the command that `gaps` offers, and the other by the panel's link."""
    _, _, offered = owner.ql3(list_gaps, "report").partition("→ ql3 backfill ")
    assert "To run: 1." in owner.ql3(backfill, *shlex.split(offered))

    links = [each.attributes["href"] for each in owner.browser.get("/gaps", id="hourly").all("a")]
    (link,) = [href for href in links if f"from={night.first_missed[:10]}" in href]
    form = owner.browser.get(link).one("form", id="backfill")
    owner.browser.send(form, step="start", parallel="16")


def check_repaired(owner, night):
    assert "Nothing needs attention." in owner.ql3(show_status)
    assert "Nothing needs attention." in owner.browser.get("/").text
    assert "Without a success" not in owner.ql3(list_gaps)
    assert "made up for that time" in owner.ql3(why, "nightly", "--at", "02:30")
    assert owner.lane("hourly")[-night.missed - 1 :] == ["ran"] + ["repaired"] * night.missed
    hourly = owner.calendar("hourly", night.day)
    assert hourly[: len(night.hours)] == [(hour, "Repaired") for hour in night.hours]
