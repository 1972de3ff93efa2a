"""A database that is frozen, slow or in the wrong encoding."""

import os
import signal
from contextlib import closing, contextmanager

import psycopg
import pytest
from support.cluster import NO_PORT, SHORT_LEASE, Cluster
from support.relay import Relay
from support.site import until

from ql3.model.errors import Invalid, Unavailable
from ql3.store.dialects import postgres, postgres_connection
from ql3.store.dialects.postgres import Postgres


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.fixture
def db(empty, monkeypatch):
    """A connection that asks after 0.1 s of silence, and tolerates 0.3 s of work."""
    monkeypatch.setattr(postgres_connection, "_ASK_EVERY", 0.1)
    monkeypatch.setattr(postgres_connection, "_ANSWER_IN_FLIGHT_MS", 50)
    monkeypatch.setattr(postgres, "_SHORTEST_TOLERANCE", 0.3)
    with closing(Postgres(empty.url, lock_timeout_ms=1)) as made:
        yield made


def test_a_frozen_backend_is_left_and_never_runs_what_it_was_sent(empty, db):
    db.execute("CREATE TABLE witness (number INTEGER)")
    backend = db.value("SELECT pg_backend_pid()")
    with frozen(backend):
        # Not even a migration waits for a backend that has not taken up its statement.
        with pytest.raises(Unavailable, match="stopped answering"), db._tolerance.unlimited():
            db.execute("INSERT INTO witness VALUES (1)")
        assert db.value("SELECT pg_backend_pid()") != backend
    until(lambda: not empty.value("SELECT 1 FROM pg_stat_activity WHERE pid = %s", backend))
    assert db.values("SELECT number FROM witness") == []


def test_a_migration_may_be_slow_and_another_statement_gets_longer_with_each_try(db):
    with db.migration_transaction():
        db.execute("SELECT pg_sleep(0.8)")
    with pytest.raises(Unavailable, match="stopped answering"):
        db.execute("SELECT pg_sleep(60)")
    db.execute("SELECT pg_sleep(0.5)")


def test_a_node_obeys_term_while_the_database_is_silent(cluster, server):
    with closing(Relay(server.port)) as relay:
        url = cluster.url.replace(f":{server.port}/", f":{relay.port}/")
        node = cluster.launch("a", *SHORT_LEASE, *NO_PORT, QL3_DATABASE_URL=url).ready()
        relay.cut.set()
        node.terminate()
        assert node.wait(10) == 0


def test_a_database_that_is_not_utf8_is_refused(server, tmp_path):
    with psycopg.connect(server.url(), autocommit=True) as connection:
        connection.execute(
            """
            CREATE DATABASE latin TEMPLATE template0
            ENCODING 'LATIN1' LOCALE 'C' LOCALE_PROVIDER libc
            """
        )
    with closing(Cluster(tmp_path, server.url("latin"))) as cluster:
        with pytest.raises(Invalid, match="has the encoding LATIN1"):
            cluster.create()
        assert "createdb -E UTF8" in cluster.launch("a", *NO_PORT).refused()


def test_a_wake_up_that_arrives_during_a_statement_is_kept(empty):
    """Before 3.2.4, psycopg dropped it."""
    with closing(Postgres(empty.url)) as db:
        assert not db.woken()
        db.wake_daemons()
        assert db.woken()
