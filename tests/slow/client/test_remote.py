"""The same commands with `--server`, from a machine that has no deployment."""

import os
import socket
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.served import Served
from support.site import BIN, Site

from ql3.model.tasks.options import TaskOptions
from ql3.operations.runs import runs
from ql3.operations.tasks import tasks


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("remote"))) as site, closing(Served(site)) as made:
        yield made


@pytest.fixture
def far(served, site):
    site.environment |= {"QL3_SERVER": served.url, "QL3_TOKEN": served.token(manage=True)}
    yield site
    assert not site.root.exists()


@pytest.fixture
def lossy(served, far):
    """A proxy that passes every request on, but hangs up in place of the first answer to each operation."""
    client, seen = served.client(far.environment["QL3_TOKEN"]), []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            answer = client.post(
                self.path, content=self.rfile.read(int(self.headers["Content-Length"]))
            )
            seen.append(self.path)
            if seen.count(self.path) > 1:
                self.send_response_only(answer.status_code)
                self.end_headers()
                self.wfile.write(answer.content)

    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        far.environment["QL3_SERVER"] = f"http://127.0.0.1:{server.server_port}"
        yield far
        server.shutdown()


def add(served, task_id, command):
    served.console(tasks.add, task_id=task_id, options=TaskOptions(command=command))


def test_editing_remotely_asks_for_the_repin_choice(served, far):
    far.ql3("task", "add", "edited", "--cron", "0 0 1 1 *", "--tz", "UTC", "--", "echo one")
    assert "--repin" in far.ql3("task", "edit", "edited", "--", "echo two", code=None).stderr
    far.ql3("task", "edit", "edited", "--no-repin", "--", "echo two")
    assert far.json("task", "show", "edited")["state"] == "stale"
    far.ql3("task", "edit", "edited", "--repin", "--", "echo three")
    shown = far.json("task", "show", "edited")
    assert (shown["state"], shown["revision"]) == ("active", 3)
    assert shown == served.site.json("task", "show", "edited")


def test_a_task_added_remotely_takes_no_path_from_the_callers_machine(served, far):
    far.ql3("task", "add", "portable", "--", "only-on-the-server", "now")
    assert str(far.folder) not in served.site.ql3("task", "show", "portable").stdout


def test_a_relative_folder_is_not_taken_silently_from_the_callers_machine(far):
    assert (
        "full path"
        in far.ql3("task", "add", "relative", "--cwd", "jobs", "--", "true", code=2).stderr
    )
    (far.folder / "tasks.yaml").write_text("tasks: {relative: {command: 'true', cwd: jobs}}")
    assert "give `cwd` in full" in far.ql3("apply", "tasks.yaml", "--dry-run").stderr


def test_a_file_applies_remotely_and_then_shows_no_difference(far):
    (far.folder / "tasks.yaml").write_text(
        "timezone: UTC\ntasks:\n  applied: {command: 'true', cron: 0 0 1 1 *}\n"
    )
    far.ql3("apply", "tasks.yaml", "--check", code=1)
    far.ql3("apply", "tasks.yaml")
    far.ql3("apply", "tasks.yaml", "--check")
    assert "applied:" in far.ql3("export").stdout


def test_waiting_remotely_streams_the_log_and_exits_with_the_jobs_code(served, far):
    add(served, "waited", "echo 你好; exit 7")
    assert far.ql3("task", "run", "waited", "--wait", code=7).stdout == "你好\n"


def test_following_remotely_shows_lines_before_the_job_ends(served, far):
    os.mkfifo(gate := far.folder / "gate")
    add(served, "followed", f"echo first; timeout 60 cat {gate}")
    command = [
        BIN / "ql3",
        "run",
        "logs",
        str(served.console(runs.start, task_id="followed").run.run_id),
        "-f",
    ]
    with subprocess.Popen(
        command, env=far.environment, stdout=subprocess.PIPE, text=True
    ) as follower:
        assert follower.stdout.readline() == "first\n"
        gate.write_text("last\n")
        assert (follower.stdout.read(), follower.wait()) == ("last\n", 0)


def test_a_refusal_reads_as_it_does_locally(served, far):
    remote, local = (
        each.ql3("--json", "task", "show", "none", code=1) for each in (far, served.site)
    )
    assert (remote.stdout, remote.stderr) == (local.stdout, local.stderr)


def test_each_mistake_in_reaching_the_server_names_its_mend(served, far):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for flags, expected in (
            (["--token", ""], "needs a token"),
            (["--token", served.token()[:-43] + "A" * 43], "expired or revoked"),
            (["--server", "localhost:5700"], "must read like"),
            (["--server", f"{served.url}/elsewhere"], "no such route"),
            (["--server", f"{served.url}/任务 a"], "must read like"),
            (["--server", f"http://127.0.0.1:{deaf.getsockname()[1]}"], "refused"),
        ):
            assert expected in far.ql3(*flags, "task", "list", code=1).stderr
    assert "own machine" in far.ql3("backup", "copy", code=1).stderr


def test_a_write_whose_answer_was_lost_takes_effect_once(served, lossy):
    add(served, "once", "true")
    run = lossy.json("task", "run", "once")
    assert [each.run_id for each in served.console(runs.list_runs, task_id="once").items] == [
        run["runId"]
    ]
