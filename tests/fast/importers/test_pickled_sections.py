"""A file whose Tasks are kept as bytes reads as it would otherwise, errors included."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ql3.importers import documents
from ql3.importers.json_documents import parse_json
from ql3.importers.yaml_documents import parse_yaml
from ql3.model.errors import Invalid

WHOLE = ' {"name": "x", "tasks" : {"a": {"k": [1, null]},\n"b": null, "a": 2}, "locks": {}}\n'


def outcome(parse, text, pickled):
    repeated = set()
    try:
        document = parse(text, None, repeated, pickled)
    except Invalid as error:
        return error.message
    if isinstance(document, dict) and isinstance(document.get("tasks"), dict):
        entries = document["tasks"].items()
        document["tasks"] = {name: documents.opened(entry) for name, entry in entries}
    return document, repeated


@given(st.integers(0, len(WHOLE)), st.integers(0, 3), st.text(' \t{}[],:"a\\', max_size=2))
def test_json_with_any_slip(start, length, inserted):
    text = WHOLE[:start] + inserted + WHOLE[start + length :]
    assert outcome(parse_json, text, "tasks") == outcome(parse_json, text, None)


@pytest.mark.parametrize(
    "text",
    [
        "tasks: {a: &a {k: ~}, b: {<<: *a}, c: null}",
        "x-base: &base {a: {k: 1}}\ntasks: {<<: *base, b: {k: 2}}",
        "tasks: &all {a: {k: 1}}\nlocks: *all",
        "locks: {tasks: {a: {k: 1}}}\ntasks: [{a: {k: 1}}]",
    ],
)
def test_yaml_with_anchors_and_merges(text):
    assert outcome(parse_yaml, text, "tasks") == outcome(parse_yaml, text, None)
