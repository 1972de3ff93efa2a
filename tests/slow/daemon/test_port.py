"""The daemon's port: TLS, proxies, the first link, and the panel process that comes and goes."""

import os
import random
import re
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import pytest
from support.jobs import alive
from support.served import Served, use_link
from support.site import until

from ql3.model.tasks.options import TaskOptions
from ql3.operations.access import people
from ql3.operations.runs import run_logs, runs
from ql3.operations.tasks import tasks
from ql3.sdk import Client, ops


@pytest.fixture
def serve(site):
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(Served(site, *arguments)))


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Return a folder of self-signed certificates, each of which is its own authority."""
    folder = tmp_path_factory.mktemp("pem")
    for name in ("server", "client", "stranger"):
        command = f"""
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
            -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt
        """
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


def identity(pem, name):
    return "--tls-cert", pem / f"{name}.crt", "--tls-key", pem / f"{name}.key"


def held(pid):
    """Return what a process has open."""
    found = set()
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.add(os.readlink(entry))
    return found


def sockets(pid):
    return {target for target in held(pid) if target.startswith("socket:")}


def health(served):
    return served.client().get("/healthz", headers={"Connection": "close"}).status_code


def test_the_edge_profile_opens_no_port_and_prints_no_link(site):
    del site.environment["QL3_LISTEN"]
    daemon = site.serve("--profile", "edge")
    assert not sockets(daemon.pid)
    assert "http" not in daemon.log.read_text()


def test_a_new_link_is_printed_at_each_start_until_one_is_used(serve):
    def restart(served):
        served.daemon.terminate()
        served.daemon.wait()
        return serve()

    def printed(served):
        return re.findall(r"http\S+link=\S+", served.daemon.log.read_text())

    first = serve()
    second = restart(first)
    (old,) = printed(first)
    (new,) = printed(second)
    browser = second.client()
    assert use_link(browser, old).status_code == 401
    assert browser.get(new).status_code == 200  # As a chat program's preview would.
    assert use_link(browser, new).status_code == 303
    assert printed(restart(second)) == []


def test_the_panel_process_starts_on_demand_stays_while_connected_and_leaves_when_idle(serve):
    served = serve("--panel-idle", "1s")
    assert served.panels() == []
    client = served.client()
    assert client.get("/healthz").status_code == 200
    (first,) = served.panels()
    client.close()
    until(lambda: not alive(first))
    assert health(served) == 200
    assert "failed" not in served.daemon.log.read_text()


def test_no_request_is_lost_as_the_panel_process_comes_and_goes(serve):
    served = serve("--panel-idle", "200ms")
    seen = set()

    def knock(seed):
        client = served.client()
        pauses = random.Random(seed)
        answers = set()
        deadline = time.monotonic() + 60
        while len(seen) < 6 and time.monotonic() < deadline:
            answers.add(client.get("/healthz", headers={"Connection": "close"}).status_code)
            seen.update(served.panels())
            # The process leaves within this span, so some knocks meet it.
            time.sleep(pauses.uniform(0.25, 0.7))
        return answers

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(knock, range(2))) == [{200}, {200}]
    assert len(seen) >= 6


def test_the_panel_process_leaves_with_a_killed_daemon_and_frees_the_port(serve):
    served = serve()
    assert served.client().get("/healthz").status_code == 200
    (panel,) = served.panels()
    served.daemon.kill()
    until(lambda: not alive(panel))
    assert health(serve("--listen", served.url.removeprefix("http://"))) == 200


def test_while_the_panel_process_keeps_crashing_the_daemon_answers_503_and_then_recovers(
    site, serve
):
    fault = site.folder / "uvicorn.py"
    fault.write_text("raise SystemExit(9)")
    site.environment["PYTHONPATH"] = str(site.folder)
    served = serve()
    response = served.client().get("/healthz")
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    assert "the panel process failed with code 9" in served.daemon.log.read_text()
    fault.unlink()
    until(lambda: health(served) == 200)


def test_each_process_holds_only_what_it_needs(site, serve):
    served = serve()
    (listener,) = sockets(served.daemon.pid)
    assert health(served) == 200
    command = "ls -l /proc/$$/fd /proc/$PPID/fd; env"
    served.console(tasks.add, task_id="look", options=TaskOptions(command=command))
    run_id = site.finished(served.console(runs.start, task_id="look").run.run_id)["runId"]
    job_and_supervisor = served.console(run_logs.read_log, run_id=run_id).text
    assert "QL3_RUN_ID" in job_and_supervisor
    assert not re.search(
        rf"{re.escape(listener)}|daemon\.lock|ql3\.sqlite|QL3_INHERITED", job_and_supervisor
    )
    (panel,) = served.panels()
    assert listener in held(panel)
    assert any(target.endswith("daemon.lock") for target in held(served.daemon.pid))
    assert not any(target.endswith("daemon.lock") for target in held(panel))
    assert sockets(served.daemon.pid) == {listener}
    assert not re.search(
        r"/(_ssl|_asyncio|_speedups)\.", Path(f"/proc/{served.daemon.pid}/maps").read_text()
    )


def test_tls_serves_browsers_and_the_cli_and_makes_cookies_secure(site, serve, pem):
    served = serve(*identity(pem, "server"))
    browser = served.client(verify=ssl.create_default_context(cafile=pem / "server.crt"))
    assert "; Secure" in use_link(browser, served.link()).headers["set-cookie"]
    remote = "--server", served.url, "--token", served.token()
    assert site.json(*remote, "--tls-ca", pem / "server.crt", "task", "list") == []
    assert "--tls-ca" in site.ql3(*remote, "task", "list", code=1).stderr


def test_with_an_authority_named_only_its_client_certificates_get_in(site, serve, pem):
    served = serve(*identity(pem, "server"), "--tls-ca", pem / "client.crt")
    remote = "--server", served.url, "--token", served.token(), "--tls-ca", pem / "server.crt"
    assert site.json(*remote, *identity(pem, "client"), "task", "list") == []
    with Client(
        root=site.root,
        server=served.url,
        token=served.token(),
        tls_ca=pem / "server.crt",
        tls_cert=pem / "client.crt",
        tls_key=pem / "client.key",
    ) as client:
        assert list(client.items(ops.task_list)) == []
    context = ssl.create_default_context(cafile=pem / "server.crt")
    for _ in ("no certificate", "a stranger's"):
        with pytest.raises(httpx.TransportError):
            served.client(verify=context).get("/healthz")
        context.load_cert_chain(pem / "stranger.crt", pem / "stranger.key")


def test_a_key_that_does_not_fit_its_certificate_stops_the_start(site, pem):
    done = site.ql3(
        "serve", "--tls-cert", pem / "server.crt", "--tls-key", pem / "client.key", code=1
    )
    assert "matching" in done.stderr


def behind_proxy(serve, *arguments):
    """Serve under a public URL, and find the real port, which the daemon then does not print."""
    served = serve("--public-url", "https://panel.test/ql3/", *arguments)
    (listener,) = sockets(served.daemon.pid)
    inode = listener.removeprefix("socket:").strip("[]")
    (row,) = [row for row in Path("/proc/net/tcp").read_text().splitlines() if f" {inode} " in row]
    _, local_address, *_ = row.split()
    _, hex_port = local_address.split(":")
    served.url = f"http://127.0.0.1:{int(hex_port, 16)}"
    return served


def test_a_sub_path_works_whether_the_proxy_strips_it_or_not(site, serve):
    served = behind_proxy(serve)
    assert served.link().startswith("https://panel.test/ql3/login?link=")
    for prefix in ("", "/ql3"):
        client = served.client()
        assert client.get(prefix or "/").headers["location"] == "/ql3/login"
        page = client.get(f"{prefix}/login")
        assert "Path=/ql3;" in page.headers["set-cookie"]
        targets = re.findall(r'(?:href|src|action)="(/[^"]*)"', page.text)
        assert targets
        assert all(target.startswith("/ql3/") for target in targets)
        assets = [
            prefix + target.removeprefix("/ql3") for target in targets if "/static/" in target
        ]
        assert {client.get(asset).status_code for asset in assets} == {200}
        assert client.get(f"{prefix}/api/openapi.json").json()["servers"] == [{"url": "/ql3"}]
    assert (
        site.json("--server", f"{served.url}/ql3/", "--token", served.token(), "task", "list") == []
    )


def test_only_the_trusted_proxy_is_believed_about_address_and_scheme(serve):
    served = serve("--trusted-proxy", "127.0.0.2")
    forwarded = {"X-Forwarded-For": "192.0.2.1, 192.0.2.2", "X-Forwarded-Proto": "https"}
    for address, believed in (("127.0.0.2", "192.0.2.2"), ("127.0.0.3", "127.0.0.3")):
        client = served.client("guess", address)
        client.get("/api/v1/status", headers=forwarded)
        assert served.console(people.list_audit).items[0].target == f"from {believed}"
        assert ("Secure" in client.get("/login", headers=forwarded).headers["set-cookie"]) == (
            believed != address
        )
