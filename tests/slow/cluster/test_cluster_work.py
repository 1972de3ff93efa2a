"""Where Runs go, and what any node can tell of them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.cluster import NO_PORT, SHORT_LEASE
from support.jobs import alive
from support.site import until

from ql3.model.errors import Conflict, NotFound
from ql3.operations.health import channels, figures, nodes
from ql3.operations.runs import explanations, run_details, run_logs, runs


def why(cluster, task_id):
    return [finding.code for finding in cluster.call(explanations.why, task_id=task_id).findings]


def test_overlap_and_cancel_work_across_nodes(cluster):
    a, _ = cluster.start(("a",), ("b", *NO_PORT))
    gate = cluster.gate

    def held_on_b(task_id, **options):
        cluster.add(task_id, gate.line, **options)
        count = len(gate.arrivals)
        cluster.call(nodes.drain, name="a")
        run_id = cluster.run(task_id)
        job, _ = gate.reached(count + 1)
        cluster.call(nodes.drain, name="a", draining=False)
        cluster.call(nodes.drain, name="b")
        return run_id, job

    for overlap in ("queue", "replace"):
        first, job = held_on_b(overlap, overlap=overlap)
        second = cluster.run(overlap)
        if overlap == "queue":
            cluster.add("probe", "true")
            assert cluster.reaches(cluster.run("probe"), "succeeded").attempts[0].node == "a"
            assert cluster.call(run_details.show, run_id=second).state == "queued"
            cluster.call(runs.cancel, a, run_id=first)
        later = cluster.reaches(second, "running")
        earlier = cluster.reaches(first, "cancelled")
        assert not alive(job)
        assert (earlier.attempts[0].node, later.attempts[0].node) == ("b", "a")
        assert earlier.finished_at_ms <= later.started_at_ms
        gate.reached(2 if overlap == "queue" else 4)
        cluster.call(nodes.drain, name="b", draining=False)

    cluster.add("skip", gate.line, "* * * * * *", overlap="skip")
    until(lambda: cluster.value("SELECT 1 FROM skips WHERE reason = 'overlap'"))
    assert cluster.value("SELECT count(*) FROM runs WHERE task_id = 'skip'") == 1


def test_labels_choose_nodes_and_a_node_can_be_drained_and_forgotten(cluster):
    cluster.launch("a").ready()
    cluster.remote("task", "add", "job", "--node", "gpu", "--", cluster.gate.line)
    first = cluster.run("job")
    assert "no node has the label gpu" in cluster.remote("why", "job").stdout
    options = *NO_PORT, "--node-labels", "fast, gpu"
    b = cluster.launch("b", *options)
    assert cluster.reaches(first, "running").attempts[0].node == "b"
    with ThreadPoolExecutor() as thread:
        draining = thread.submit(cluster.remote, "cluster", "drain", "b", "--wait")
        try:
            until(lambda: cluster.value("SELECT draining FROM nodes WHERE name = 'b'"))
            lines = [
                line.split()[:4] for line in cluster.remote("cluster", "nodes").stdout.splitlines()
            ]
            assert ["b", "draining", "1/16", "fast,gpu"] in lines and not draining.done()
        finally:
            cluster.gate.open()
    assert "starts no more jobs" in draining.result().stdout
    second = cluster.run("job")
    with pytest.raises(Conflict):
        cluster.call(nodes.forget, name="b")
    b.end()
    b = cluster.launch("b", *options, *SHORT_LEASE).ready()
    assert "draining" in why(cluster, "job")
    cluster.remote("cluster", "drain", "b", "--undo")
    cluster.reaches(second, "succeeded")
    b.end()
    until(lambda: [node.serving for node in cluster.call(nodes.list_nodes)] == [True, False])
    cluster.remote("cluster", "forget", "b")
    assert [node.name for node in cluster.call(nodes.list_nodes)] == ["a"]
    with pytest.raises(NotFound):
        cluster.call(nodes.drain, name="b")


def test_any_node_shows_any_log_live_masked_and_capped_until_retention_removes_it(cluster):
    limits = "--log-limit", "64k", "--log-total", "100k"
    cluster.start(("a", *limits), ("b", *limits, *NO_PORT))
    cluster.remote("var", "set", "SECRET", stdin="swordfish")
    line = f"echo $SECRET 你好; seq 100000; {cluster.gate.line}; seq 100001 200000"
    cluster.add("job", line, node="b", variables=["SECRET"])
    first = cluster.run("job")
    until(lambda: cluster.call(run_logs.read_log, run_id=first, offset=-7).text == "100000\n")
    page = cluster.call(run_logs.read_log, run_id=first)
    assert " 你好\n1\n2\n" in page.text and "swordfish" not in page.text and not page.complete
    live = cluster.remote("run", "search", "你好")
    assert "1.1:1: " in live.stdout and "still being written: 1." in live.stderr
    cluster.gate.open()
    size = cluster.reaches(first, "succeeded").attempts[0].log_bytes
    assert (
        32 * 1024 < size == cluster.value("SELECT sum(length(data)) FROM log_chunks") <= 64 * 1024
    )
    head, _, tail = cluster.remote("run", "logs", first).stdout.partition("bytes dropped here")
    assert head.startswith(page.text) and len(page.text.encode()) == 32 * 1024
    numbers = [int(number) for number in tail.splitlines()[2:]]
    assert numbers == list(range(numbers[0], 200_001))
    assert cluster.remote("run", "search", "200000").stdout.endswith("1.1:?: 200000\n")

    for _ in range(2):  # The newest three logs stay, whatever the limit.
        cluster.reaches(cluster.run("job"), "succeeded")
    newest = cluster.reaches(cluster.run("job"), "succeeded").run_id
    until(lambda: cluster.call(run_logs.read_log, run_id=first).expired)
    kept = dict(cluster.rows("SELECT run_id, sum(length(data)) FROM log_chunks GROUP BY 1"))
    assert first not in kept and newest in kept
    assert "no longer kept: 1." in cluster.remote("run", "search", "swordfish", code=1).stderr
    assert cluster.call(figures.figures).tallies["log_bytes"] == sum(kept.values())
    assert list(cluster.root.glob("nodes/*/logs/*")) == []


def test_every_node_gives_the_same_figures_for_the_runs_of_all(cluster):
    a, b = cluster.start(("a",), ("b",))
    cluster.add("job", "true")
    for idle in ("a", "b"):
        cluster.call(nodes.drain, name=idle)
        assert cluster.reaches(cluster.run("job"), "succeeded").attempts[0].node != idle
        cluster.call(nodes.drain, name=idle, draining=False)
    from_a = cluster.call(figures.figures, a)
    assert from_a == cluster.call(figures.figures, b)
    assert [task.successes for task in from_a.tasks] == [2]
    assert "100% (2 of 2)" in cluster.remote("task", "stats", "job", via=b).stdout


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.messages.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def test_a_failure_is_notified_once_with_its_log_although_every_node_looks(cluster):
    cluster.environment["no_proxy"] = "127.0.0.1"
    cluster.start(("a", *SHORT_LEASE), ("b", *NO_PORT), ("c", *NO_PORT))
    with ThreadingHTTPServer(("127.0.0.1", 0), Inbox) as inbox:
        inbox.messages = []
        threading.Thread(target=inbox.serve_forever, args=[0.01]).start()
        try:
            cluster.call(channels.add, url=f"json://127.0.0.1:{inbox.server_port}/?rto=60")
            cluster.add("job", "echo out of paper; exit 3", node="b")
            cluster.reaches(cluster.run("job"), "failed")
            # The outbox is empty, and no notifier that could still send is connected.
            connected = "SELECT count(*) FROM pg_stat_activity WHERE application_name IN ('b', 'c')"
            until(
                lambda: not cluster.value("SELECT 1 FROM outbox") and cluster.value(connected) == 2,
                60,
            )
        finally:
            inbox.shutdown()
    (message,) = inbox.messages
    assert message["title"] == f"ql3: job failed [{cluster.value('SELECT current_database()')}]"
    assert {"Node: b", "| out of paper"} < set(message["message"].splitlines())
