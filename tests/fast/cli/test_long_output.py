"""Lists and exports are printed piece by piece, and come out as if they were printed whole."""

import json

import pytest
from support.in_process import printed
from support.manifests import exported

from ql3.cli import display, session
from ql3.cli.exports import export
from ql3.cli.task_lists import list_tasks
from ql3.importers import manifest_writing


@pytest.mark.parametrize("count", [0, 1, 3])
def test_pieces_add_up_to_the_whole(world, monkeypatch, count):
    monkeypatch.setattr(session, "PAGE", 2)
    task_ids = [f"job-{number}" for number in range(count)]
    for task_id in task_ids:
        world.add(task_id, "0 3 * * *", command="echo 1\n\necho 龙\n\n")
    listed = json.loads(printed(world, list_tasks, "--json"))
    assert [view["taskId"] for view in listed] == task_ids
    document = exported(world.service)
    assert json.loads(printed(world, export, "--json")) == document
    assert printed(world, export) == manifest_writing.to_yaml(document)


def test_a_long_table_begins_before_its_last_row_is_known_and_only_widens(monkeypatch):
    monkeypatch.setattr(display, "_ROWS_ALIGNED", 1)
    rows = iter([("a", 1), ("long", 2), ("b", 3), ("unread", 4)])
    lines = display.table((), rows)
    assert [next(lines) for _ in range(3)] == ["a  1", "long  2", "b     3"]
    assert list(rows) == [("unread", 4)]
