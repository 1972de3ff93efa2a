"""`ql3-task` and `ql3-trigger`, run as QingLong 3's scripts run them."""

import codecs
import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from support.puts import new_id
from support.site import Site

from ql3.daemon.scheduler import Scheduler
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import MINUTE
from ql3.store import nodes
from ql3.store.database import system_clock
from ql3.store.dialects.sqlite import Sqlite

BAD_FILE = "LOCAL_TRIGGER_COMMAND_CONFIGURATION_INVALID"
TASK_KEYS = (
    "projectId taskId revision name kind schema enabled contentDigest createdAtMs updatedAtMs"
)
TRIGGER_KEYS = (
    "projectId triggerId revision taskId taskRevision taskContentDigest schema enabled"
    " contentDigest createdAtMs updatedAtMs"
)
MAX_FILE_BYTES = 16_384
NOBODY = 65_534
TASK = {
    "taskId": "backup",
    "name": "Backup",
    "kind": "command",
    "spec": {
        "schema": "qinglong/command@v1",
        "config": {"command": {"kind": "argv", "file": "/bin/true", "args": []}},
    },
    "labels": {},
}
DIGEST = "5724bb0eae51cecec4f4d4976e81cd9ef3194b7036bc4ead645cb289250ee1d5"
CRON = {"expression": "* * * * *", "timezone": "UTC", "misfirePolicy": "skip"}
TRIGGER = {
    "triggerId": "tick",
    "taskId": "backup",
    "taskRevision": 1,
    "taskContentDigest": DIGEST,
    "spec": {"schema": "qinglong/cron@v1", "config": CRON},
}


class Tools:
    """Sends command files to a fresh deployment. A call answers with a result or an error code."""

    def __init__(self, site):
        self.site = site
        self.options = site.json("init")
        self.path = site.root / "command.json"

    def document(self, operation, options=(), **fields):
        request = {
            "projectId": "default",
            "requestId": "request-1",
            "failureAuditEventId": new_id(),
        }
        if operation.endswith(".put"):
            request |= {
                "expectedRevision": None,
                "mutationId": new_id(),
                "enabled": True,
                "occurredAtMs": 10**12,
            }
            request |= TASK if operation == "task.put" else TRIGGER
        else:
            request |= {"auditEventId": new_id()}
        options = self.options | dict(options)
        return {
            "schemaVersion": 1,
            "operation": operation,
            "options": options,
            "request": request | fields,
        }

    def write(self, content):
        self.path.unlink(missing_ok=True)
        self.path.touch(0o600)
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
        self.path.write_bytes(content)
        return self.path

    def run(self, path, noun="trigger"):
        """Return the result, or the code of the failure."""
        done = self.site.ql3("run", "--command-file", path, program=f"ql3-{noun}", code=None)
        (line,) = (done.stdout + done.stderr).splitlines()
        answer = json.loads(line)
        if "code" not in answer:
            assert done.returncode == 0
            assert done.stdout
            return answer
        assert done.returncode == 1
        assert not done.stdout
        assert list(answer) == ["code", "name", "message"]
        assert str(self.site.folder) not in line
        return answer["code"]

    def send(self, document):
        noun, _, _ = document["operation"].partition(".")
        return self.run(self.write(document), noun)

    def __call__(self, operation, options=(), **fields):
        return self.send(self.document(operation, options, **fields))

    def values(self, sql, **parameters):
        with closing(Sqlite(self.options["databasePath"], "")) as db:
            return db.values(sql, **parameters)


