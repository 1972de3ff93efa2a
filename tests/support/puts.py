"""Requests for QingLong 3's put operations, and a way to see that one wrote nothing."""

import uuid

from ql3.model.specs import Spec
from support.world import START


def new_id():
    """Return a version 4 UUID, the only kind that command files take."""
    return str(uuid.uuid4())


def shell(line="true"):
    """Return the spec of a shell command."""
    return Spec("qinglong/command@v1", {"command": {"kind": "shell", "command": line}})


def cron(expression="* * * * *", timezone="UTC", misfire="skip"):
    """Return the spec of a cron schedule."""
    return Spec(
        "qinglong/cron@v1",
        {"expression": expression, "timezone": timezone, "misfirePolicy": misfire},
    )


def _put_defaults():
    return {
        "mutation_id": new_id(),
        "expected_revision": None,
        "enabled": True,
        "occurred_at_ms": START,
    }


def task_put(task_id="job", **fields):
    """Return the fields of a request that creates a Task."""
    task = {"task_id": task_id, "name": "Job", "kind": "command", "spec": shell(), "labels": {}}
    return _put_defaults() | task | fields


def trigger_put(task, trigger_id="tick", **fields):
    """Return the fields of a request that creates a Trigger, pinned to the summary `task`."""
    trigger = {
        "trigger_id": trigger_id,
        "spec": cron(),
        "task_id": task.task_id,
        "task_revision": task.revision,
        "task_content_digest": task.content_digest,
    }
    return _put_defaults() | trigger | fields


def written(world):
    """Return every row that a change to a definition touches."""
    statements = (
        "SELECT * FROM tasks",
        "SELECT * FROM task_revisions",
        "SELECT * FROM triggers",
        "SELECT * FROM trigger_revisions",
        "SELECT * FROM audit WHERE outcome = 'changed'",
    )
    return [{tuple(row.values()) for row in world.db.rows(sql)} for sql in statements]
