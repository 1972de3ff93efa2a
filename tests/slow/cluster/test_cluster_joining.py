"""Creating a cluster, joining it, and the ways in that it refuses."""

import json
import shutil
import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from support.cluster import NO_PORT, SHORT_LEASE, children
from support.jobs import needs_root
from support.puts import new_id
from support.served import use_link
from support.site import Site, until

from ql3.deployment import cluster_key
from ql3.model.errors import Unauthenticated
from ql3.operations.health import nodes
from ql3.operations.runs import run_logs
from ql3.operations.tasks import tasks


def test_init_makes_the_folder_of_its_key(empty):
    key = empty.folder / "etc/ql3/cluster.key"
    empty.ql3("cluster", "init", "--cluster-key-file", key)
    assert key.stat().st_mode & 0o777 == 0o600


def test_of_two_inits_one_creates_the_cluster_and_its_token_and_link_work(empty):
    assert "ql3 cluster init" in empty.launch("early").refused()
    with ThreadPoolExecutor() as threads:
        inits = threads.map(lambda _: empty.ql3("cluster", "init", "--json", code=None), range(2))
        won, lost = sorted(inits, key=lambda done: done.returncode)
    assert (won.returncode, lost.returncode) == (0, 1)
    assert "holds a cluster already" in lost.stdout + lost.stderr
    assert empty.key.stat().st_mode & 0o777 == 0o600
    entry = json.loads(won.stdout)
    node = empty.launch("a").ready()
    assert [listed.name for listed in empty.call(nodes.list_nodes, node, entry["token"])] == ["a"]
    with httpx.Client(base_url=node.url, timeout=60, trust_env=False) as browser:
        assert use_link(browser, entry["link"]).status_code == 303
    recovered = empty.json("cluster", "recover")
    assert recovered["link"].startswith(node.url)
    assert empty.call(nodes.list_nodes, node, recovered["token"])


def test_a_node_with_a_wrong_missing_or_public_key_is_refused(cluster, tmp_path):
    cluster_key.create(str(tmp_path / "wrong"))
    Path(shutil.copy(cluster.key, tmp_path / "public")).chmod(0o644)
    reasons = {
        "wrong": "not hold this cluster's key",
        "missing": "cannot be read",
        "public": "open to every account",
    }
    for node in [cluster.launch(name, "--cluster-key-file", tmp_path / name) for name in reasons]:
        assert reasons[node.name] in node.refused()
    assert cluster.rows("SELECT name FROM nodes") == []


def test_a_node_is_refused_while_every_account_can_read_the_url_in_its_settings(cluster):
    cluster.root.mkdir()
    cluster.root.chmod(0o755)
    file = cluster.root / "ql3.toml"
    file.write_text(f'database_url = "{cluster.url}"')
    file.chmod(0o644)
    assert "mend it with chmod 600" in cluster.launch("a", *NO_PORT, QL3_DATABASE_URL="").refused()
    file.chmod(0o600)
    cluster.launch("a", *NO_PORT, QL3_DATABASE_URL="").ready()


def test_a_name_belongs_to_one_node_until_its_lease_runs_out(cluster, tmp_path):
    elsewhere = "--root", tmp_path / "elsewhere", *NO_PORT
    first = cluster.launch("a", *NO_PORT).ready()
    here = cluster.launch("a", *NO_PORT)
    there = cluster.launch("a", *elsewhere)
    assert "another daemon serves" in here.refused()
    assert "another node is called a" in there.refused()
    assert first.end(signal.SIGTERM) == 0
    second = cluster.launch("a", *elsewhere, *SHORT_LEASE).ready()
    second.freeze()
    until(lambda: cluster.value("SELECT lease_until_ms FROM nodes") < cluster.now_ms())
    third = cluster.launch("a", *NO_PORT).ready()
    second.thaw()
    assert "was given up while this node was silent" in second.refused()
    assert third.poll() is None


