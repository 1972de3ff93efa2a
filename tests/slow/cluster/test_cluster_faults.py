"""Three nodes under load, while definitions change and nodes and databases fail."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from support.cluster import NO_PORT, SHORT_LEASE, Cluster, Load
from support.failover import Pair, fail_over
from support.site import until

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Forbidden
from ql3.model.fields import MAX_INTEGER
from ql3.model.tasks.options import TaskOptions
from ql3.operations.access import people
from ql3.operations.health import status
from ql3.operations.tasks import tasks
from ql3.store import credential_records
from ql3.store.connect import connect
from ql3.store.keys import Keyring

# An update replaces a row's xmin, so the commits that matter leave rows of their own.
WITNESSES = """
CREATE TABLE admitted (run_id BIGINT);
CREATE TABLE bound (user_id TEXT, version INTEGER);
CREATE FUNCTION admit() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO admitted VALUES (NEW.run_id); RETURN NULL; END $$;
CREATE FUNCTION bind() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO bound VALUES (NEW.user_id, NEW.version); RETURN NULL; END $$;
CREATE TRIGGER witness AFTER INSERT ON runs FOR EACH ROW EXECUTE FUNCTION admit();
CREATE TRIGGER witness AFTER INSERT OR UPDATE ON bindings FOR EACH ROW EXECUTE FUNCTION bind()
"""
OF_REPLACED_REVISIONS = """
    SELECT run_id FROM admitted w
    JOIN runs r USING (run_id)
    JOIN task_revisions n ON n.task_id = r.task_id AND n.revision = r.task_revision + 1
    WHERE pg_xact_commit_timestamp(n.xmin) < pg_xact_commit_timestamp(w.xmin)
"""
BY_REVOKED_ROLES = """
    SELECT event_id FROM audit a
    JOIN bound w ON w.user_id = a.user_id AND w.version = a.binding_version + 1
    WHERE a.outcome = 'changed'
        AND pg_xact_commit_timestamp(w.xmin) < pg_xact_commit_timestamp(a.xmin)
"""


def token_of(cluster, user_id):
    cluster.call(people.set_role, user_id=user_id, role="admin")
    with closing(connect(cluster.deployment)) as db:
        _, token = credential_records.issue(
            db,
            Keyring(db, cluster.deployment),
            kind="token",
            name="test",
            user_id=user_id,
            role="admin",
            assurance=int(Assurance.DELEGATED),
            created_at_ms=0,
            expires_at_ms=MAX_INTEGER,
        )
    return token.text()


def test_edits_and_revocations_under_load_break_no_fence(cluster):
    cluster.rows(WITNESSES)
    options = ("--concurrency", 3)
    a, b, _ = cluster.start(("a", *options), ("b", *options), ("c", *options, *NO_PORT))
    overlaps = itertools.cycle(["skip", "queue", "replace"])
    policies = {f"job-{number}": next(overlaps) for number in range(9)}
    for task_id, overlap in policies.items():
        cluster.add(
            task_id,
            f"exec flock -n -E 99 -F {cluster.folder}/{task_id} sleep 0.2",
            "* * * * * *",
            overlap=overlap,
        )
    token = token_of(cluster, "editor")
    done = threading.Event()

    def repeat(action, values):
        for number, value in enumerate(itertools.cycle(values)):
            if done.is_set():
                return
            with suppress(Conflict, Forbidden):
                action(number, value)

    def edit(number, task_id):
        cluster.call(
            tasks.edit,
            b,
            token,
            task_id=task_id,
            repin=True,
            options=TaskOptions(name=f"Edit {number}"),
        )

    def revoke(_, role):
        cluster.call(people.set_role, a, user_id="editor", role=role)

    enough = """
        SELECT (SELECT count(*) FROM runs WHERE trigger_id IS NOT NULL) >= 50
            AND (SELECT count(*) FROM task_revisions) >= 50
            AND (SELECT count(DISTINCT node) FROM attempts) = 3
            AND (SELECT count(*) FROM audit WHERE outcome = 'denied') >= 10
    """
    with ThreadPoolExecutor() as threads:
        writers = [
            threads.submit(repeat, edit, policies),
            threads.submit(repeat, revoke, ["viewer", "admin", "admin", "admin"]),
            threads.submit(repeat, lambda _, task_id: cluster.run(task_id, a), reversed(policies)),
        ]
        try:
            until(lambda: cluster.value(enough) or any(writer.done() for writer in writers), 90)
        finally:
            done.set()
    assert [writer.result() for writer in writers] == [None] * 3
    assert cluster.call(status.verify).problems == []
    for node in cluster.nodes:
        node.end()
    # A backend reports its deadlocks when it leaves.
    others = """
        SELECT 1 FROM pg_stat_activity
        WHERE application_name IN ('a', 'b', 'c') AND datname = current_database()
    """
    until(lambda: not cluster.value(others))
    assert (
        cluster.value("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()")
        == 0
    )
    assert cluster.rows(OF_REPLACED_REVISIONS) == cluster.rows(BY_REVOKED_ROLES) == []
    doubled = """
        SELECT task_id FROM runs WHERE trigger_id IS NOT NULL
        GROUP BY task_id, scheduled_for_ms HAVING count(*) > 1
    """
    assert cluster.rows(doubled) == []
    assert (
        cluster.rows(
            "SELECT run_id FROM attempts WHERE exit_code = 99 OR state IN ('failed', 'lost')"
        )
        == []
    )


SLOW_CLAIMS = """
CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN PERFORM pg_sleep(0.1); RETURN NULL; END $$;
CREATE TRIGGER slow AFTER INSERT ON attempts
    FOR EACH ROW WHEN (NEW.node = 'c') EXECUTE FUNCTION linger()
