"""What becomes of a node's Runs when it, its clock or the database fails."""

import os
import signal
import time
from contextlib import closing

import psycopg
import pytest
from support.cluster import NO_PORT, SHORT_FENCE, SHORT_LEASE, children
from support.jobs import alive
from support.relay import Relay
from support.site import until

from ql3.daemon.dispatcher import Dispatcher
from ql3.daemon.membership import ClusterMembership
from ql3.daemon.node import this_node
from ql3.model.errors import Conflict
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.options import TaskOptions
from ql3.operations.deployment import clusters
from ql3.operations.health import nodes as node_operations
from ql3.operations.health import status
from ql3.operations.runs import explanations, run_details, run_logs, runs
from ql3.operations.tasks import tasks
from ql3.store import nodes
from ql3.store.connect import connect


def two_nodes(cluster, *options):
    return cluster.start(
        ("a", *SHORT_LEASE), ("b", *SHORT_LEASE, *NO_PORT, "--node-labels", "work", *options)
    )


def test_a_dead_nodes_runs_are_lost_and_follow_their_retry_policy(cluster):
    _, b = two_nodes(cluster, *SHORT_FENCE)
    cluster.add("once", f"echo so far; {cluster.gate.line}", node="work")
    cluster.add("again", cluster.gate.line, node="work", retries=1, retry_delay="100ms")
    once = cluster.run("once")
    again = cluster.run("again")
    cluster.gate.reached(2)
    until(lambda: cluster.call(run_logs.read_log, run_id=once).text)
    b.end()
    assert cluster.reaches(once, "lost").error == "its node b stopped answering"
    assert cluster.call(run_logs.read_log, run_id=once).text == "so far\n"
    assert "node_down" in [problem.code for problem in cluster.call(status.status).problems]
    until(
        lambda: (
            "node_down"
            in [
                finding.code for finding in cluster.call(explanations.why, task_id="again").findings
            ]
        )
    )
    cluster.gate.open()
    cluster.launch("c", *NO_PORT, "--node-labels", "work")
    attempts = cluster.reaches(again, "succeeded").attempts
    assert [(attempt.node, attempt.state) for attempt in attempts] == [
        ("b", "lost"),
        ("c", "succeeded"),
    ]


def test_a_node_that_wakes_reports_late_overwrites_nothing_and_stops_what_must_not_go_on(cluster):
    _, b = two_nodes(cluster)
    gate = cluster.gate
    cluster.add(
        "plain", f"echo before; {gate.line}; echo after; exit 4", node="work", overlap="allow"
    )
    cluster.add("retried", gate.line, node="work", retries=1, retry_delay="1h", overlap="allow")
    cluster.add("cancelled", gate.line, node="work", overlap="allow")
    cluster.add("exclusive", gate.line, node="work")
    plain, retried, cancelled = map(cluster.run, ("plain", "retried", "cancelled"))
    exclusive = cluster.run("exclusive")
    gate.reached(4)
    b.freeze()
    cluster.call(runs.cancel, run_id=cancelled)
    before = cluster.reaches(plain, "lost")
    cluster.call(tasks.edit, task_id="retried", options=TaskOptions(overlap="skip"))
    cluster.call(node_operations.drain, name="b")
    cluster.run("retried")
    b.thaw()

    def late(run_id):
        """Wait until a Run's first Attempt has a late report, and return that Attempt."""
        until(lambda: cluster.call(run_details.show, run_id=run_id).attempts[0].late_state)
        return cluster.call(run_details.show, run_id=run_id).attempts[0]

    assert late(retried).late_state == late(cancelled).late_state == "cancelled"
    gate.open()
    attempt = late(plain)
    after = cluster.call(run_details.show, run_id=plain)
    assert (attempt.state, attempt.late_state, attempt.late_exit_code) == ("lost", "failed", 4)
    assert (after.state, after.exit_code, after.finished_at_ms) == (
        "lost",
        None,
        before.finished_at_ms,
    )
    assert len(cluster.reaches(exclusive, "succeeded").attempts) == 1
    assert cluster.call(run_logs.read_log, run_id=plain).text == "before\nafter\n"
    assert (
        "b reported Attempt 1 as failed, with exit code 4"
        in cluster.remote("run", "show", plain).stdout
    )
    until(lambda: not list(cluster.root.glob("nodes/b/*/*")))


