"""`ql3 cluster adopt`."""

import json
import platform
import sqlite3
from contextlib import closing

import msgspec
import pytest
from support.cluster import Cluster
from support.jobs import alive
from support.site import Site, until

from ql3.client.local import LocalClient
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.errors import Unauthenticated
from ql3.model.tasks.options import TaskOptions
from ql3.operations.access import credentials, people
from ql3.operations.health import channels, status
from ql3.operations.runs import backfills, run_details, run_logs, runs
from ql3.operations.tasks import tasks
from ql3.operations.variables import variables

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.


class Lone(Site):
    def call(self, operation, **fields):
        with closing(LocalClient(Deployment(Settings(root=str(self.root))))) as client:
            return client.call(operation, operation.request_type(**fields))


@pytest.fixture
def lone(tmp_path_factory):
    with closing(Lone(tmp_path_factory.mktemp("lone"))) as made:
        made.ql3("init", "--profile", "edge")
        yield made


def members_without_links(site):
    """A link is a credential, so it stays behind."""
    members = site.call(people.list_users).items
    return [msgspec.structs.replace(member, link_expires_at_ms=None) for member in members]


def test_history_logs_variables_and_channels_move_and_credentials_stay(empty, lone):
    lone.call(variables.set_variables, values={"SECRET": "swordfish"})
    options = TaskOptions(
        command="true", cron=["0 0 1 1 *"], timezone="Asia/Shanghai", variables=["SECRET"]
    )
    lone.call(tasks.add, task_id="job", options=options)
    line = 'seq 400000; test "$SECRET" = swordfish'
    lone.call(tasks.edit, task_id="job", repin=True, options=TaskOptions(command=line, name="备份"))
    lone.ql3("task", "run", "job", "--wait")
    lone.call(channels.add, url="json://127.0.0.1:9/hook", named_only=True, language="zh")
    lone.call(channels.test)
    lone.call(people.set_role, user_id="ada", role="operator")
    token = lone.call(credentials.add_token, name="old", role="owner").token
    lone.call(backfills.start, task_id="job", from_text="2020-01-01", to_text="2020-01-01")
    lone.call(backfills.cancel, backfill_id=1)
    questions = [
        (backfills.show, {"backfill_id": 1}),
        (run_details.show, {"run_id": 1}),
        (run_logs.read_log, {"run_id": 1}),
        (run_logs.read_log, {"run_id": 1, "offset": -200_000}),
        (variables.read, {"name": "SECRET"}),
        (channels.list_channels, {}),
        (status.verify, {}),
    ]
    answers = [lone.call(operation, **fields) for operation, fields in questions]
    members = members_without_links(lone)
    events = {event.event_id for event in lone.call(people.list_audit, limit=256).items}
    waiting = lone.call(runs.start, task_id="job").run.run_id

    moved = empty.json("cluster", "adopt", "--node=any", lone.root)
    empty.token = moved["entry"]["token"]
    empty.launch("a").ready()
    assert (moved["revisions"], moved["runs"]) == (4, 2)
    assert moved["formerName"] == platform.node()
    assert [empty.call(operation, **fields) for operation, fields in questions] == answers
    assert members_without_links(empty) == members
    assert events < {event.event_id for event in empty.call(people.list_audit, limit=256).items}
    assert empty.reaches(waiting, "succeeded").attempts[0].node == "a"
    assert empty.run("job") == waiting + 1
    empty.call(channels.test)
    assert [tried.kind for tried in empty.call(channels.show, name="json").deliveries].count(
        "test"
    ) == 2
    for local in (token, json.loads((lone.root / "credential.json").read_text())["token"]):
        with pytest.raises(Unauthenticated):
            empty.call(status.status, token=local)
    assert empty.value("SELECT count(*) FROM keys WHERE wrapped IS NOT NULL") == 2
    assert "has moved to a cluster" in lone.ql3("serve", code=1).stderr


