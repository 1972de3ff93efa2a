"""Finding Tasks by state, text and label, sorting them, and what a list says of their Runs."""

import pytest
from support.scheduling import start_runs

from ql3.model.errors import Forbidden, Invalid, NotFound
from ql3.operations.health import status
from ql3.operations.runs import runs, stops
from ql3.operations.tasks import catalog, favorites, tasks
from ql3.store import search_texts, task_search
from ql3.store.runs import Activity


@pytest.fixture
def mixed(world):
    for task_id in ("active", "stale-1", "stale-2", "off", "gone"):
        world.add(task_id, "0 0 * * *")
    world.add("100%_done", name="Nightly 备份", labels={"team": "ops"})
    for task_id in ("stale-1", "stale-2"):
        world.edit(task_id, repin=False, command="false")
    world.call(tasks.disable, task_id="off")
    world.call(tasks.archive, task_id="gone")
    return world


def found(world, *token, **filters):
    return [view.task_id for view in world.call(catalog.search_tasks, *token, **filters).items]


def test_each_state_filter_finds_its_tasks_from_any_cursor(mixed):
    assert found(mixed, only="enabled") == ["100%_done", "active", "stale-1", "stale-2"]
    assert found(mixed, only="disabled") == ["off"]
    assert found(mixed, only="archived") == ["gone"]
    assert found(mixed, only="stopped") == ["stale-1", "stale-2"]
    assert found(mixed, only="stopped", after="stale-1") == ["stale-2"]
    assert found(mixed, only="disabled", after="off") == []
    counted = mixed.call(status.status)
    assert counted.tasks == 5
    assert counted.enabled_tasks == 4


def test_text_is_matched_literally_in_id_or_name_and_labels_exactly(mixed):
    for filters in (
        {"text": "%"},
        {"text": "_"},
        {"text": "NIGHTLY 备"},
        {"label": "team"},
        {"label": "team=ops"},
    ):
        assert found(mixed, **filters) == ["100%_done"]
    for filters in ({"text": "\\"}, {"label": "tea"}, {"label": "team=op"}, {"label": "team=OPS"}):
        assert found(mixed, **filters) == []


def test_a_listed_task_shows_its_ten_newest_runs_newest_first(mixed):
    started = [mixed.call(runs.start, task_id="active").run.run_id for _ in range(12)]
    marks = {view.task_id: view.recent_runs for view in mixed.call(catalog.search_tasks).items}
    newest_first = sorted(started, reverse=True)
    assert [mark.run_id for mark in marks["active"]] == newest_first[:10]
    assert {mark.state for mark in marks["active"]} == {"queued"}
    assert marks["off"] == []


def test_case_and_width_are_ignored_in_every_alphabet(world):
    world.add("a", name="Ёлка STRAẞE Ｑｌ", labels={"team": "ÉQUIPE"}, command="echo ΣΟΦΊΑΣ")
    world.add("b", command=["/bin/echo", "Über", "alles"])
    for text in ("ёЛКА", "strasse", "ql", "équipe", "TEAM=é", "σοφίας"):
        assert found(world, text=text, everywhere=True) == ["a"], text
    assert found(world, text="üBER' ALLES", everywhere=True) == ["b"]
    assert found(world, text="équipe") == found(world, text="σοφίας") == []


def test_only_the_current_command_is_searched_and_only_for_those_who_see_it(world):
    world.add("job", command="curl -u me:first", env={"KEY": "hidden"}, labels={"tag-1": "daily"})
    world.edit("job", repin=True, command="curl -u me:second")
    viewer = world.sign_in("reader", "viewer")
    assert found(world, text="me:second", everywhere=True) == ["job"]
    assert found(world, viewer, text="me:second", everywhere=True) == []
    assert found(world, viewer, text="DAILY", everywhere=True) == ["job"]
    for text in ("me:first", "hidden", "tag-"):
        assert found(world, text=text, everywhere=True) == []


def test_a_rebuild_gives_the_texts_that_writing_gave(mixed):
    select = "SELECT * FROM tasks ORDER BY task_id"
    written = mixed.db.rows(select)
    with mixed.db.transaction():
        mixed.db.execute("UPDATE tasks SET folded_name = '', folded_schedules = ''")
        search_texts.rebuild(mixed.db)
    assert mixed.db.rows(select) == written


def paged(world, **filters):
    task_ids, after = [], ""
    while after is not None:
        page = world.call(catalog.search_tasks, after=after, limit=1, **filters)
        task_ids += [view.task_id for view in page.items]
        after = page.next
    return "".join(task_ids)


@pytest.mark.parametrize("pages", [1, 4])
def test_each_order_pages_both_ways_with_the_pinned_tasks_first(world, monkeypatch, pages):
    monkeypatch.setattr(task_search, "_SHORTLIST_PAGES", pages)
    world.add("a", "0 0 1 3 *", name="zebra")
    world.add("b", name="Äpfel")
    world.add("c", name="Yak")
    world.edit("c", cron=["* * * * *", "0 0 1 2 *", "0 0 1 4 *"], timezone="UTC")
    world.add("d", "0 0 1 3 *", name="yak")
    for task_id in "dcadd":
        world.call(runs.start, task_id=task_id)
    orders = {"id": "abcd", "name": "cdab", "next_due": "cadb", "last_run": "dacb"}
    for order, expected in orders.items():
        assert paged(world, order=order) == expected
    reversed_orders = {"id": "dcba", "name": "badc", "next_due": "dacb", "last_run": "bcad"}
    for order, expected in reversed_orders.items():
        assert paged(world, order=order, reverse=True, only="enabled") == expected

    for task_id in "bd":
        world.call(favorites.favorite, task_id=task_id)
    orders = {"id": "bdac", "name": "dbca", "next_due": "dbca", "last_run": "dbac"}
    for order, expected in orders.items():
        assert paged(world, order=order, pinned_first=True) == expected
    assert paged(world, order="name", pinned_first=True, reverse=True) == "bdac"
    assert paged(world, order="name", pinned_first=True, only="favorite") == "db"


def test_a_filter_that_reads_other_tables_is_sorted_too(mixed):
    mixed.call(favorites.favorite, task_id="stale-2")
    for order in ("id", "name", "next_due", "last_run"):
        assert paged(mixed, only="stopped", order=order, pinned_first=True) == "stale-2stale-1"
        assert paged(mixed, only="failing_or_missed", order=order, pinned_first=True) == ""


def test_the_cursor_of_another_order_is_refused(world):
    for after in ("job", '[false,"job","job"]', f'[false,{2**63},"job"]'):
        with pytest.raises(Invalid, match="start again from the first page"):
            found(world, order="last_run", after=after)


def test_a_list_tells_running_from_stopping_and_a_stop_reaches_every_run(world):
    def listed():
        (view,) = world.call(catalog.search_tasks).items
        return view.activity, view.logged_run_id

    world.add("job")
    assert listed() == (None, None)
    assert world.call(stops.stop, task_id="job").status == "unchanged"
    running = world.call(runs.start, task_id="job").run.run_id
    start_runs(world)
    waiting = [world.call(runs.start, task_id="job").run.run_id for _ in range(11)]
    assert listed() == (Activity(running=1, waiting=11, running_run_id=running), running)

    with pytest.raises(Forbidden):
        world.call(stops.stop, world.sign_in("reader", "viewer"), task_id="job")
    with pytest.raises(NotFound):
        world.call(stops.stop, task_id="other")
    result = world.call(stops.stop, task_id="job")
    assert (result.stopping_run_ids, result.cancelled_run_ids) == ([running], waiting)
    assert listed() == (Activity(stopping=1, running_run_id=running), running)
