"""The scripts folder, and that no path leads out of it."""

import errno
import os
import stat
from pathlib import Path

import pytest

from ql3.deployment.script_files import MAX_SIZE
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from ql3.operations.access import people
from ql3.operations.tasks import tasks
from ql3.scripts import files, interpreters, trials, uploads, uses


@pytest.fixture
def folder(world):
    world.call(files.save, path="own.sh", content=b"true")
    return Path(world.deployment.scripts)


@pytest.fixture
def outside(tmp_path):
    """Yield a folder beside the deployment, and check afterwards that nothing changed it."""
    (tmp_path / "secret").write_text("kept")
    yield tmp_path
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"secret": "kept"}


def names(world, **fields):
    return [item.name for item in world.call(files.list_scripts, **fields).items]


def assert_unreachable(world, path, **scope):
    """Assert that every operation refuses a path."""
    for operation, fields in (
        (files.read, {"path": path}),
        (files.list_scripts, {"path": path.rpartition("/")[0]}),
        (files.save, {"path": f"{path}.new", "content": b""}),
        (files.rename, {"path": path, "new_path": "taken"}),
        (files.rename, {"path": "own.sh", "new_path": f"{path}.new"}),
        (files.delete, {"path": path}),
        (files.delete, {"path": path, "recursive": True}),
        (uses.show, {"path": path}),
    ):
        with pytest.raises((Invalid, Conflict)):
            world.call(operation, **fields, **scope)


def test_a_script_is_saved_read_moved_and_deleted(world):
    world.call(files.save, path="jobs/签到 1.py", content=b"print(1)\r\n\xff")
    script = world.call(files.read, path="/jobs//签到 1.py")
    assert (script.content, script.command) == (b"print(1)\r\n\xff", "task 'jobs/签到 1.py'")
    world.call(files.rename, path=script.path, new_path="old/a.py")
    world.call(files.delete, path="jobs")
    assert names(world) == ["old"]
    assert names(world, path="old") == ["a.py"]
    with pytest.raises(Conflict, match="not empty"):
        world.call(files.delete, path="old")


def test_nothing_is_overwritten_unseen_and_a_replaced_script_keeps_its_mode(world, folder):
    (folder / "own.sh").chmod(0o640)
    digest = world.call(files.read, path="own.sh").digest
    world.call(files.save, path="own.sh", content=b"first", expected_digest=digest)
    for stale in (digest, None):
        with pytest.raises(Conflict):
            world.call(files.save, path="own.sh", content=b"second", expected_digest=stale)
    world.call(files.save, path="other.sh", content=b"")
    with pytest.raises(Conflict, match="exists"):
        world.call(files.rename, path="other.sh", new_path="own.sh")
    assert (folder / "own.sh").read_text() == "first"
    assert stat.S_IMODE((folder / "own.sh").stat().st_mode) == 0o640


def test_a_folder_cannot_move_into_itself(world):
    world.call(files.save, path="a/x", content=b"")
    with pytest.raises(Invalid, match="into itself"):
        world.call(files.rename, path="a", new_path="a/b/c")
    assert names(world, path="a") == ["x"]


def test_neither_dots_nor_links_nor_absolute_paths_lead_out(world, folder, outside):
    (folder / "door").symlink_to(outside)
    (folder / "alias").symlink_to(outside / "secret")
    for path in (os.path.relpath(outside / "secret", folder), "door/secret", "x\0/y"):
        assert_unreachable(world, path)
    with pytest.raises(NotFound):
        world.call(files.read, path=str(outside / "secret"))
    with pytest.raises(Conflict, match="links are not followed"):
        world.call(files.read, path="alias")
    with pytest.raises(Conflict, match="links are not followed"):
        world.call(files.save, path="alias", content=b"")
    world.call(files.delete, path="alias")
    assert names(world) == ["door", "own.sh"]


def test_another_project_has_a_folder_of_its_own(world, folder):
    world.call(people.add_project, name="side")
    world.call(files.save, project_id="side", path="theirs.sh", content=b"")
    world.call(files.rename, project_id="side", path="theirs.sh", new_path="own.sh")
    assert world.call(files.read, project_id="side", path="own.sh").content == b""
    assert_unreachable(world, "../../own.sh", project_id="side")