def test_an_outage_longer_than_the_lease_kills_no_job_and_loses_no_result(
    cluster, server, tmp_path
):
    a, b = two_nodes(cluster)
    cluster.add("outlasts", f"{cluster.gate.line}; echo whole", node="work")
    waiting = f"touch {tmp_path}/began; until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    cluster.add("ends", f"{waiting}; echo kept; exit 5", node="work", timeout="2m")
    outlasts = cluster.run("outlasts")
    ends = cluster.run("ends")
    job, _ = cluster.gate.reached()
    until((tmp_path / "began").exists)
    server.stop()
    try:
        (tmp_path / "go").touch()
        leases_end = time.monotonic() + 3.5
        until(
            lambda: (
                time.monotonic() > leases_end
                and "trying again" in a.output
                and "trying again" in b.output
            )
        )
    finally:
        server.start()
    assert cluster.reaches(ends, "failed").exit_code == 5
    cluster.outlast(a, leases=1.3)
    assert alive(job)
    cluster.gate.open()
    assert len(cluster.reaches(outlasts, "succeeded").attempts) == 1
    assert [cluster.call(run_logs.read_log, run_id=run_id).text for run_id in (ends, outlasts)] == [
        "kept\n",
        "whole\n",
    ]


def test_a_job_of_a_cut_off_node_is_gone_before_its_task_starts_elsewhere(cluster, server):
    options = (*SHORT_LEASE, *SHORT_FENCE, "--node-labels", "work")
    with closing(Relay(server.port)) as relay:
        url = cluster.url.replace(f":{server.port}/", f":{relay.port}/")
        b = cluster.launch("b", *options, *NO_PORT, QL3_DATABASE_URL=url)
        a = cluster.launch("a", *options).ready()
        b.ready()
        cluster.nodes.reverse()  # Calls go to the first.
        cluster.call(node_operations.drain, name="a")
        # The lock is a witness apart from ql3, and only KILL frees it.
        hold_lock = f"trap '' TERM; exec 9> {cluster.folder}/lock; flock -n 9 || exit 99"
        cluster.add("job", f"{hold_lock}; {cluster.gate.line}", retries=1, retry_delay="1ms")
        run_id = cluster.run("job")
        first_job, _ = cluster.gate.reached()
        cluster.call(node_operations.drain, name="a", draining=False)

        relay.cut.set()
        cluster.gate.reached(2)
        assert not alive(first_job)
        assert "Runs that must not overlap are waited for" in a.output
        relay.cut.clear()
        cluster.gate.open()
        attempts = cluster.reaches(run_id, "succeeded").attempts
        assert [(attempt.node, attempt.state) for attempt in attempts] == [
            ("b", "lost"),
            ("a", "succeeded"),
        ]
        until(
            lambda: cluster.call(run_details.show, run_id=run_id).attempts[0].late_state == "lost"
        )


def test_a_node_that_restarts_within_its_lease_keeps_its_jobs(cluster):
    _, b = cluster.start(("a", *SHORT_LEASE), ("b", *NO_PORT))
    cluster.add("job", f"echo one; {cluster.gate.line}; echo two", node="b")
    run_id = cluster.run("job")
    cluster.gate.reached()
    assert b.end(signal.SIGTERM) == 0
    cluster.launch("b", *NO_PORT).ready()
    cluster.gate.open()
    assert len(cluster.reaches(run_id, "succeeded").attempts) == 1
    assert cluster.call(run_logs.read_log, run_id=run_id).text == "one\ntwo\n"


def test_nodes_whose_clocks_are_days_wrong_change_nothing(cluster, tmp_path):
    for name, days in (("ahead", 400), ("behind", -400)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "sitecustomize.py").write_text(
            "import time; real = time.time_ns\n"
            f"time.time_ns = lambda: real() + {days} * 86400 * 10**9\n"
            "time.time = lambda: time.time_ns() / 1e9"
        )
        cluster.launch(name, *SHORT_LEASE, PYTHONPATH=str(tmp_path / name))
    began_ms = cluster.now_ms()
    for node in cluster.nodes:
        node.ready()
    for node in cluster.nodes:
        cluster.add(node.name, "echo hello", "* * * * * *", node=node.name, overlap="allow")
    cluster.outlast(cluster.nodes[0], leases=1.3)
    for node in cluster.nodes:
        cluster.reaches(cluster.run(node.name, via=node), "succeeded")
    times = cluster.rows(
        "SELECT scheduled_for_ms, created_at_ms, started_at_ms, finished_at_ms FROM runs"
    )
    times += cluster.rows(
        "SELECT at_ms FROM audit WHERE target IS NOT NULL UNION SELECT started_at_ms FROM nodes"
    )
    ended_ms = cluster.now_ms() + 100
    assert len(times) > 8 and all(began_ms <= ms <= ended_ms for row in times for ms in row if ms)
    assert cluster.rows("SELECT 1 FROM attempts WHERE state = 'lost' OR log_expired") == []
    assert not any("clock" in node.output for node in cluster.nodes)


