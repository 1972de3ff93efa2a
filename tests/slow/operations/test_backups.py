"""A backup of a live deployment restores whole, overwrites nothing and repeats nothing."""

import gzip
import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.jobs import gate_fixture, needs_root, rows  # noqa: F401
from support.site import Site, until
from support.world import World

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.errors import Conflict, Invalid
from ql3.operations.deployment import backups
from ql3.operations.health import status

PASSPHRASE = "correct horse 中"


def test_a_live_deployment_comes_back_whole_and_repeats_no_due_time(site, gate):
    site.environment["QL3_PASSPHRASE"] = PASSPHRASE
    old = site.serve()
    (site.root / "ql3.toml").write_text("concurrency = 3\n")
    script = site.root / "scripts/show.sh"
    script.write_text('#!/bin/sh\ntest "$TOKEN" = very-private\n')
    script.chmod(0o755)
    site.ql3("var", "set", "TOKEN", stdin="very-private\n")
    site.ql3("task", "add", "long", "--retries", 3, "--", gate.line)
    site.ql3("task", "run", "long")
    site.ql3("task", "add", "tick", "--cron", "* * * * * *", "--misfire", "fire_once", "--", "true")
    gate.reached()
    site.ql3("backup", "saved.tgz")
    ticks = "SELECT scheduled_for_ms FROM runs WHERE task_id = 'tick' AND created_at_ms > ?"
    until(lambda: rows(site, ticks, (site.folder / "saved.tgz").stat().st_mtime_ns // 1_000_000))
    old.kill()
    old.wait()

    unpacked = gzip.decompress((site.folder / "saved.tgz").read_bytes())
    keys = [
        path.read_bytes()
        for folder in ("keys", "peppers")
        for path in (site.root / folder).iterdir()
    ]
    assert not any(
        secret in unpacked for secret in (*keys, (site.root / "credential.json").read_bytes())
    )

    (site.folder / "new").mkdir()
    with closing(Site(site.folder / "new")) as new:
        new.ql3("restore", "../saved.tgz", stdin=f"{PASSPHRASE}\n")
        assert "3 jobs at once" in new.serve().log.read_text()
        ((since,),) = rows(new, "SELECT started_at_ms FROM nodes")
        assert min(until(lambda: rows(new, ticks, since - 1))) > max(rows(site, ticks, 0))
        assert rows(new, "SELECT state, attempt FROM runs WHERE task_id = 'long'") == [("lost", 1)]
        assert rows(new, "SELECT 1 FROM skips WHERE reason = 'restored'")
        new.ql3("task", "add", "check", "--var", "TOKEN", "--", new.root / "scripts/show.sh")
        new.ql3("task", "run", "check", "--wait")
        new.ql3("verify")


@pytest.fixture
def source(tmp_path):
    with closing(World(tmp_path / "source")) as world:
        world.add("job", "* * * * *")
        # Gzip stores these bytes as they are, so only its checksum shows a change to one.
        Path(world.deployment.scripts, "data").write_bytes(random.Random(1).randbytes(200_000))
        yield world


def back_up(world):
    path = Path(world.deployment.root).parent / "saved.tgz"
    world.call(backups.backup, path=str(path), passphrase=PASSPHRASE)
    return path


def restore(archive, passphrase=PASSPHRASE):
    backups.restore(
        Deployment(Settings(root=str(archive.parent / "new"))), str(archive), passphrase
    )
    return archive.parent / "new"


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: data[:300], id="cut in the keys"),
        pytest.param(lambda data: data[:-100_000], id="cut in the scripts"),
        pytest.param(lambda data: data[:-4], id="cut at the end"),
        pytest.param(
            lambda data: data[:-100_000] + bytes([data[-100_000] ^ 1]) + data[-99_999:],
            id="one bit",
        ),
    ],
)
def test_a_damaged_archive_is_refused_and_leaves_nothing(source, tmp_path, damage):
    archive = back_up(source)
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(Invalid, match="not a whole ql3 backup"):
        restore(archive)
    assert list((tmp_path / "new").iterdir()) == []


def test_a_wrong_passphrase_can_be_tried_again_and_nothing_is_overwritten(source):
    archive = back_up(source)
    with pytest.raises(Invalid, match="not the passphrase"):
        restore(archive, "another one")
    restore(archive)
    with pytest.raises(Conflict, match="overwrites nothing"):
        restore(archive)
    with pytest.raises(Conflict, match="exists"):
        back_up(source)


def test_scripts_outside_the_root_return_to_their_place_if_it_is_free(source, tmp_path):
    outside = Path(shutil.move(source.deployment.scripts, tmp_path / "outside"))
    (outside / "link").symlink_to("/bin/sh")
    data = (outside / "data").read_bytes()
    source.deployment.scripts = str(outside)
    Path(source.deployment.path("ql3.toml")).write_text(f'scripts = "{outside}"')
    archive = back_up(source)
    with pytest.raises(Conflict, match="scripts folder"):
        restore(archive)
    shutil.rmtree(outside)
    restore(archive)
    assert ((outside / "data").read_bytes(), os.readlink(outside / "link")) == (data, "/bin/sh")


def test_a_scripts_folder_that_holds_the_keys_is_refused(source, tmp_path):
    source.deployment.scripts = str(tmp_path)
    with pytest.raises(Invalid, match="holds the deployment"):
        back_up(source)


@needs_root
def test_root_can_restore_what_another_user_backed_up(source, monkeypatch):
    snapshot = source.db.snapshot
    monkeypatch.setattr(
        source.db, "snapshot", lambda path: (snapshot(path), os.chown(path, 1234, 1234))
    )
    database = restore(back_up(source)) / "ql3.sqlite"
    assert database.stat().st_uid == 0
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("SELECT task_id FROM tasks").fetchall() == [("job",)]


@pytest.mark.parametrize(
    ("table", "change", "problem"),
    [
        (
            "task_revisions",
            "content = replace(content, 'true', 'trap') WHERE revision = 1",
            "1 of Task job",
        ),
        (
            "trigger_revisions",
            "content = replace(content, 'UTC', 'GMT') WHERE revision = 1",
            "1 of Trigger job:1",
        ),
        (
            "trigger_revisions",
            "task_revision = 1 WHERE revision = 2",
            "the Task revision that it pins",
        ),
        ("tasks", "revision = 1", "do not run from 1 to its head"),
        ("audit", "target = 'other' WHERE target = 'job'", "has no audit row"),
        ("runs", "task_content_digest = 'other'", "records another digest"),
    ],
)
def test_verify_finds_damage_in_digests_pins_chains_and_audit_rows(world, table, change, problem):
    world.add("job", "* * * * *")
    world.edit("job", repin=True, command="false")
    world.tick(60_000)
    assert world.call(status.verify) == status.VerifyResult(4, [])
    world.tamper(table, change)
    result = world.call(status.verify)
    assert problem in "\n".join(result.problems + result.damaged_history)
