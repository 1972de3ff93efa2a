"""schemathesis against the OpenAPI document. FUZZ_EXAMPLES, FUZZ_SEED and FUZZ_MODE make it search further."""

import json
import os
import subprocess
from contextlib import closing

from support.served import Served
from support.site import BIN

from ql3.model.tasks.options import TaskOptions
from ql3.operations.runs import runs
from ql3.operations.tasks import tasks
from ql3.store.dialects.sqlite import Sqlite

# These would send messages, start jobs, or take away the token that the search needs.
LEFT_OUT = r"^(channel\.(add|test)|run\.(start|retry)|credential\.revoke|user\.(role|switch)|project\.archive)$"


KNOWN = {"projectId": "default", "taskId": "0", "triggerId": "0:1", "runId": 1, "timezone": "UTC"}


def steered(document):
    """With random ids, nearly every request would end at "no such Project"."""

    def steer(name, schema):
        known = {"const": KNOWN.get(name)}
        return (
            known
            if name == "projectId"
            else {"anyOf": [known, schema]}
            if name in KNOWN
            else schema
        )

    for methods in document["paths"].values():
        for parameter in methods.get("get", {}).get("parameters", ()):
            parameter["schema"] = steer(parameter["name"], parameter["schema"])
        if body := methods["post"].get("requestBody"):
            content = body["content"]["application/json"]
            shape = document["components"]["schemas"][content["schema"]["$ref"].rpartition("/")[2]]
            if (
                "mutationId" not in shape["required"]
            ):  # Generated ones repeat, and would end as conflicts.
                shape["properties"].pop("mutationId", None)
            content["schema"] = shape | {
                "properties": {name: steer(name, s) for name, s in shape["properties"].items()}
            }
    return json.dumps(document)


def test_no_generated_request_causes_a_server_error(site):
    with closing(Served(site)) as served:
        served.console(
            tasks.add,
            task_id="0",
            options=TaskOptions(command="echo hi", cron=["0 0 1 1 *"], timezone="UTC"),
        )
        site.finished(served.console(runs.start, task_id="0").run.run_id)
        # Generated commands must never start, so from here on the database drops every new Run.
        with closing(Sqlite(str(site.root / "ql3.sqlite"), "")) as db:
            db.execute(
                "CREATE TRIGGER no_runs BEFORE INSERT ON runs BEGIN SELECT RAISE(IGNORE); END"
            )
        (site.folder / "openapi.json").write_text(
            steered(served.client().get("/api/openapi.json").json())
        )
        options = {
            "--url": served.url,
            "--header": f"Authorization: Bearer {served.token(manage=True)}",
            "--checks": "not_a_server_error,response_schema_conformance",
            "--exclude-operation-id-regex": LEFT_OUT,
            "--phases": "fuzzing",
            "--mode": os.environ.get("FUZZ_MODE", "all"),
            "--max-examples": os.environ.get("FUZZ_EXAMPLES", "3"),
            "--seed": os.environ.get("FUZZ_SEED", "1"),
            "--generation-database": "none",
            "--suppress-health-check": "all",
            "--request-timeout": "60",
        }
        command = [BIN / "schemathesis", "run", "openapi.json", *map("=".join, options.items())]
        done = subprocess.run(command, capture_output=True, text=True, cwd=site.folder)
        assert done.returncode == 0, done.stdout + done.stderr + served.daemon.log.read_text()
        assert len(served.console(runs.list_runs).items) == 1