@pytest.fixture
def member(cluster):
    """A node in this process, with a lease of 30 s. The test steps it."""
    deployment = cluster.deployment
    clusters.prepare_node(deployment)
    with closing(connect(deployment)) as db:
        node = this_node(deployment, db.now_ms())
        node.labels = "work"
        dispatcher = Dispatcher(db, deployment, Schemas(), node)
        made = ClusterMembership(db, deployment, Schemas(), node, dispatcher)
        with db.transaction():
            made.claim_name()
            nodes.join(db, node)
        made.name = node.name
        made.dispatcher = dispatcher
        others = set(children(os.getpid()))
        yield made
        dispatcher.runner.close()
    cluster.gate.open()
    for pid in set(children(os.getpid())) - others - {node.pid for node in cluster.nodes}:
        os.waitpid(pid, 0)


def test_a_node_claims_nothing_once_it_is_drained_lapsed_or_replaced_even_in_mid_step(
    cluster, member
):
    cluster.launch("a").ready()
    cluster.add("job", "true", node="work")
    cluster.run("job")
    assert not member.dispatcher.step(), "its runner has no fence yet"
    member.step(cluster.now_ms())
    for change in ("lease_until_ms = 0", "spool = 'another'", "draining = TRUE"):
        kept = cluster.rows(
            "SELECT lease_until_ms, spool, name FROM nodes WHERE name = %s", member.name
        )[0]
        cluster.rows(f"UPDATE nodes SET {change} WHERE name = %s", member.name)
        member.dispatcher.step()
        assert cluster.rows("SELECT 1 FROM attempts") == [], change
        cluster.rows(
            "UPDATE nodes SET lease_until_ms = %s, spool = %s, draining = FALSE WHERE name = %s",
            *kept,
        )
    member.step(cluster.now_ms())
    assert member.dispatcher.step()


def test_a_task_that_a_frozen_process_holds_does_not_block_the_runs_behind_it(cluster, member):
    cluster.launch("a").ready()
    for task_id in ("held", "free"):
        cluster.add(task_id, "true", node="work", overlap="allow")
    *_, behind = map(cluster.run, ["held"] * 16 + ["free"])
    member.step(cluster.now_ms())
    with psycopg.connect(cluster.url) as frozen:
        frozen.execute("SELECT 1 FROM tasks WHERE task_id = 'held' FOR NO KEY UPDATE")
        member.dispatcher.step()
    assert cluster.rows("SELECT run_id FROM attempts") == [(behind,)]
    assert member.dispatcher.held_up


def test_a_stall_that_just_spares_one_lease_is_no_reason_to_give_up_the_others(cluster, member):
    a = cluster.launch("a").ready()
    cluster.add("job", cluster.gate.line, node="a", overlap="allow")
    cluster.reaches(cluster.run("job"), "running")
    a.end()
    began_ms = cluster.now_ms()
    cluster.rows("UPDATE nodes SET lease_until_ms = %s WHERE name = 'a'", began_ms + 58_000)
    in_touch = range(0, 31, 5)
    after_the_stall = range(59, 89, 5)
    assert not any(
        member.step(began_ms + second * 1000) for second in (*in_touch, *after_the_stall)
    )
    assert member.step(began_ms + 89_000) == ["a"]


def test_a_silent_nodes_run_is_explained_and_keeps_its_name_until_an_owner_forgets_it(
    cluster, member
):
    cluster.launch("a").ready()
    cluster.add("job", cluster.gate.line, node="work", overlap="replace")
    first = cluster.run("job")
    member.step(cluster.now_ms())
    member.dispatcher.step()
    job, _ = cluster.gate.reached()
    cluster.rows(
        "UPDATE nodes SET lease_until_ms = %s, draining = TRUE WHERE name = %s",
        cluster.now_ms(),
        member.name,
    )
    cluster.call(tasks.edit, task_id="job", options=TaskOptions(node="a"))
    second = cluster.run("job")

    (problem,) = [
        problem
        for problem in cluster.call(status.status).problems
        if problem.values.get("run") == first
    ]
    fence_until_ms = cluster.value("SELECT fence_until_ms FROM nodes WHERE name = %s", member.name)
    assert (problem.code, problem.values["until"]) == ("silent_fenced", fence_until_ms)
    assert problem.remedy == f"ql3 cluster forget {member.name}"
    waiting, _ = cluster.call(explanations.why, task_id="job").findings
    assert (waiting.code, waiting.values["other"]) == ("behind_silent_fenced", first)
    assert "has been silent since" in cluster.remote("run", "show", first).stdout
    namesake = cluster.launch(member.name, *NO_PORT, QL3_ROOT=str(cluster.folder / "other"))
    assert "may still be running jobs" in namesake.refused()
    assert cluster.call(run_details.show, run_id=second).state == "queued"

    cluster.call(node_operations.forget, name=member.name)
    assert "was forgotten" in cluster.reaches(first, "lost").error
    cluster.reaches(second, "running")
    with pytest.raises(Conflict, match="was given up"):
        member.step(cluster.now_ms())
    until(lambda: not alive(job))