@pytest.mark.parametrize("path", [".ql3-homes/task-backup/.netrc", "projects/side/config.sh"])
def test_only_an_owner_reads_a_jobs_home_or_another_projects_files(world, folder, path):
    (folder / path).parent.mkdir(parents=True)
    (folder / path).write_text("decoy")
    operator = world.sign_in("olga", "operator")
    with pytest.raises(Forbidden, match="only an owner"):
        world.call(files.read, operator, path=path)
    with pytest.raises(Forbidden, match="only an owner"):
        world.call(files.list_scripts, operator, path=os.path.dirname(path))
    assert world.call(files.read, path=path).content == b"decoy"


def test_a_link_moved_into_the_place_of_a_projects_folder_leads_nowhere(world, folder, outside):
    world.call(people.add_project, name="side")
    (folder / "door").symlink_to(outside)
    for old, new in (("door", "projects"), ("projects", "door"), ("door", "projects/side")):
        with pytest.raises(Invalid, match="other Projects"):
            world.call(files.rename, path=old, new_path=new)
        (folder / new).parent.mkdir(exist_ok=True)
        (folder / old).rename(folder / new)  # A job outside the sandbox still can.
        if new != "door":
            assert_unreachable(world, "/secret", project_id="side")


def test_pipes_and_oversized_files_are_refused_without_waiting(world, folder):
    os.mkfifo(folder / "pipe")
    with pytest.raises(Invalid, match="not a file"):
        world.call(files.read, path="pipe")
    with pytest.raises(TooLarge):
        world.call(files.save, path="large", content=bytes(MAX_SIZE + 1))
    assert names(world) == ["own.sh", "pipe"]


def test_viewers_read_no_script_and_weak_sign_ins_change_none(world, folder):
    weak = world.sign_in("bob", "owner", Assurance.WEAK)
    assert world.call(files.read, weak, path="own.sh").content == b"true"
    with pytest.raises(Forbidden):
        world.call(files.delete, weak, path="own.sh")
    with pytest.raises(Forbidden):
        world.call(files.read, world.sign_in("cy", "viewer"), path="own.sh")


def test_a_slash_at_the_end_means_a_folder(world, folder):
    world.call(files.save, path="jd/", content=b"")
    assert (folder / "jd").is_dir()
    with pytest.raises(Invalid, match="names a folder"):
        world.call(files.save, path="new/", content=b"code")
    with pytest.raises(Conflict, match=r"own\.sh exists already"):
        world.call(files.save, path="own.sh/", content=b"")
    for path, new_path, reached in (
        ("own.sh", "jd/", "jd/own.sh"),
        ("jd/own.sh", "jd/", "jd/own.sh"),
        ("jd/own.sh", "new/", "new/own.sh"),
        ("new", "newer/", "newer"),
        ("newer/", "jd/", "jd/newer"),
        ("jd/newer/own.sh", "/", "own.sh"),
    ):
        assert world.call(files.rename, path=path, new_path=new_path).path == reached
        assert (folder / reached).exists()
    assert names(world) == ["jd", "own.sh"]


def test_a_full_folder_is_counted_and_deleted_without_following_its_links(world, folder, outside):
    for path in ("jd/a.js", "jd/.env", "jd/lib/b.js"):
        world.call(files.save, path=path, content=b"")
    (folder / "jd/door").symlink_to(outside)
    assert world.call(uses.show, path="jd").files == 3
    world.call(files.delete, path="jd", recursive=True)
    assert names(world) == ["own.sh"]
    with pytest.raises(NotFound):
        world.call(files.delete, path="jd", recursive=True)
    with pytest.raises(Invalid):
        world.call(files.delete, path="/", recursive=True)


def upload(world, *file_names, content=b"new", **fields):
    chosen = [uploads.File(name=name, content=content) for name in file_names]
    return world.call(uploads.upload, files=[uploads.File("first", b""), *chosen], **fields)


