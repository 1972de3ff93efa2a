"""The same commands with `--server`, from a machine that has no deployment."""

import json
import os
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.served import Served
from support.site import BIN, Site

from ql3.model.access.tokens import KEY_SIZE, Token
from ql3.model.tasks.options import TaskOptions
from ql3.operations.runs import run_lists, runs
from ql3.operations.tasks import tasks


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Serve one deployment for all of these tests."""
    with closing(Site(tmp_path_factory.mktemp("remote"))) as site, closing(Served(site)) as made:
        yield made


@pytest.fixture
def far(served, site):
    """Return a Site that has only the server's address and a token."""
    site.environment |= {"QL3_SERVER": served.url, "QL3_TOKEN": served.token(manage=True)}
    yield site
    assert not site.root.exists()


@contextmanager
def proxy(served, far, relay):
    """Put a stand-in server between `far` and the real one.

    `relay` gets each request's path and fields, and a function that passes fields on to the real
    server. It returns the status and the JSON of the answer, or None to hang up.
    """
    client = served.client(far.environment["QL3_TOKEN"])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            answer = relay(self.path, json.loads(body), self.forward)
            if answer is not None:
                status, document = answer
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(json.dumps(document).encode())

        def forward(self, fields):
            response = client.post(self.path, json=fields)
            return response.status_code, response.json()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}).start()
        far.environment["QL3_SERVER"] = f"http://127.0.0.1:{server.server_port}"
        try:
            yield
        finally:
            server.shutdown()


def add(served, task_id, command):
    """Add a Task on the server's side."""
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
    added = far.ql3("task", "add", "relative", "--cwd", "jobs", "--", "true", code=2)
    assert "full path" in added.stderr
    (far.folder / "tasks.yaml").write_text("tasks: {relative: {command: 'true', cwd: jobs}}")
    assert "give `cwd` in full" in far.ql3("apply", "tasks.yaml", "--dry-run").stderr


def test_what_only_the_server_refuses_has_its_file_and_line(far):
    (far.folder / "base.yaml").write_text("tasks:\n  lone: {command: 'true'}\n")
    (far.folder / "prod.yaml").write_text("tasks:\n  lone:\n    after: ghost\n")
    refused = far.ql3("apply", "base.yaml", "prod.yaml", "--dry-run", code=1)
    assert refused.stderr.startswith("prod.yaml:3: tasks.lone: after: there is no Task ghost")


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
    gate = far.folder / "gate"
    os.mkfifo(gate)
    add(served, "followed", f"echo first; timeout 60 cat {gate}")
    run = served.console(runs.start, task_id="followed").run
    command = [BIN / "ql3", "run", "logs", str(run.run_id), "-f"]
    with subprocess.Popen(
        command, env=far.environment, stdout=subprocess.PIPE, text=True
    ) as follower:
        assert follower.stdout.readline() == "first\n"
        gate.write_text("last\n")
        assert (follower.stdout.read(), follower.wait()) == ("last\n", 0)


def test_a_refusal_reads_as_it_does_locally(served, far):
    remote = far.ql3("--json", "task", "show", "none", code=1)
    local = served.site.ql3("--json", "task", "show", "none", code=1)
    assert (remote.stdout, remote.stderr) == (local.stdout, local.stderr)


def test_each_mistake_in_reaching_the_server_names_its_remedy(served, far):
    wrong_token = Token.parse(served.token())._replace(secret=bytes(KEY_SIZE)).text()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for flags, expected in (
            (["--token", ""], "needs a token"),
            (["--token", wrong_token], "expired or revoked"),
            (["--server", "localhost:5700"], "must read like"),
            (["--server", f"{served.url}/elsewhere"], "no such route"),
            (["--server", f"{served.url}/任务 a"], "must read like"),
            (["--server", f"http://127.0.0.1:{deaf.getsockname()[1]}"], "refused"),
        ):
            assert expected in far.ql3(*flags, "task", "list", code=1).stderr
    assert "own machine" in far.ql3("backup", "copy", code=1).stderr


def test_a_write_whose_answer_was_lost_takes_effect_once(served, far):
    paths = []

    def lose_each_first_answer(path, fields, forward):
        answer = forward(fields)
        paths.append(path)
        return answer if paths.count(path) > 1 else None

    add(served, "once", "true")
    with proxy(served, far, lose_each_first_answer):
        started = far.json("task", "run", "once")
    stored = served.console(run_lists.list_runs, task_id="once").items
    assert [run.run_id for run in stored] == [started["runId"]]


def test_fields_that_a_newer_server_adds_are_ignored(served, far):
    def add_fields(path, fields, forward):
        status, task = forward(fields)
        task["novelty"] = {"nested": [1]}
        task["options"]["novelty"] = True
        for trigger in task["triggers"]:
            trigger["novelty"] = None
        return status, task

    far.ql3("task", "add", "newer", "--cron", "0 0 1 1 *", "--tz", "UTC", "--", "echo one")
    expected = far.json("task", "show", "newer")
    with proxy(served, far, add_fields):
        assert far.json("task", "show", "newer") == expected


def test_a_value_that_only_a_newer_server_knows_asks_for_an_upgrade(served, far):
    def answer_with_a_new_status(path, fields, forward):
        return 200, {"status": "postponed"}

    with proxy(served, far, answer_with_a_new_status):
        error = json.loads(far.ql3("--json", "user", "enable", "ann", code=1).stderr)
    assert error["code"] == "UNSUPPORTED"
    for part in ("accepted the request", "postponed", "upgrade"):
        assert part in error["message"]


def test_a_request_holds_only_what_was_asked_for_so_that_an_older_server_takes_it(served, far):
    sent = {}

    def record(path, fields, forward):
        sent[path] = fields
        return forward(fields)

    with proxy(served, far, record):
        far.ql3("user", "add", "ann", "--role", "viewer")
        far.ql3("audit", "list")
    assert sent["/api/v1/user/role"].keys() == {"projectId", "mutationId", "userId", "role"}
    assert sent["/api/v1/audit/list"] == {"projectId": "default"}


@pytest.mark.parametrize("extra", [{}, {"parameters": {"name": "{odd}", "count": 2}}])
def test_a_refusal_keeps_the_parameters_that_the_server_sent(served, far, extra):
    refusal = {"code": "CONFLICT", "message": "{odd} is there twice"} | extra
    with proxy(served, far, lambda *_: (409, refusal)):
        error = json.loads(far.ql3("--json", "user", "list", code=1).stderr)
    assert error == {"parameters": {}} | refusal


def test_the_server_refuses_a_request_with_an_unknown_key(served):
    client = served.client(served.token(manage=True))
    body = {"taskId": "closed", "options": {"command": "true", "novelty": 1}}
    response = client.post(tasks.add.path, json=body)
    assert response.status_code == 400
    assert response.json()["message"] == "options: unknown key `novelty`"
