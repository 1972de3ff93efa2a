"""Files that change do not fail a backup, and nothing that does fail one leaves a copy behind."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.world import World

from ql3.deployment import scratch
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.errors import Unavailable
from ql3.operations.deployment import backups, encrypted_files, restores

PASSPHRASE = "correct horse"
SIGNALLED_COMMAND = """
import os, signal, sys
from ql3.cli.main import main
from ql3.store.dialects.sqlite import Sqlite

number = int(sys.argv.pop())
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
snapshot = Sqlite.nameless_snapshot
Sqlite.nameless_snapshot = lambda db, folder: (snapshot(db, folder), os.kill(os.getpid(), number))
main()
"""
"""Runs a command that gets a signal as soon as it has copied the database."""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "out").mkdir()
    with closing(World(tmp_path / "source")) as world:
        yield world


def back_up(world, path):
    return world.call(backups.backup, path=str(path), passphrase=PASSPHRASE)


def restore(archive, root):
    deployment = Deployment(Settings(root=str(root)))
    return restores.restore(deployment, str(archive), PASSPHRASE).backup_warnings


def leftovers(folder):
    return list(folder.rglob(f"{scratch.PREFIX}*"))


def fail_for_lack_of_room(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_what_a_backup_lacks_is_named_then_and_at_the_restore(source, tmp_path, monkeypatch):
    scripts = Path(source.deployment.scripts)
    for name in ("denied", "good", "shrinks", "vanishes"):
        (scripts / name).write_text("content")
    os.link(scripts / "denied", scripts / "twin")
    os.mkfifo(scripts / "pipe")
    real_open = os.open
    real_fstat = os.fstat

    def open_unless_denied(path, *arguments, **options):
        if path == "denied":
            (scripts / "vanishes").unlink()
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *arguments, **options)

    def fstat_and_shrink(descriptor):
        status = real_fstat(descriptor)
        if os.path.samestat(status, (scripts / "shrinks").stat()):
            os.truncate(scripts / "shrinks", 3)
        return status

    with monkeypatch.context() as patches:
        patches.setattr(os, "open", open_unless_denied)
        patches.setattr(os, "fstat", fstat_and_shrink)
        written = back_up(source, tmp_path / "saved")
    assert written.warnings == [
        "scripts/denied was left out: Permission denied.",
        "scripts/pipe was left out: it is a socket, a pipe or a device.",
        "scripts/shrinks changed while it was being read, so its copy may be incomplete.",
        "scripts/vanishes was left out: it vanished during the backup.",
    ]
    assert restore(tmp_path / "saved", tmp_path / "new") == written.warnings
    restored = {path.name: path.read_text() for path in (tmp_path / "new/scripts").iterdir()}
    assert restored == {"good": "content", "shrinks": "con", "twin": "content"}


def test_a_backup_names_a_missing_key(source, tmp_path):
    (key,) = Path(source.deployment.keyrings["data"]).iterdir()
    key.unlink()
    (warning,) = back_up(source, tmp_path / "saved").warnings
    assert key.name in warning


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_no_copy_outlives_a_signal_or_after_a_kill_the_next_backup(source, tmp_path, number):
    arguments = ["--root", source.deployment.root, "backup", tmp_path / "out/saved", str(+number)]
    process = subprocess.run(
        [sys.executable, "-c", SIGNALLED_COMMAND, *arguments],
        input=PASSPHRASE.encode(),
        capture_output=True,
        check=False,
    )
    assert process.returncode == (1 if number == signal.SIGINT else -number)
    assert b"Traceback" not in process.stderr
    if number == signal.SIGKILL:
        assert leftovers(tmp_path / "out")
        assert [name for folder in leftovers(tmp_path) for name in os.listdir(folder)] == []
        back_up(source, tmp_path / "elsewhere")
    assert leftovers(tmp_path) == []
    assert os.listdir(tmp_path / "out") == []


def test_a_backup_spares_the_folder_of_one_that_is_under_way(source, tmp_path):
    with scratch.folder(str(tmp_path / "out"), noted_in=source.deployment.root) as in_use:
        back_up(source, tmp_path / "out/saved")
        assert os.path.isdir(in_use)


def test_a_full_disk_leaves_no_part_of_a_backup(source, tmp_path, monkeypatch):
    monkeypatch.setattr(encrypted_files.Writer, "finish", fail_for_lack_of_room)
    with pytest.raises(Unavailable, match=r"no backup was written in .*out: No space"):
        back_up(source, tmp_path / "out/saved")
    assert os.listdir(tmp_path / "out") == []
    assert leftovers(tmp_path) == []


def test_a_restore_that_was_killed_or_failed_can_be_repeated(source, tmp_path, monkeypatch):
    back_up(source, tmp_path / "saved")
    root = tmp_path / "new"
    (root / f"{scratch.PREFIX}killed").mkdir(parents=True)
    real_rename = os.rename

    def rename_all_but_the_database(old, new):
        if new == f"{root}/ql3.sqlite":
            fail_for_lack_of_room()
        real_rename(old, new)

    with monkeypatch.context() as patches:
        patches.setattr(os, "rename", rename_all_but_the_database)
        with pytest.raises(OSError, match="No space"):
            restore(tmp_path / "saved", root)
    assert os.listdir(root) == []
    assert restore(tmp_path / "saved", root) == []
