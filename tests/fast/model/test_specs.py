"""Registries are exact and frozen, and a spec stays within its budget."""

import pytest

from ql3.model.errors import Invalid
from ql3.model.schedules import schedule_kinds
from ql3.model.specs import TASK_BUDGET, TRIGGER_BUDGET, Descriptor, Registry, Spec

THING = "example.org/thing@v1"


def descriptor(schema, normalize=lambda config, _: config):
    return Descriptor(schema, normalize, lambda config: config)


@pytest.mark.parametrize(
    "names",
    [
        [],
        [f"example.org/thing@v{number}" for number in range(1, 34)],
        [THING, THING],
        ["example.org/*@v1"],
        ["example.org/thing"],
        ["qinglong/thing@v1"],
        ["ql3/thing@v1"],
    ],
    ids=["none", "33", "twice", "wildcard", "no version", "qinglong", "ql3"],
)
def test_a_registry_takes_1_to_32_exact_names_outside_the_reserved_ones(names):
    with pytest.raises(ValueError, match=r"registry|schema"):
        Registry("TRIGGER", TRIGGER_BUDGET, [], map(descriptor, names))


def test_nothing_registers_late():
    extensions = [descriptor(THING)]
    registry = Registry("TRIGGER", TRIGGER_BUDGET, schedule_kinds.BUILT_IN, extensions)
    extensions.append(late := descriptor("example.org/thing@v2"))
    with pytest.raises(TypeError):
        registry.descriptors[late.schema] = late
    with pytest.raises(Invalid) as refusal:
        registry.normalize(Spec(late.schema, {}), 0)
    assert refusal.value.code == "TRIGGER_SPEC_UNSUPPORTED"


def test_what_a_descriptor_returns_is_held_to_the_budget():
    registry = Registry(
        "TRIGGER", TRIGGER_BUDGET, [], [descriptor(THING, lambda *_: {"a": "x" * 4097})]
    )
    with pytest.raises(Invalid, match="4,096"):
        registry.normalize(Spec(THING, {}), 0)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 0


def with_nodes(count):
    lists, rest = divmod(count - 1, 101)
    return {f"list{index}": [0] * 100 for index in range(lists)} | {
        f"leaf{index}": 0 for index in range(rest)
    }


def with_size(size):
    frame = len(f'{{"schema":"{THING}","config":{{"a":[]}}}}') + 20 * 3 - 1
    each, rest = divmod(size - frame, 20)
    return {"a": ["x" * each] * 19 + ["x" * (each + rest)]}


@pytest.mark.parametrize(
    ("config", "task_limit", "trigger_limit"),
    [
        (with_size, 65_536, 16_384),
        (with_nodes, 1024, 512),
        (nested, 12, 8),
        (lambda count: {"a": [0] * count}, 256, 128),
        (lambda size: {"a": "é" + "x" * (size - 2)}, 16_384, 4096),
        (lambda size: {"k" * size: 0}, 128, 128),
    ],
    ids=["size", "nodes", "depth", "entries", "string", "key"],
)
def test_each_budget_ends_exactly_where_upstreams_does(config, task_limit, trigger_limit):
    for budget, limit in ((TASK_BUDGET, task_limit), (TRIGGER_BUDGET, trigger_limit)):
        budget.check(Spec(THING, config(limit)))
        with pytest.raises(Invalid, match=f"{limit:,}|{limit}"):
            budget.check(Spec(THING, config(limit + 1)))
