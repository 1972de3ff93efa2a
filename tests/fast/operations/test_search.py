"""Finding Tasks by state, text and label."""

import pytest

from ql3.operations.health import status
from ql3.operations.runs import runs
from ql3.operations.tasks import catalog, tasks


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


def found(world, **filters):
    return [view.task_id for view in world.call(catalog.search_tasks, **filters).items]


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
