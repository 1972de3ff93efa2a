"""The reads that only the panel needs."""

from ql3.operations.tasks import lookups, tasks


def test_names_are_the_current_ones_and_unknown_ids_are_left_out(world):
    world.add("plain")
    world.add("legacy-cron:7", name="旧名")
    world.edit("legacy-cron:7", name="签到")
    viewer = world.sign_in("vera", "viewer")
    found = world.call(lookups.names, viewer, task_ids=["plain", "legacy-cron:7", "none"])
    assert found == {"plain": "plain", "legacy-cron:7": "签到"}


def test_the_tasks_of_a_source_come_in_pages_without_the_archived(world):
    for task_id in "abcde":
        world.add(task_id)
    world.db.execute("UPDATE tasks SET source = 'subscription:x' WHERE task_id <> 'e'")
    world.call(tasks.archive, task_id="b")
    first = world.call(lookups.from_source, name="subscription:x", limit=2)
    second = world.call(lookups.from_source, name="subscription:x", limit=2, after=first.next)
    assert [view.task_id for view in first.items] == ["a", "c"]
    assert [view.task_id for view in second.items] == ["d"]
    assert second.next is None
