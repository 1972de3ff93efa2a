"""Upgrades by the installed commands, beside a daemon and under `kill -9`."""

import subprocess
from contextlib import closing

from support.backups import names_in
from support.migrations import NextRelease, state_of
from support.site import BIN, until

from ql3.store.dialects.sqlite import Sqlite

NEW_TABLE = "CREATE TABLE added (a INTEGER);"
# It writes more than SQLite's cache holds, so that part of it reaches the disk, and never ends.
ENDLESS = """
    UPDATE projects SET name = 'half done';
    CREATE TABLE added AS SELECT zeroblob(8000000) AS a;
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers)
    SELECT count(*) FROM numbers;
"""


def state_in(path):
    with closing(Sqlite(str(path), wake_path="")) as db:
        assert db.file_problems() == []
        return state_of(db)


def test_a_kill_in_mid_migration_leaves_the_old_database_and_a_second_try_works(site):
    site.ql3("init")
    site.ql3("task", "add", "job", "--cron", "0 0 1 1 *", "--", "true")
    before = state_in(site.root / "ql3.sqlite")
    release = NextRelease(site.folder, ENDLESS)
    site.environment |= release.environment
    log = site.root / "ql3.sqlite-wal"
    with subprocess.Popen([BIN / "ql3", "init"], env=site.environment) as upgrading:
        try:
            until(lambda: log.exists() and log.stat().st_size > 4_000_000)
        finally:
            upgrading.kill()
    assert state_in(site.root / "ql3.sqlite") == before

    release.rewrite(NEW_TABLE)
    assert f"to {release.schema}." in site.ql3("init").stderr
    assert state_in(site.root / "before-upgrade.sqlite") == before
    site.ql3("verify")


def test_serve_upgrades_only_once_the_old_daemon_has_stopped_and_backups_omit_the_copy(site):
    old = site.serve("--listen", "none")
    site.environment |= NextRelease(site.folder, NEW_TABLE).environment
    copy = site.root / "before-upgrade.sqlite"
    assert "a daemon still serves" in site.ql3("serve", code=1).stderr
    assert not copy.exists()
    old.terminate()
    old.wait()
    output = site.serve("--listen", "none").log.read_text()
    assert "Upgraded the database" in output
    assert str(copy) in output

    site.ql3("backup", "saved.tgz", stdin="a test passphrase")
    names = names_in(site.folder / "saved.tgz", "a test passphrase")
    assert [name for name in names if "sqlite" in name] == ["ql3.sqlite"]
    assert str(copy) in site.ql3("init").stderr
