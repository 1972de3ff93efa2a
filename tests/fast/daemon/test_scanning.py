"""Discovery goes a page at a time, and nothing that cannot fire stands in its way."""

from unittest.mock import Mock

import pytest
from support.scheduling import fired, reasons, skipped

from ql3.model import zones
from ql3.model.errors import Invalid, Unavailable
from ql3.model.fields import PAGE
from ql3.model.schedules.kinds import cron as cron_kind
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import HOUR, MINUTE, YEAR
from ql3.operations.health import status
from ql3.operations.tasks import manifests, tasks, triggers
from ql3.store import cursors, definitions


def add_many(world, count, prefix="job", **stated):
    options = TaskOptions(**{"command": "true", "cron": ["* * * * *"], "timezone": "UTC"} | stated)
    declared = {f"{prefix}-{number:04}": options for number in range(count)}
    world.call(manifests.apply, manifest=manifests.Manifest(tasks=declared))


def count_runs(world):
    return world.db.value("SELECT count(*) FROM runs")


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
def test_each_step_commits_one_page_until_nothing_is_due(world):
    add_many(world, 2 * PAGE + 1)
    world.now_ms += MINUTE
    scheduler = world.scheduler()
    steps = [(scheduler.step(), count_runs(world)) for _ in range(4)]
    assert steps == [(True, PAGE), (True, 2 * PAGE), (False, 2 * PAGE + 1), (False, 2 * PAGE + 1)]


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_pages_grow_in_a_burst_until_one_fails(world, monkeypatch):
    monkeypatch.setattr("ql3.daemon.scheduler.PAGE", 2)
    monkeypatch.setattr("ql3.daemon.scheduler._LARGE_PAGE", 5)
    add_many(world, 15)
    world.now_ms += MINUTE
    scheduler = world.scheduler()
    assert [(scheduler.step(), count_runs(world)) for _ in range(2)] == [(True, 2), (True, 7)]
    with pytest.raises(Unavailable):
        scheduler.step(collect=Mock(side_effect=Unavailable("the database stopped answering")))
    steps = [(scheduler.step(), count_runs(world)) for _ in range(3)]
    assert steps == [(True, 9), (True, 14), (False, 15)]


def test_two_schedulers_that_scanned_the_same_page_admit_it_once(world):
    world.add("job", "* * * * *")
    world.now_ms += MINUTE
    first, second = world.scheduler(world.connect()), world.scheduler(world.connect())
    pages = first.scan(), second.scan()
    first.admit(pages[0])
    second.admit(pages[1])
    assert (fired(world), skipped(world)) == ([MINUTE], [])


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_a_page_that_another_writer_holds_is_passed_over_and_admitted_later(world):
    add_many(world, PAGE, "held")
    world.now_ms += MINUTE
    world.add("free", "* * * * * *")
    other = world.connect()
    with other.transaction():
        definitions.lock_tasks(other, [("default", f"held-{number:04}") for number in range(PAGE)])
        world.tick(1000)
        assert [run.task_id for run in world.runs()] == ["free"]
    world.tick()
    assert count_runs(world) == PAGE + 1


def test_idle_triggers_leave_the_due_index(world):
    for task_id in ("stale", "paused", "disabled", "damaged", "removed", "live"):
        world.add(task_id, "* * * * *")
    world.edit("stale", repin=False, command="false")
    world.call(tasks.disable, task_id="paused")
    world.call(triggers.disable, trigger_id="disabled")
    world.call(triggers.remove, trigger_id="removed")
    world.tamper("trigger_revisions", "content = content || ' ' WHERE task_id = 'damaged'")
    world.tick(MINUTE)
    world.now_ms += HOUR

    assert world.db.values("SELECT task_id FROM triggers WHERE state = 'active'") == ["live"]
    assert [each.head.task_id for each in world.scheduler().scan()] == ["live"]


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
def test_the_work_of_a_scan_does_not_grow_with_triggers_that_are_not_due(world):
    def instructions():
        executed = []
        world.db._connection.set_progress_handler(lambda: executed.append(1), 1)
        world.scheduler().step()
        cursors.next_due_ms(world.db)
        world.db._connection.set_progress_handler(None, 1)
        return len(executed)

    world.add("job", "0 0 * * *")
    instructions()  # Prepares the statements.
    alone = instructions()
    add_many(world, 300, "later", cron=["0 1 * * *"])
    add_many(world, 300, "paused", enabled=False)
    world.now_ms += HOUR
    assert instructions() < alone + 50


def test_a_project_archived_after_the_scan_admits_nothing_and_why_says_so(world):
    world.add("job", "* * * * *")
    world.now_ms += MINUTE
    scheduler = world.scheduler()
    page = scheduler.scan()
    world.db.execute("UPDATE projects SET archived = TRUE")
    scheduler.admit(page)

    assert (count_runs(world), scheduler.scan(), cursors.next_due_ms(world.db)) == (0, [], None)
    assert reasons(world, world.now_ms) == ["archived"]


@pytest.fixture
def lose_zone(monkeypatch):
    def lose(lost):
        def rules(name, known=zones.rules):
            if name == lost:
                raise Invalid("the installed tzdata package lacks this time zone")
            return known(name)

        monkeypatch.setattr(zones, "rules", rules)
        cron_kind.calendar.cache_clear()

    return lose


def test_a_zone_that_no_longer_resolves_stops_only_its_own_trigger(world, lose_zone):
    for task_id, zone in (("a", "UTC"), ("job", "Asia/Tokyo"), ("z", "Europe/Paris")):
        world.add(task_id, "* * * * *", timezone=zone)
    lose_zone("Asia/Tokyo")
    world.tick(MINUTE)

    assert sorted(run.task_id for run in world.runs()) == ["a", "z"]
    assert reasons(world) == ["unread", "now_unsupported"]
    assert world.call(status.status).unsupported_triggers == 1


def test_a_zone_that_no_longer_resolves_does_not_stop_a_rewind(world, lose_zone):
    world.now_ms += YEAR
    world.add("job", "* * * * *", timezone="Asia/Tokyo")
    world.add("other", "* * * * *")
    lose_zone("Asia/Tokyo")
    world.now_ms -= YEAR
    assert world.scheduler().rewind() == 1


def test_a_trigger_whose_zone_no_longer_resolves_can_be_disabled_and_rescheduled(world, lose_zone):
    world.add("job", "* * * * *", timezone="Asia/Tokyo")
    lose_zone("Asia/Tokyo")
    world.tick(MINUTE)
    world.call(triggers.disable, trigger_id="job")
    world.edit("job", timezone="UTC")
    world.call(triggers.enable, trigger_id="job")
    world.tick(MINUTE)
    assert (fired(world), skipped(world)) == ([2 * MINUTE], [("unsupported", MINUTE, MINUTE)])
