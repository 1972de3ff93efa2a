"""Most of a short command's time goes into imports, so each loads only what it uses."""

import json
import re
import uuid
from typing import NamedTuple

import pytest
from support.site import Site

NEVER = (
    *("asyncio", "logging", "socket", "subprocess", "typing_extensions"),
    *("apprise", "jinja2", "nacl", "psycopg", "requests", "starlette", "yaml"),
    *("ql3.daemon", "ql3.importers", "ql3.notify", "ql3.registry", "ql3.scripts", "ql3.web"),
)
CHANGING = ("ql3.operations.tasks.changes", "ql3.store.plans")
STARTING = ("ql3.store.admission",)
EXPLAINING = ("ql3.operations.runs.explanations", "ql3.store.hindrances")
SHOWING_A_RUN = ("ql3.operations.runs.run_details",)


class Allowance(NamedTuple):
    most: int
    """How many of ql3's modules, with a few to spare. Look for a stray import before raising it."""
    unused: tuple[str, ...]


COMMANDS = {
    "--version": Allowance(30, ("sqlite3", "hashlib", "ql3.operations")),
    "run list": Allowance(100, CHANGING + STARTING + EXPLAINING + SHOWING_A_RUN),
    "run logs 1": Allowance(110, CHANGING + STARTING + EXPLAINING + SHOWING_A_RUN),
    "run show 1": Allowance(155, CHANGING + STARTING + EXPLAINING),
    "task show job": Allowance(180, CHANGING + STARTING + EXPLAINING),
    "task run job": Allowance(140, CHANGING + EXPLAINING + SHOWING_A_RUN),
    "why job": Allowance(210, CHANGING),
    "task edit job --repin --timeout 1h": Allowance(265, EXPLAINING + SHOWING_A_RUN),
}

SPEC = {
    "schema": "qinglong/command@v1",
    "config": {"command": {"kind": "argv", "file": "/bin/true", "args": []}},
}
PUT = {
    "mutationId": str(uuid.UUID(int=1, version=4)),
    "taskId": "put",
    "name": "Put",
    "kind": "command",
    "spec": SPEC,
    "labels": {},
    "enabled": True,
    "expectedRevision": None,
    "occurredAtMs": 10**12,
}
INSPECT = {"auditEventId": str(uuid.UUID(int=2, version=4)), "taskId": "job"}


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """Return a Site whose Task `job` has run, and whose commands report their imports."""
    site = Site(tmp_path_factory.mktemp("imports"))
    site.ql3("init")
    site.ql3("task", "add", "job", "--cron", "@daily", "--", "echo", "hello")
    site.ql3("task", "run", "job", "--wait")
    site.environment["PYTHONVERBOSE"] = "1"
    return site


def check_imports(done, allowance):
    modules = set(re.findall(r"^import '(.+)' #", done.stderr, flags=re.MULTILINE))
    own = sorted(name for name in modules if name.startswith("ql3."))

    assert modules.intersection(NEVER + allowance.unused) == set()
    assert 0 < len(own) <= allowance.most, own


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_imports_only_what_it_uses(used, line):
    check_imports(used.ql3(*line.split()), COMMANDS[line])


@pytest.mark.parametrize(
    ("operation", "fields", "allowance"),
    [
        ("task.inspect", INSPECT, Allowance(90, ("click", "inspect", *CHANGING, *STARTING))),
        ("task.put", PUT, Allowance(180, ("click", "inspect", *EXPLAINING))),
    ],
)
def test_a_command_file_imports_only_what_it_uses(used, operation, fields, allowance):
    ids = {"projectId": "default", "requestId": "one", "failureAuditEventId": str(uuid.uuid4())}
    document = {
        "schemaVersion": 1,
        "operation": operation,
        "options": used.json("init"),
        "request": ids | fields,
    }
    path = used.root / "command.json"
    path.touch(0o600)
    path.write_text(json.dumps(document))

    check_imports(used.ql3("run", "--command-file", path, program="ql3-task"), allowance)
