"""A privileged Task's scripts stay guarded for as long as its job may still load them."""

import pytest

from ql3.model.errors import Conflict, Forbidden
from ql3.model.tasks.options import TaskOptions
from ql3.operations.runs import runs
from ql3.operations.tasks import tasks
from ql3.scripts import files
from ql3.store import attempts


def put_in_sandbox(world, token):
    options = TaskOptions(sandbox=True)
    world.call(tasks.edit, token, task_id="backup", options=options, repin=True)


def archive(world, token):
    world.call(tasks.archive, token, task_id="backup")


@pytest.mark.parametrize("end_guard", [put_in_sandbox, archive])
def test_no_other_role_ends_the_guard_of_a_running_job(world, end_guard):
    world.add("backup", command="task tools/backup.sh", sandbox=False)
    admin = world.sign_in("ada", "admin")
    run = world.call(runs.start, admin, task_id="backup").run
    with world.db.transaction():
        attempts.begin(world.db, world.node.name, [attempts.Claim(run=run)], world.now_ms)

    with pytest.raises(Conflict, match="Run 1 of backup"):
        end_guard(world, admin)
    with pytest.raises(Forbidden, match="only an owner"):
        world.call(files.save, admin, path="tools/helper.sh", content=b"true")
    end_guard(world, None)
