"""A real PgBouncer between ql3 and its database."""

from contextlib import ExitStack, closing

import psycopg
import pytest
from support.cluster import NO_PORT, Cluster
from support.pgbouncer import pooled
from support.site import until

from ql3.model.errors import Invalid
from ql3.store.dialects import postgres_pooler
from ql3.store.dialects.postgres import Postgres


def test_a_node_refuses_to_start_behind_a_pooler_in_transaction_mode(cluster, server, tmp_path):
    with pooled(server, cluster.url, tmp_path, pool_mode="transaction") as url:
        refusal = cluster.launch("a", *NO_PORT, QL3_DATABASE_URL=url).refused()
    assert "pool_mode = session" in refusal


def test_no_cluster_is_created_behind_a_pooler_in_statement_mode(server, tmp_path):
    with (
        pooled(server, server.new_database(), tmp_path, pool_mode="statement") as url,
        closing(Cluster(tmp_path, url)) as cluster,
    ):
        with pytest.raises(Invalid, match="connection pooler"):
            cluster.create()
        assert not cluster.value("SELECT 1 FROM pg_tables WHERE schemaname = 'public'")


def test_a_pool_that_takes_its_sessions_in_turn_is_refused_and_keeps_its_settings(
    empty, server, tmp_path
):
    settings = {"pool_mode": "transaction", "server_round_robin": 1}
    with pooled(server, empty.url, tmp_path, **settings) as url:
        with ExitStack() as transactions:  # Three at once make the pool open three sessions.
            for _ in range(3):
                transactions.enter_context(psycopg.connect(url)).execute("SELECT 1")
        with pytest.raises(Invalid, match="connection pooler"):
            Postgres(url)
        with psycopg.connect(url, autocommit=True) as other:
            timeouts = {other.execute("SHOW lock_timeout").fetchone() for _ in range(3)}
    assert timeouts == {("0",)}


@pytest.mark.parametrize("patience", [1, 0], ids=["prompt", "late"])
def test_a_pooler_in_session_mode_passes_wake_ups(empty, server, tmp_path, monkeypatch, patience):
    monkeypatch.setattr(postgres_pooler, "_SECONDS_TO_ARRIVE", patience)
    with (
        pooled(server, empty.url, tmp_path, pool_mode="session") as url,
        closing(Postgres(url)) as listener,
        closing(Postgres(url)) as sender,
    ):
        assert not listener.woken()
        sender.wake_daemons()
        until(listener.woken)
