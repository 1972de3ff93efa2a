"""Migrations of a cluster: beside older nodes, by several nodes at once, and under `kill -9`."""

from contextlib import closing

import psycopg
from support import stored
from support.cluster import NO_PORT, SHORT_LEASE
from support.migrations import NextRelease, state_of
from support.site import Site, until

from ql3.store import schema
from ql3.store.dialects.postgres import Postgres

SLOW = """
    CREATE TABLE IF NOT EXISTS migrated (n INTEGER);
    INSERT INTO migrated SELECT 1 FROM pg_sleep(1);
"""


def test_concurrent_starts_migrate_once_and_older_nodes_stop_and_are_refused(cluster, tmp_path):
    release = NextRelease(tmp_path, SLOW)
    old = cluster.launch("old", *SHORT_LEASE, *NO_PORT).ready()
    for node in [cluster.launch(name, *NO_PORT, **release.environment) for name in "abc"]:
        node.ready()
    assert cluster.value("SELECT count(*) FROM migrated") == 1
    assert "upgrade ql3" in old.refused()
    assert f"has schema {release.schema}" in cluster.launch("old").refused()


def test_older_nodes_go_on_and_start_again_after_an_additive_migration(cluster, tmp_path):
    release = NextRelease(tmp_path, "ALTER TABLE runs ADD COLUMN added INTEGER;", additive=True)
    old = cluster.launch("old", *SHORT_LEASE).ready()
    cluster.add("job", "true", node="old")
    cluster.launch("new", *NO_PORT, **release.environment).ready()
    cluster.outlast(old, leases=0.5)
    cluster.reaches(cluster.run("job"), "succeeded")
    cluster.launch("also-old", *NO_PORT).ready()
    assert cluster.value("SELECT value FROM facts WHERE name = 'schema'") == release.schema


def test_neither_a_long_migration_nor_the_wait_for_it_is_cut_by_a_timeout(cluster, tmp_path):
    environment = NextRelease(tmp_path, SLOW).environment
    environment["PGOPTIONS"] = "-c statement_timeout=700"
    for node in [cluster.launch(name, *NO_PORT, **environment) for name in "ab"]:
        node.ready()
    assert cluster.value("SELECT count(*) FROM migrated") == 1


def test_a_kill_in_mid_migration_leaves_the_old_database_and_a_second_try_works(cluster, tmp_path):
    script = "UPDATE projects SET name = 'changed'; SELECT pg_advisory_xact_lock(1);"
    release = NextRelease(tmp_path, script)
    with closing(Postgres(cluster.url)) as db:
        before = state_of(db)
        with psycopg.connect(cluster.url) as obstacle:
            obstacle.execute("SELECT pg_advisory_xact_lock(1)")
            node = cluster.launch("a", *NO_PORT, **release.environment)
            until(lambda: cluster.value("SELECT 1 FROM pg_locks WHERE objid = 1 AND NOT granted"))
            node.end()
        assert state_of(db) == before
    cluster.launch("a", *NO_PORT, **release.environment).ready()
    assert cluster.value("SELECT name FROM projects") == "changed"


def test_a_deployment_of_the_first_release_is_upgraded_and_adopted(empty, tmp_path):
    root = stored.unpack_sqlite(stored.FOLDER / "0.1.0", tmp_path)
    empty.environment |= NextRelease(tmp_path, "CREATE TABLE added (a INTEGER);").environment
    done = empty.ql3("cluster", "adopt", "--node=any", root)
    assert f"from schema 1 to {schema.latest() + 1}" in done.stderr
    with closing(stored.lone(root, now_ms=0).db) as source:
        for table in ("task_revisions", "triggers", "runs", "attempts", "variable_versions"):
            count = f"SELECT count(*) FROM {table}"
            assert empty.value(count) == source.value(count) > 0, table


def test_a_deployment_of_a_newer_release_is_not_adopted(empty, tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("newer"))) as newer:
        release = NextRelease(newer.folder, "CREATE TABLE added (a INTEGER);", additive=True)
        newer.environment |= release.environment
        newer.ql3("init")
    assert "upgrade ql3" in empty.ql3("cluster", "adopt", newer.root, code=1).stderr
    assert not (newer.root / "moved-to-cluster").exists()
