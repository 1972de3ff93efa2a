"""The copies from which loose scripts run."""

import os
import shutil

import pytest

from ql3.deployment import script_files
from ql3.runner.local import working_copies


class Top:
    """A scripts folder, and one working copy of it."""

    def __init__(self, folder):
        self.folder = folder
        self.copy = folder / "ql-work" / "top"
        folder.mkdir(exist_ok=True)

    def save(self, name, text):
        script_files.write(str(self.folder), name, text.encode())

    def refresh(self, folders=()):
        files = [path.name for path in self.folder.iterdir() if path.is_file()]
        working_copies.refresh(
            str(self.folder), "top", files=files, folders=folders, owner=script_files.UNCHANGED
        )


@pytest.fixture
def top(tmp_path):
    top = Top(tmp_path / "scripts")
    top.save("sign.py", "first")
    top.save("token.json", "adopted")
    top.refresh()
    return top


def test_a_jobs_changes_to_data_stay_until_the_original_changes(top):
    (top.copy / "token.json").write_text("renewed")
    (top.copy / "new.txt").write_text("state")
    top.refresh()
    assert (top.copy / "token.json").read_text() == "renewed"

    top.save("token.json", "typed")
    top.refresh()
    assert (top.copy / "token.json").read_text() == "typed"
    assert (top.copy / "new.txt").read_text() == "state"


def test_a_copy_of_the_whole_folder_keeps_the_state(top, tmp_path):
    (top.copy / "token.json").write_text("renewed")
    shutil.copytree(top.folder, tmp_path / "restored", symlinks=True)
    restored = Top(tmp_path / "restored")
    restored.refresh()
    assert (restored.copy / "token.json").read_text() == "renewed"


def test_a_script_is_always_the_original(top):
    top.save("sign.py", "second")
    top.refresh()
    assert (top.copy / "sign.py").read_text() == "second"

    (top.copy / "sign.py").unlink()
    (top.copy / "sign.py").mkdir()
    top.refresh()
    assert (top.copy / "sign.py").read_text() == "second"

    (top.folder / "sign.py").unlink()
    top.refresh()
    assert not (top.copy / "sign.py").exists()


def test_a_link_that_a_job_planted_is_replaced_and_not_followed(top, tmp_path):
    decoy = tmp_path / "decoy"
    decoy.write_text("untouched")
    for name in ("sign.py", "token.json"):
        (top.copy / name).unlink()
        (top.copy / name).symlink_to(decoy)
    top.save("token.json", "typed")
    top.refresh()

    assert decoy.read_text() == "untouched"
    assert (top.copy / "sign.py").read_text() == "first"
    assert (top.copy / "token.json").read_text() == "typed"


def test_folders_and_very_large_files_are_linked(top):
    top.save("tools/helper.py", "helper")
    (top.folder / "large.bin").touch()
    os.truncate(top.folder / "large.bin", script_files.MAX_SIZE + 1)

    top.refresh(folders=["tools"])
    assert (top.copy / "tools/helper.py").read_text() == "helper"
    assert (top.copy / "large.bin").is_symlink()


def test_a_file_that_becomes_a_folder_is_linked(top):
    (top.folder / "token.json").unlink()
    top.save("token.json/a", "inner")
    top.refresh(folders=["token.json"])
    assert (top.copy / "token.json/a").read_text() == "inner"


def test_nothing_is_written_while_nothing_changes(top):
    watched = [top.copy, top.copy / "sign.py", top.folder / ".ql3-copies/top"]
    before = [path.stat().st_ctime_ns for path in watched]
    top.refresh()
    assert [path.stat().st_ctime_ns for path in watched] == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_a_copy_gives_the_jobs_account_nothing_that_it_could_not_read(top):
    (top.folder / "token.json").chmod(0o600)
    nobody = script_files.owner_for("nobody")
    files = ["sign.py", "token.json"]
    working_copies.refresh(str(top.folder), "other", files=files, folders=[], owner=nobody)
    copy = top.folder / "ql-work/other"
    assert not (copy / "sign.py").is_symlink()
    assert (copy / "token.json").is_symlink()
