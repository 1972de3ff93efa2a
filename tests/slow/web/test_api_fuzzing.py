"""schemathesis against the OpenAPI document.

FUZZ_EXAMPLES, FUZZ_SEED and FUZZ_MODE make it search further.
"""

import json
import os
import re
import subprocess
from contextlib import closing

from support.served import Served
from support.site import BIN

from ql3.model.tasks.options import TaskOptions
from ql3.operations.runs import run_lists, runs
from ql3.operations.tasks import tasks
from ql3.store.dialects.sqlite import Sqlite

# These would send messages, start jobs, or take away the token that the search needs.
EXCLUDED_OPERATIONS = [
    "channel.add",
    "channel.edit",
    "channel.test",
    "run.start",
    "run.retry",
    "credential.revoke",
    "user.role",
    "user.switch",
    "project.archive",
]
KNOWN_VALUES = {"taskId": "0", "triggerId": "0:1", "runId": 1, "timezone": "UTC"}


def steer_field(name, schema):
    """Return a field's schema, changed so that generated values often name what exists."""
    if name == "projectId":
        return {"const": "default"}
    if name in KNOWN_VALUES:
        return {"anyOf": [{"const": KNOWN_VALUES[name]}, schema]}
    return schema


def steer_body(content, components):
    """Replace the reference to a request's schema by a steered copy."""
    _, _, component_name = content["schema"]["$ref"].rpartition("/")
    schema = components[component_name]
    properties = {name: steer_field(name, field) for name, field in schema["properties"].items()}
    if "mutationId" not in schema["required"]:
        # Generated ones repeat, and would end as conflicts.
        properties.pop("mutationId", None)
    content["schema"] = schema | {"properties": properties}


def steer(document):
    """Steer every request. With random ids, nearly all would end at "no such Project"."""
    for methods in document["paths"].values():
        for parameter in methods.get("get", {}).get("parameters", ()):
            parameter["schema"] = steer_field(parameter["name"], parameter["schema"])
        body = methods["post"].get("requestBody")
        if body:
            steer_body(body["content"]["application/json"], document["components"]["schemas"])


def test_no_generated_request_causes_a_server_error(site):
    with closing(Served(site)) as served:
        served.console(
            tasks.add,
            task_id="0",
            options=TaskOptions(command="echo hi", cron=["0 0 1 1 *"], timezone="UTC"),
        )
        site.finished(served.console(runs.start, task_id="0").run.run_id)
        # Generated commands must never start, so every new Run is bound to an absent node.
        with closing(Sqlite(str(site.root / "ql3.sqlite"), "")) as db:
            db.execute(
                """
                CREATE TRIGGER no_starts AFTER INSERT ON runs BEGIN
                    UPDATE runs SET node_label = 'no such node' WHERE run_id = NEW.run_id;
                END
                """
            )
        document = served.client().get("/api/openapi.json").json()
        steer(document)
        (site.folder / "openapi.json").write_text(json.dumps(document))
        options = {
            "--url": served.url,
            "--header": f"Authorization: Bearer {served.token(manage=True)}",
            "--checks": "not_a_server_error,response_schema_conformance",
            "--exclude-operation-id-regex": f"^({'|'.join(map(re.escape, EXCLUDED_OPERATIONS))})$",
            "--phases": "fuzzing",
            "--mode": os.environ.get("FUZZ_MODE", "all"),
            "--max-examples": os.environ.get("FUZZ_EXAMPLES", "3"),
            "--seed": os.environ.get("FUZZ_SEED", "1"),
            "--generation-database": "none",
            "--suppress-health-check": "all",
            "--request-timeout": "60",
        }
        command = [BIN / "schemathesis", "run", "openapi.json", *map("=".join, options.items())]
        result = subprocess.run(command, capture_output=True, text=True, cwd=site.folder)
        assert result.returncode == 0, result.stdout + result.stderr + served.daemon.log.read_text()
        started = [
            run for run in served.console(run_lists.list_runs, limit=256).items if run.attempt
        ]
        assert [run.run_id for run in started] == [1]
