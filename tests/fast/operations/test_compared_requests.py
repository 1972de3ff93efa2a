"""A write is compared in the form that release 0.1.0 gave it, so a replay outlasts an upgrade."""

import msgspec
import pytest

from ql3.operations.compared_requests import compared_form
from ql3.operations.runs import runs
from ql3.operations.tasks import manifests, tasks
from ql3.operations.variables import variables

COMMON = {"projectId": "default", "mutationId": "6f1f6f0e-5d0a-4b0e-9c53-0d8d3a1f2b7c"}
MANIFEST = {"name": None, "path": None, "tasks": {"job": {"command": "true"}}}


def compared(operation, fields):
    request = msgspec.convert(COMMON | fields, operation.request_type)
    return msgspec.json.encode(compared_form(operation.name, request), order="sorted")


@pytest.mark.parametrize(
    ("operation", "old_fields", "later_fields"),
    [
        (
            manifests.apply,
            {"manifest": MANIFEST, "prune": False},
            {"manifest": MANIFEST | {"locks": {"db": {"slots": 2}}}},
        ),
        (variables.set_variables, {"values": {"A": "1"}, "note": None}, {"shared": True}),
        (
            tasks.edit,
            {
                "taskId": "job",
                "repin": None,
                "expectedRevision": None,
                "options": {},
                "defaultTimezone": None,
                "expectedTriggers": None,
            },
            {"addTo": ["read"]},
        ),
    ],
)
def test_a_later_field_counts_only_if_it_is_set(operation, old_fields, later_fields):
    as_then = msgspec.json.encode(COMMON | old_fields, order="sorted")
    assert compared(operation, old_fields) == as_then
    assert compared(operation, old_fields | later_fields) != as_then


def test_a_run_that_was_answered_before_the_upgrade_is_answered_again(world):
    world.add("job")
    result = world.call(runs.start, task_id="job")
    as_then = msgspec.to_builtins(result)
    for key in ("cause", "dueAtMs", "parentRunId", "parameters"):
        del as_then["run"][key]
    assert runs.RunResult.from_stored(msgspec.json.encode(as_then).decode()) == result