@pytest.fixture
def tools(site):
    return Tools(site)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A deployment with one Task, for tests that change no definition."""
    with closing(Site(tmp_path_factory.mktemp("site"))) as site:
        tools = Tools(site)
        tools("task.put")
        yield tools


def test_the_fresh_chain_queues_exactly_one_run_and_none_once_the_task_is_disabled(tools):
    def tick(minutes):
        deployment = Deployment(Settings(root=str(tools.site.root)))
        with closing(
            Sqlite(deployment.database, deployment.wake, lambda: due + minutes * MINUTE)
        ) as db:
            scheduler = Scheduler(db, Schemas(), nodes.Node("local", "boot", "", 1, due), MINUTE)
            while scheduler.step():
                pass
        return [
            (run["taskRevision"], run["scheduledForMs"], run["state"])
            for run in tools.site.json("run", "list")
        ]

    assert tools("task.put")["task"]["contentDigest"] == DIGEST
    before = system_clock()
    assert tools("trigger.put")["status"] == "created"
    (due,) = tools.values("SELECT next_at_ms FROM triggers")
    assert due > before
    assert tick(0) == tick(0) == [(1, due, "queued")]
    assert tools("task.put", expectedRevision=1, enabled=False)["status"] == "updated"
    assert tick(1) == [(1, due, "cancelled")]


@pytest.mark.parametrize(
    ("noun", "keys"), [("task", TASK_KEYS), ("trigger", TRIGGER_KEYS)], ids=["task", "trigger"]
)
def test_results_have_upstreams_keys_in_upstreams_order(tools, noun, keys):
    def expect(answer, verb, rest):
        expected = {"schemaVersion": 1, "operation": f"{noun}.{verb}"} | rest
        assert json.dumps(answer) == json.dumps(expected)

    id_key = f"{noun}Id"
    if noun == "trigger":
        tools("task.put")
    put = tools.document(f"{noun}.put", **{id_key: "a"})
    first = tools.send(put)[noun]
    second = tools(f"{noun}.put", **{id_key: "龙"})[noun]
    assert list(first) == keys.split()
    expect(tools.send(put), "put", {"status": "existing", noun: first})

    inspect = tools.document(f"{noun}.inspect", **{id_key: "a"})
    for _ in range(2):
        expect(tools.send(inspect), "inspect", {"found": True, noun: first})
    expect(
        tools(f"{noun}.inspect", **{id_key: "b"}),
        "inspect",
        {"found": False, "projectId": "default", id_key: "b"},
    )
    for cursor, page, following in (
        ({}, first, {id_key: "a"}),
        ({"after": {id_key: "a"}}, second, None),
    ):
        rest = {"projectId": "default", f"{noun}s": [page], "nextCursor": following}
        expect(tools(f"{noun}.list", limit=1.0, **cursor), "list", rest)


def test_anything_but_the_two_usages_exits_64(site):
    usage = site.ql3("-h", program="ql3-task").stdout
    assert usage.startswith("Usage: ql3-task run --command-file ")
    for noun, domain, arguments in (
        ("task", "TASK_DEFINITION", []),
        ("trigger", "TRIGGER", ["run", "--command-file=/a"]),
    ):
        answer = json.loads(site.ql3(*arguments, program=f"ql3-{noun}", code=64).stderr)
        assert list(answer) == ["code", "message"]
        assert answer["code"] == f"LOCAL_{domain}_CLI_USAGE_INVALID"


def spec(schema="qinglong/cron@v1", **config):
    return {"spec": {"schema": schema, "config": CRON | config}}


@pytest.mark.parametrize(
    ("operation", "fields", "code", "audited"),
    [
        ("trigger.put", {"extra": 1}, BAD_FILE, False),
        ("trigger.put", {"mutationId": "a1b2c3d4-0000-1000-8000-000000000001"}, BAD_FILE, False),
        (
            "trigger.put",
            dict.fromkeys(("mutationId", "failureAuditEventId"), new_id()),
            BAD_FILE,
            False,
        ),
        ("trigger.list", {"limit": 1, "after": None}, BAD_FILE, False),
        ("trigger.list", {"limit": 257}, BAD_FILE, False),
        (
            "trigger.put",
            {"occurredAtMs": 2**52},
            "LOCAL_TRIGGER_ADMINISTRATION_CONFIGURATION_INVALID",
            True,
        ),
        ("trigger.put", {"projectId": "absent"}, "LOCAL_TRIGGER_ADMINISTRATION_FORBIDDEN", False),
        ("trigger.put", spec("ql3/boot@v1"), "TRIGGER_SPEC_UNSUPPORTED", True),
        ("trigger.put", spec(expression="61 25 * * *"), "TRIGGER_SPEC_SEMANTIC_INVALID", True),
        ("trigger.put", {"taskContentDigest": "0" * 64}, "TRIGGER_CONFLICT", True),
        ("task.put", {}, "TASK_DEFINITION_CONFLICT", True),
        ("task.put", {"taskId": "new", "kind": "script"}, "TASK_SPEC_SEMANTIC_INVALID", True),
    ],
)
def test_a_bad_request_gets_upstreams_code_and_failure_audit(
    shared, operation, fields, code, audited
):
    document = shared.document(operation, **fields)
    assert shared.send(document) == code
    outcomes = shared.values(
        "SELECT outcome FROM audit WHERE event_id = $event_id",
        event_id=document["request"]["failureAuditEventId"],
    )
    assert outcomes == (["denied"] if audited else [])
    stored = "SELECT task_id FROM task_revisions UNION ALL SELECT task_id FROM triggers"
    assert shared.values(stored) == ["backup"]


def test_the_file_must_be_private_plain_and_inside_the_deployment(shared):
    root = shared.site.root
    content = json.dumps(shared.document("trigger.list", limit=1)).encode()
    path = shared.write((codecs.BOM_UTF8 + content).ljust(MAX_FILE_BYTES))
    assert shared.run(path)["triggers"] == []

    outside = Path(shutil.copy(path, shared.site.folder))
    (root / "link.json").symlink_to(path)
    (root / "exit").symlink_to(shared.site.folder)
    os.mkfifo(root / "pipe", 0o600)
    paths = (
        outside,
        "root/command.json",
        f"{root}/./command.json",
        root / "link.json",
        root / "pipe",
        root / "exit/command.json",
    )
    for bad_path in paths:
        assert shared.run(bad_path) == BAD_FILE
    path.chmod(0o400)
    assert shared.run(path) == BAD_FILE
    assert shared.run(shared.write(shared.document("task.list", limit=1))) == BAD_FILE
    for bad in (
        content.ljust(MAX_FILE_BYTES + 1),
        content.decode().encode("utf-16"),
        b"[" * 16_000,
    ):
        assert shared.run(shared.write(bad)) == BAD_FILE
    if os.geteuid() == 0:
        os.chown(shared.write(content), NOBODY, -1)
        assert shared.run(path) == BAD_FILE


def test_the_tools_need_a_ready_and_private_deployment_and_never_make_one(tools):
    def code(**options):
        return tools("trigger.list", options, limit=1)

    other = tools.site.root / "other"
    assert code(databasePath=str(other)) == "ENOENT"
    assert not other.exists()
    assert code(databasePath=str(tools.site.folder / "outside")) == BAD_FILE
    other.touch(0o600)
    assert code(databasePath=str(other)) == "LOCAL_SQLITE_NOT_READY"
    other.write_text("neither a database nor a credential")
    assert code(databasePath=str(other)) == "LOCAL_SQLITE_NOT_READY"
    assert (
        code(credentialFilePath=str(other)) == "AUTHENTICATED_LOCAL_COMMAND_AUTHENTICATION_FAILED"
    )
    next(Path(tools.options["ownerPepperKeyringDirectory"]).iterdir()).write_text("A" * 43)
    assert code() == "LOCAL_OWNER_PEPPER_UNAVAILABLE"
    tools.site.root.chmod(0o750)
    assert code() == "AUTHENTICATED_LOCAL_COMMAND_CONFIGURATION_INVALID"
    rejected = "SELECT count(*) FROM audit WHERE outcome = 'authentication_rejected'"
    assert tools.values(rejected) == [3]


def test_a_policy_refusal_uses_up_the_mutation_id(tools):
    tools.site.ql3("user", "add", "vic", "--role", "viewer")
    credential = tools.site.json("credential", "issue", "vic")
    options = {"credentialFilePath": credential["credentialFilePath"]}
    put = tools.document("task.put", options)
    assert tools.send(put) == "LOCAL_TASK_DEFINITION_ADMINISTRATION_FORBIDDEN"
    tools.site.ql3("user", "add", "vic", "--role", "operator")
    assert tools.send(put) == "TASK_DEFINITION_ADMINISTRATION_MUTATION_CONFLICT"
    assert tools("task.put", options)["status"] == "created"
