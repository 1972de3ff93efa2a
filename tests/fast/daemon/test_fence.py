"""Once a Task change has committed, no Run is created from the old revision."""

import pytest

from ql3.model.errors import RepinUndecided
from ql3.model.units import MINUTE
from ql3.operations.tasks import catalog, tasks, triggers


@pytest.mark.parametrize("change", ["edit", "edit and repin", "disable", "archive"])
def test_the_task_changes_after_the_scan_and_the_commit_fails_closed(world, change):
    world.add("job", "* * * * *")
    world.now_ms += MINUTE
    scheduler = world.scheduler(world.connect())
    (candidate,) = scheduler.scan()

    if change.startswith("edit"):
        world.edit("job", repin=change != "edit", command="false")
    else:
        world.call(getattr(tasks, change), task_id="job")
    scheduler.admit([candidate])

    assert world.runs() == []
    world.tick()
    expected = [2] if change == "edit and repin" else []
    assert [run.task_revision for run in world.runs()] == expected


def test_firing_resumes_only_after_an_explicit_repin(world):
    world.add("job", "* * * * *")
    with pytest.raises(RepinUndecided, match="--repin"):
        world.edit("job", command="false")
    assert world.edit("job", repin=False, command="false").stale == ["job:1"]

    world.tick(10 * MINUTE)
    assert world.runs() == []
    assert world.call(catalog.show_task, task_id="job").state == "stale"

    world.call(triggers.repin, trigger_id="job")
    world.tick(MINUTE)
    (run,) = world.runs()
    assert run.task_revision == 2
    assert run.scheduled_for_ms == world.now_ms
    assert world.skips() == []