def test_an_upload_stores_all_of_its_files_or_none(world, folder):
    (folder / "jd").mkdir()
    for file_names, fields, cause in (
        (["own.sh", "last"], {}, "these exist already: own.sh"),
        (["jd"], {"replace": True}, "jd is a folder"),
        (["large"], {"content": bytes(MAX_SIZE + 1)}, "large is over"),
        (["a", "a"], {}, "two files are called a"),
        (["a/b"], {}, "cannot be a file's name"),
        ([".ql3"], {}, "ql3's own files"),
    ):
        with pytest.raises((Invalid, Conflict), match=cause):
            upload(world, *file_names, **fields)
        assert names(world) == ["jd", "own.sh"]
    assert upload(world, "own.sh", replace=True).paths == ["first", "own.sh"]
    assert (folder / "own.sh").read_bytes() == b"new"
    assert upload(world, folder="jd/lib/").paths == ["jd/lib/first"]


def test_nothing_gets_a_name_that_the_listing_would_hide(world, folder):
    hidden = "签到\u3000a"
    for make in (
        lambda: world.call(files.save, path=hidden, content=b""),
        lambda: world.call(files.save, path=f"{hidden}/", content=b""),
        lambda: world.call(files.rename, path="own.sh", new_path=f"{hidden}/"),
        lambda: upload(world, hidden),
        lambda: upload(world, folder=hidden),
    ):
        with pytest.raises(Invalid, match=r"invisible character U\+3000"):
            make()
    assert not (folder / hidden).exists()
    (folder / hidden).touch()
    assert world.call(files.rename, path=hidden, new_path="签到 a").path == "签到 a"


def test_an_upload_that_fills_the_disk_names_what_it_stored(world, folder, monkeypatch):
    def sync(descriptor):
        if os.fstat(descriptor).st_size:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(Conflict, match=r"second: No space .* only these were stored: first$"):
        upload(world, "second")
    assert names(world) == ["first", "own.sh"]


def test_the_tasks_that_use_a_path_are_found_however_they_name_it(world, folder):
    for path in ("jd/签到 1.py", "jd/a.js", "jd2/a.js", "a.js"):
        world.call(files.save, path=path, content=b"")
    world.add("quoted", command="task 'jd/签到 1.py' now")
    world.add("relative", command="node a.js", cwd="scripts:/jd")
    world.add("full", command=["node", f"{folder}/jd/a.js"])
    world.add("hook", command="task a.js", env={"task_before": "node /ql/data/scripts/jd/a.js"})
    world.add("alike", command="task jd2/a.js")
    world.add("elsewhere", command="node jd/a.js", cwd="/srv")
    world.add("archived", command="task jd/a.js")
    world.call(tasks.archive, task_id="archived")
    world.call(trials.start, path="jd/a.js", command="task jd/a.js")
    for path, task_ids in {
        "jd/签到 1.py": ["quoted"],
        "jd/a.js": ["full", "hook", "relative"],
        "jd/": ["full", "hook", "quoted", "relative"],
        "a.js": ["hook"],
        "own.sh": [],
    }.items():
        assert world.call(uses.show, path=path).task_ids == task_ids


@pytest.mark.parametrize(
    ("path", "content", "command"),
    [
        ("jd/a.sh", b"", "task jd/a.sh"),
        ("jd/a.sh", b"#!/bin/sh\r\n", "task jd/a.sh"),
        ("jd/a.sh", b"#!/usr/bin/env bash\n", "task jd/a.sh"),
        ("jd/a.sh", b"#!/bin/bash -e\n", "/bin/bash -e ./a.sh"),
        ("jd/A.SH", b"", "bash ./A.SH"),
        ("jd/a.py", b"#!/opt/venv/bin/python\n", "/opt/venv/bin/python ./a.py"),
        ("jd/tool", b"", "./tool"),
    ],
)
def test_a_script_runs_under_task_unless_it_asks_for_something_else(path, content, command):
    assert interpreters.command_for(path, content) == command


def test_a_trials_variables_are_remembered_for_its_script(world):
    assert world.call(trials.last_variables, path="a.sh") == []
    world.call(trials.start, path="a.sh", command="true", variables=["JD_*"])
    assert world.call(trials.last_variables, path="a.sh") == ["JD_*"]
    assert world.call(trials.last_variables, path="b.sh") == []