def test_a_cluster_is_managed_only_through_its_api(cluster, tmp_path):
    node = cluster.launch("a").ready()
    assert "only through its API" in cluster.ql3("task", "add", "job", "--", "true", code=1).stderr
    assert "ql3 cluster init" in cluster.ql3("init", code=1).stderr
    with closing(Site(tmp_path)) as lone:
        lone.environment["QL3_ROOT"] = str(tmp_path / "lone")
        options = lone.json("init")
    with pytest.raises(Unauthenticated):
        cluster.call(
            nodes.list_nodes,
            token=json.loads(Path(options["credentialFilePath"]).read_text())["token"],
        )
    options = {
        key: str(value).replace(str(tmp_path / "lone"), str(cluster.root))
        for key, value in options.items()
    }
    options = {key: value for key, value in options.items() if not value.isdigit()}
    request = {
        "projectId": "default",
        "requestId": "r",
        "auditEventId": new_id(),
        "failureAuditEventId": new_id(),
    }
    for noun in ("task", "trigger"):
        document = {"schemaVersion": 1, "operation": f"{noun}.list", "options": options}
        path = cluster.root / "command.json"
        path.write_text(json.dumps(document | {"request": request | {"limit": 1}}))
        path.chmod(0o600)
        done = cluster.ql3("run", "--command-file", path, program=f"ql3-{noun}", code=1)
        assert "ENOENT" in done.stdout + done.stderr
    assert (
        httpx.post(node.url + tasks.add.path, json={}, trust_env=False, timeout=60).status_code
        == 401
    )
    cluster.remote("task", "add", "job", "--", "true")
    assert cluster.rows("SELECT user_id, outcome FROM audit WHERE target = 'job'") == [
        ("owner", "changed")
    ]


def test_off_loopback_a_node_needs_tls_and_it_can_demand_client_certificates(cluster, tmp_path):
    for name in ("server", "client", "stranger"):
        command = f"""
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
            -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt
        """
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    cluster.launch(
        "a", "--tls-cert", "server.crt", "--tls-key", "server.key", "--tls-ca", "client.crt"
    )
    assert "needs TLS" in cluster.launch("open", "--listen", "0.0.0.0:0").refused()
    node = cluster.nodes[0].ready()
    listing = "cluster", "nodes", "--tls-ca", "server.crt"
    assert (
        node.url
        in cluster.remote(*listing, "--tls-cert", "client.crt", "--tls-key", "client.key").stdout
    )
    for has_certificate in (False, True):
        context = ssl.create_default_context(cafile=tmp_path / "server.crt")
        if has_certificate:
            context.load_cert_chain(tmp_path / "stranger.crt", tmp_path / "stranger.key")
        with pytest.raises((httpx.NetworkError, httpx.RemoteProtocolError)):
            httpx.get(f"{node.url}/healthz", verify=context, trust_env=False, timeout=60)


def log_of(cluster, command):
    cluster.add("job", command, cwd="/")
    run_id = cluster.run("job")
    cluster.reaches(run_id, "succeeded")
    return cluster.call(run_logs.read_log, run_id=run_id).text


def test_neither_a_job_nor_its_supervisor_inherits_the_url_or_the_key(cluster):
    cluster.launch("a", PGPASSWORD="hunter22").ready()
    seen = log_of(
        cluster,
        "cat /proc/$$/environ /proc/$PPID/environ | tr '\\0' '\\n';"
        " ls -l /proc/$$/fd /proc/$PPID/fd",
    )
    assert "QL3_RUN_ID=1" in seen
    assert [
        secret for secret in ("postgresql:", "cluster.key", "hunter22", "socket:") if secret in seen
    ] == []


@needs_root
def test_under_job_user_a_job_can_read_neither_the_key_nor_the_nodes_environment(cluster):
    node = cluster.launch("a", "--job-user", "nobody", "--database-url", cluster.url).ready()
    processes = [node.pid, *until(lambda: children(node.pid))]
    files = [
        cluster.key,
        *(f"/proc/{pid}/{name}" for pid in processes for name in ("environ", "cmdline")),
    ]
    seen = log_of(cluster, f"cat {' '.join(map(str, files))} | tr '\\0' ' '")
    assert seen.count("Permission denied") == 1 + len(processes)
    assert "ql3.daemon" in seen and "postgresql:" not in seen
