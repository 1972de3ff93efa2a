"""Requests for QingLong 3's put operations, and a way to see that one wrote nothing."""

import uuid

from ql3.model.specs import Spec
from support.world import START


def new_id():
    return str(uuid.uuid4())


def shell(line="true"):
    return Spec("qinglong/command@v1", {"command": {"kind": "shell", "command": line}})


def cron(expression="* * * * *", timezone="UTC", misfire="skip"):
    return Spec(
        "qinglong/cron@v1",
        {"expression": expression, "timezone": timezone, "misfirePolicy": misfire},
    )


def _put(fields):
    return {
        "mutation_id": new_id(),
        "expected_revision": None,
        "enabled": True,
        "occurred_at_ms": START,
    } | fields


def task_put(task_id="job", **fields):
    return _put(
        {"task_id": task_id, "name": "Job", "kind": "command", "spec": shell(), "labels": {}}
        | fields
    )


def trigger_put(task, trigger_id="tick", **fields):
    """Pins the revision that the summary `task` shows."""
    pin = {
        "task_id": task.task_id,
        "task_revision": task.revision,
        "task_content_digest": task.content_digest,
    }
    return _put({"trigger_id": trigger_id, "spec": cron()} | pin | fields)


def written(world):
    """Every row that a change to a definition touches."""
    tables = (
        "tasks",
        "task_revisions",
        "triggers",
        "trigger_revisions",
        "audit WHERE outcome = 'changed'",
    )
    return [set(world.db.query(f"SELECT * FROM {table}")) for table in tables]
