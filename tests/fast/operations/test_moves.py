"""Tasks follow the scripts folder when a deployment moves, and only those that were in it."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
from support.world import World

from ql3.daemon.job_specs import JobSpecs
from ql3.deployment import pip_programs
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid, Ql3Error
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.options import TaskOptions
from ql3.operations.deployment import leftovers, moves
from ql3.operations.runs import runs
from ql3.operations.tasks import catalog, tasks
from ql3.runner.local import launches
from ql3.scripts import files
from ql3.store import definitions, deployment_paths, schema


@pytest.fixture
def lone(tmp_path):
    with closing(World(tmp_path / "new")) as world:
        world.call(files.save, path="sub/x.sh", content=b"true")
        yield world


def upgrade(world):
    """Treat the stored Tasks as those of release 0.1.0."""
    with world.db.transaction():
        schema.set_fact(world.db, "scripts_paths_pending", 1)
    moves.settle(world.deployment)


def options(world, task_id):
    return world.call(catalog.show_task, task_id=task_id).options


def test_the_runner_resolves_a_folder_among_the_scripts(world, tmp_path):
    world.add("a", cwd="scripts:/sub/")
    assert options(world, "a").cwd == "scripts:/sub"
    run = world.call(runs.start, task_id="a").run
    command = Schemas().commands.read(definitions.task(world.db, "default", "a").stored.read().spec)
    spec, _ = JobSpecs(world.db, world.deployment).build(run, command)
    moved = Deployment(Settings(root=str(tmp_path / "moved")))
    assert launches.prepare(moved, spec, None).folder == f"{moved.scripts}/sub"
    with pytest.raises(Invalid, match="leads out"):
        world.add("b", cwd="scripts:/../keys")


def test_a_supplement_changes_no_digest_and_leaves_revisions_immutable(world):
    world.add("a", "0 3 * * *", cwd="/old/scripts")
    digest = definitions.task(world.db, "default", "a").stored.digest
    with world.db.migration_transaction():
        (old,) = deployment_paths.old_revisions(world.db)
        keys = {"workingDirectory": None, "scriptsFolder": "."}
        deployment_paths.supplement(world.db, [(old, keys)])
    assert options(world, "a").cwd == "scripts:/"
    assert definitions.task(world.db, "default", "a").stored.digest == digest
    with pytest.raises(Ql3Error), world.db.transaction():
        world.db.execute("UPDATE task_revisions SET supplement = NULL")


def test_a_copy_of_the_deployment_proves_the_old_path(lone, tmp_path):
    old = tmp_path / "old"
    shutil.copytree(Path(lone.deployment.root) / "keys", old / "keys")
    lone.add("a", "0 3 * * *", command=[f"{old}/scripts/sub/x.sh"], cwd=f"{old}/scripts/sub")
    lone.add("alike", cwd=f"{old}/scripts-2")
    lone.add("text", command=f"sh {old}/scripts/sub/x.sh")
    upgrade(lone)
    assert options(lone, "a") == TaskOptions(command=["./x.sh"], cwd="scripts:/sub", sandbox=False)
    assert definitions.triggers_of_task(lone.db, ("default", "a"))[0].head.state == "active"
    alike, text = leftovers.find(lone.deployment)
    assert f"starts in {old}/scripts-2" in alike
    assert f"text of Project default still names {old}/scripts;" in text


@pytest.mark.parametrize(
    ("command", "follows"), [("sh ./x.sh", True), ("task sub/x.sh", True), ("sh ./y.sh", False)]
)
def test_a_path_that_is_gone_needs_a_panel_task_that_ran_a_script(lone, command, follows):
    token = lone.sign_in("ann", "owner", Assurance.STRONG)
    made = TaskOptions(command=command, cwd="/gone/scripts/sub")
    lone.call(tasks.add, token, task_id="a", options=made)
    lone.add("alike", command="sh ./x.sh", cwd="/other/scripts/sub")
    upgrade(lone)
    assert options(lone, "a").cwd == ("scripts:/sub" if follows else made.cwd)
    assert options(lone, "alike").cwd == "/other/scripts/sub"


@pytest.mark.parametrize(
    "header",
    [
        "#!/a/.ql3-packages/pip/bin/python3",
        "#!/bin/sh\n'''exec' \"/a b/.ql3-packages/pip/bin/python3\" \"$0\" \"$@\"\n' '''",
    ],
)
def test_the_programs_of_pip_hold_no_path(tmp_path, header):
    program = tmp_path / ".ql3-packages/pip/bin/tool"
    program.parent.mkdir(parents=True)
    program.write_text(f"{header}\nimport tool\n")
    pip_programs.make_movable(str(tmp_path))
    assert program.read_text() == "#!/usr/bin/env python3\nimport tool\n"


def test_a_full_path_among_the_scripts_is_stored_by_name(world):
    scripts = world.deployment.scripts
    world.add("a", cwd=scripts)
    assert options(world, "a").cwd == "scripts:/"
    world.edit("a", cwd=f"{scripts}/sub")
    assert options(world, "a").cwd == "scripts:/sub"
    world.edit("a", cwd=f"{scripts}-2")
    assert options(world, "a").cwd == f"{scripts}-2"
