"""Registries are exact and frozen, and a spec stays within its budget."""

import pytest

from ql3.model.errors import Invalid, Unsupported
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.schedule_kinds import SCHEDULES
from ql3.model.specs import TASK_BUDGET, TRIGGER_BUDGET, Descriptor, Registry, Spec
from ql3.model.tasks.commands import COMMANDS, TaskContext

THING = "example.org/thing@v1"


def descriptor(schema, normalize=lambda config, context: config):
    return Descriptor(schema=schema, normalize=normalize, read=lambda config: config)


@pytest.mark.parametrize(
    "names",
    [
        pytest.param([], id="none"),
        pytest.param([f"example.org/thing@v{number}" for number in range(1, 34)], id="33"),
        pytest.param([THING, THING], id="twice"),
        pytest.param(["example.org/*@v1"], id="wildcard"),
        pytest.param(["example.org/thing"], id="no version"),
        pytest.param(["qinglong/thing@v1"], id="qinglong"),
        pytest.param(["ql3/thing@v1"], id="ql3"),
    ],
)
def test_a_registry_takes_1_to_32_exact_names_outside_the_reserved_ones(names):
    with pytest.raises(ValueError, match=r"registry|schema"):
        Registry("TRIGGER", TRIGGER_BUDGET, built_in=[], extensions=map(descriptor, names))


def test_nothing_registers_late():
    extensions = [descriptor(THING)]
    registry = Registry("TRIGGER", TRIGGER_BUDGET, schedule_kinds.BUILT_IN, extensions)
    late = descriptor("example.org/thing@v2")
    extensions.append(late)
    with pytest.raises(TypeError):
        registry.descriptors[late.schema] = late
    with pytest.raises(Invalid) as refusal:
        registry.normalize(Spec(late.schema, {}), context=0)
    assert refusal.value.code == "TRIGGER_SPEC_UNSUPPORTED"


def test_what_a_descriptor_returns_is_held_to_the_budget():
    oversized = descriptor(THING, normalize=lambda config, context: {"a": "x" * 4097})
    registry = Registry("TRIGGER", TRIGGER_BUDGET, built_in=[], extensions=[oversized])
    with pytest.raises(Invalid, match="4,096"):
        registry.normalize(Spec(THING, {}), context=0)


COMMAND = {"command": {"kind": "shell", "command": "true"}}
CRON = {"expression": "0 3 * * *", "timezone": "UTC", "misfirePolicy": "skip"}


@pytest.mark.parametrize(
    ("spec", "unknown", "code"),
    [
        (Spec("ql3/command@v2", COMMAND), "ql3/command@v2", "TASK_SPEC_UNSUPPORTED"),
        (Spec("ql3/command@v1", COMMAND | {"colour": 1}), "colour", "TASK_SPEC_SEMANTIC_INVALID"),
        (Spec("ql3/command@v1", COMMAND | {"overlap": "hop"}), "hop", "TASK_SPEC_SEMANTIC_INVALID"),
    ],
)
def test_an_unknown_command_is_unsupported_to_read_and_invalid_to_write(spec, unknown, code):
    with pytest.raises(Unsupported, match=f"{unknown}.*upgrade ql3"):
        COMMANDS.read(spec)
    with pytest.raises(Invalid) as refusal:
        COMMANDS.normalize(spec, TaskContext(project_id="default", kind="command"))
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("spec", "unknown"),
    [
        (Spec("ql3/tide@v1", {}), "ql3/tide@v1"),
        (Spec("qinglong/cron@v1", CRON | {"jitter": 1}), "jitter"),
        (Spec("qinglong/cron@v1", CRON | {"misfirePolicy": "fire_all"}), "fire_all"),
        (Spec("qinglong/cron@v1", CRON | {"timezone": "Mars/Olympus"}), "Mars/Olympus"),
        (Spec("ql3/boot@v1", {"delayMs": 1}), "delayMs"),
        (Spec("ql3/after@v1", {"taskId": "first", "on": "start"}), "start"),
    ],
)
def test_an_unknown_schedule_is_unsupported_to_read_and_invalid_to_write(spec, unknown):
    with pytest.raises(Unsupported, match=f"{unknown}.*upgrade ql3"):
        SCHEDULES.read(spec)
    with pytest.raises(Invalid):
        SCHEDULES.normalize(spec, context=0)


def with_depth(depth):
    return {"a": with_depth(depth - 1)} if depth else 0


def with_nodes(count):
    """Return a config of so many values: itself, lists of 100 numbers, and single numbers."""
    list_count, leaf_count = divmod(count - 1, 101)
    lists = {f"list{index}": [0] * 100 for index in range(list_count)}
    leaves = {f"leaf{index}": 0 for index in range(leaf_count)}
    return lists | leaves


def with_size(size):
    """Return a config whose spec takes so many bytes, in strings that are each within bounds."""
    count = 20
    quotes_and_commas = 3 * count - 1
    frame = len(f'{{"schema":"{THING}","config":{{"a":[]}}}}') + quotes_and_commas
    length, remainder = divmod(size - frame, count)
    strings = ["x" * length] * count
    strings[-1] += "x" * remainder
    return {"a": strings}


@pytest.mark.parametrize(
    ("make_config", "task_limit", "trigger_limit"),
    [
        pytest.param(with_size, 65_536, 16_384, id="size"),
        pytest.param(with_nodes, 1024, 512, id="nodes"),
        pytest.param(with_depth, 12, 8, id="depth"),
        pytest.param(lambda count: {"a": [0] * count}, 256, 128, id="entries"),
        pytest.param(lambda size: {"a": "é" + "x" * (size - 2)}, 16_384, 4096, id="string"),
        pytest.param(lambda size: {"k" * size: 0}, 128, 128, id="key"),
    ],
)
def test_each_budget_ends_exactly_where_upstreams_does(make_config, task_limit, trigger_limit):
    for budget, limit in ((TASK_BUDGET, task_limit), (TRIGGER_BUDGET, trigger_limit)):
        budget.check(Spec(THING, make_config(limit)))
        with pytest.raises(Invalid, match=f"{limit:,}|{limit}"):
            budget.check(Spec(THING, make_config(limit + 1)))