def test_tasks_move_only_with_a_node_and_go_on_firing_as_they_did(empty, lone):
    yearly = {"command": "true", "cron": ["0 0 1 1 *"], "timezone": "UTC"}
    for task_id, extra in {"plain": {}, "stale": {}, "paused": {}, "own": {"node": "gpu"}}.items():
        lone.call(tasks.add, task_id=task_id, options=TaskOptions(**yearly, **extra))
    lone.call(tasks.edit, task_id="stale", repin=False, options=TaskOptions(command="false"))
    lone.call(tasks.disable, task_id="paused")
    lone.call(runs.start, task_id="plain")
    with closing(sqlite3.connect(lone.root / "ql3.sqlite")) as db:
        states = dict(db.execute("SELECT task_id, state FROM triggers"))

    assert "--node" in empty.ql3("cluster", "adopt", lone.root, code=1).stderr
    moved = empty.json("cluster", "adopt", "--node", "old", lone.root)
    assert moved["bound"] == 3
    empty.token = moved["entry"]["token"]
    empty.launch("old").ready()
    for task_id, state in states.items():
        assert empty.value(f"SELECT state FROM triggers WHERE task_id = '{task_id}'") == state
        newest = f"SELECT content FROM task_revisions WHERE task_id = '{task_id}' ORDER BY revision"
        node = "gpu" if task_id == "own" else "old"
        assert f'"node":"{node}"' in empty.value(f"{newest} DESC LIMIT 1")
    assert empty.reaches(2, "succeeded").node_label == "old"
    assert not empty.call(status.verify).problems


def test_a_served_busy_or_damaged_deployment_and_a_used_cluster_are_refused(
    cluster, lone, server, tmp_path_factory
):
    def refusal(target, folder=lone.root):
        output = target.ql3("cluster", "adopt", "--node=any", folder, code=1).stderr
        assert not (lone.root / "moved-to-cluster").exists()
        assert not cluster.value("SELECT 1 FROM runs")
        return output

    assert "there is no deployment" in refusal(cluster, lone.folder)
    daemon = lone.serve()
    lone.call(tasks.add, task_id="job", options=TaskOptions(command=cluster.gate.line))
    lone.call(runs.start, task_id="job")
    _, supervisor = cluster.gate.reached()
    assert "stop it first" in refusal(cluster)
    daemon.kill()
    daemon.wait()
    assert "still running" in refusal(cluster)
    cluster.gate.open()
    until(lambda: not alive(supervisor))

    with closing(Cluster(tmp_path_factory.mktemp("used"), server.new_database()).create()) as used:
        used.rows("INSERT INTO variables VALUES ('default', 'NAME', 1, TRUE)")
        assert "only an empty one" in refusal(used)
    with closing(sqlite3.connect(lone.root / "ql3.sqlite", isolation_level=None)) as db:
        db.execute("DROP TRIGGER task_revisions_no_update")
        db.execute("UPDATE task_revisions SET content = replace(content, 'sleep', 'SLEEP')")
        assert "nothing was moved" in refusal(cluster)
        db.execute("UPDATE task_revisions SET content = replace(content, 'SLEEP', 'sleep')")

    cluster.launch("a").ready()
    cluster.environment["QL3_SCRIPTS"] = "/shared/scripts"
    output = cluster.ql3("cluster", "adopt", "--node=any", lone.root).stdout
    assert output == (
        "Moved 1 revision and 1 Run. "
        "Share /shared/scripts with every node, and name it in their setting `scripts`.\n"
    )
    assert cluster.call(run_details.show, run_id=1).state == "succeeded"


def test_the_open_apis_ids_are_the_same_after_the_move(empty, lone):
    for task_id in ("a", "b"):
        lone.call(tasks.add, task_id=task_id, options=TaskOptions(command="true"))
    lone.call(tasks.edit, task_id="a", options=TaskOptions(name="Renamed"))
    with closing(sqlite3.connect(lone.root / "ql3.sqlite", isolation_level=None)) as db:
        # Damaged history, even what is no text, does not stand in the way.
        db.execute("DROP TRIGGER task_revisions_no_update")
        db.execute(
            """
            UPDATE task_revisions SET content = CAST(x'ff00' AS TEXT)
            WHERE task_id = 'a' AND revision = 1
            """
        )
        before = dict(db.execute("SELECT task_id, number FROM tasks"))

    empty.token = empty.json("cluster", "adopt", "--node=any", lone.root)["entry"]["token"]
    empty.launch("a").ready()
    empty.call(tasks.add, task_id="c", options=TaskOptions(command="true"))
    after = {
        task_id: empty.value(f"SELECT number FROM tasks WHERE task_id = '{task_id}'")
        for task_id in "abc"
    }
    assert after == before | {"c": before["b"] + 1}
