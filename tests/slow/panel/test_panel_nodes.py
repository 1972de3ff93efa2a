"""A cluster's nodes in the browser."""

import signal

from playwright.sync_api import expect
from support.browser import link, press, row
from support.cluster import NO_PORT

from ql3.operations.deployment import clusters
from ql3.operations.health import nodes


def test_a_node_is_drained_resumed_and_forgotten_and_its_late_report_is_shown(cluster, unserved):
    _, beta_daemon = cluster.start(["alpha"], ["beta", *NO_PORT])
    page = unserved.connect(clusters.recover(cluster.deployment).link).enter()
    link(page, "Settings").click()
    link(page, "Nodes").click()
    beta = row(page, "beta")
    press(page, "Drain", beta)
    expect(page.locator(".node .state")).to_have_text(["Serving", "Draining"])
    press(page, "Resume", beta)
    assert [node.draining for node in cluster.call(nodes.list_nodes)] == [False, False]
    beta_daemon.end(signal.SIGTERM)
    expect(beta.locator(".state")).to_have_text("Down")
    press(page, "Forget", beta)
    assert [node.name for node in cluster.call(nodes.list_nodes)] == ["alpha"]

    cluster.add("job", "true")
    run_id = cluster.run("job")
    cluster.reaches(run_id, "succeeded")
    cluster.rows("UPDATE attempts SET late_state = 'failed', late_exit_code = 7")
    page.goto(f"runs/{run_id}")
    expect(page.locator("#run-head .banner")).to_contain_text(
        "alpha reported its end: Failed · Exit code 7"
    )