"""


def freeze_inside_a_claim(cluster, node):
    """Freeze a node inside a claim, and return the backend that holds its Tasks."""

    def writer(state, wait_event=None):
        return cluster.value(
            """
            SELECT pid FROM pg_stat_activity
            WHERE application_name = %s AND backend_xid IS NOT NULL AND state = %s
                AND coalesce(wait_event, '') LIKE %s
            """,
            node.name,
            state,
            wait_event or "%",
        )

    def caught():
        until(lambda: writer("active", wait_event="PgSleep"), 60)
        node.freeze()
        until(lambda: not writer("active"))
        backend = writer("idle in transaction")
        if not backend:
            node.thaw()
        return backend

    return until(caught, 60)


def test_the_others_miss_nothing_while_a_node_is_killed_or_frozen(cluster):
    cluster.rows(SLOW_CLAIMS)
    options = *SHORT_LEASE, "--concurrency", 2
    _, killed, frozen = cluster.start(
        ("a", *options), ("b", *options, *NO_PORT), ("c", *options, *NO_PORT)
    )
    load = Load(cluster, 6, every=5)
    backend = freeze_inside_a_claim(cluster, frozen)
    load.busy(killed)
    killed.end()
    until(lambda: not cluster.value("SELECT 1 FROM pg_stat_activity WHERE pid = %s", backend))
    load.passes()
    frozen.thaw()
    until(lambda: "working again" in frozen.output)
    load.succeeds(12)
    outcomes = load.account()
    assert outcomes["succeeded"] >= 12 and set(outcomes) <= {"succeeded", "lost"}


def test_a_database_crash_in_mid_burst_leaves_every_due_time_accounted_for(cluster, server):
    options = ("--concurrency", 4)
    nodes = cluster.start(("a", *options), ("b", *options, *NO_PORT), ("c", *options, *NO_PORT))
    load = Load(cluster, 16, every=2)
    for node in nodes[:2]:
        load.busy(node)
        server.stop()
        server.start()
    load.succeeds(32)
    outcomes = load.account()
    assert outcomes["succeeded"] >= 32 and set(outcomes) <= {"succeeded", "missed", "backlog"}
    assert [node.poll() for node in nodes] == [None] * 3


@pytest.mark.usefixtures("server")
def test_a_failover_loses_and_doubles_nothing_and_an_unanswered_write_replays(tmp_path):
    with closing(Pair(fsync="off")) as pair, closing(Cluster(tmp_path, pair.url)) as cluster:
        pair.start()
        nodes = cluster.create().start(("a", "--concurrency", 4), ("b", "--concurrency", 4))
        load = Load(cluster, 8, every=2)
        load.busy(nodes[1])
        admitted = "SELECT run_id, trigger_id, scheduled_for_ms FROM runs"
        before = set(cluster.rows(admitted))
        status_code, replay, _ = fail_over(pair, cluster, "unanswered")
        assert (status_code, replay["status"]) == (503, "existing")
        assert set(load.account()) <= {"succeeded", "missed", "backlog"}
        assert before < set(cluster.rows(admitted))
        assert (
            cluster.value("SELECT count(*) FROM task_revisions WHERE task_id = 'unanswered'") == 1
        )
