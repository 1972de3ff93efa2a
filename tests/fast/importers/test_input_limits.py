"""Input that would take far more memory than its size is refused before it does."""

import json
import tracemalloc

import pytest

from ql3.importers import crontab, documents
from ql3.importers.json_documents import parse_json
from ql3.importers.yaml_documents import parse_yaml
from ql3.model.errors import Invalid


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(documents, "MAX_VALUES", 100)
    monkeypatch.setattr(documents, "MAX_COLLECTIONS", 20)
    monkeypatch.setattr(crontab.reader, "MAX_LINES", 100)
    monkeypatch.setattr(crontab.reader, "MAX_INHERITED", 100)


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
@pytest.mark.parametrize(("item", "problem"), [([], "20 lists"), ("ab", "100 values")])
def test_too_many_values_are_refused_before_they_are_built(parse, item, problem):
    text = json.dumps([item] * 100_000)
    tracemalloc.start()
    try:
        with pytest.raises(Invalid, match=problem):
            parse(text)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * len(text)


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
def test_keys_and_marks_inside_quotes_do_not_count(parse):
    value = {f"key {number}": '\\",[{,[{\\' for number in range(90)}
    assert parse(json.dumps(value)) == value


def test_an_alias_counts_as_all_the_values_that_it_stands_for():
    with pytest.raises(Invalid, match="100 values"):
        parse_yaml("a: &a [1, 2, 3, 4, 5]\nb: &b [*a, *a, *a, *a]\nc: [*b, *b, *b, *b]")


@pytest.mark.parametrize(
    ("content", "problem"),
    [("#\n" * 101, "100 lines"), ("* * * * * true\n" * 60, "inherit over 100")],
    ids=["lines", "assignments"],
)
def test_a_crontab_is_bounded_too(tmp_path, content, problem):
    path = tmp_path / "crontab"
    path.write_text(content)
    with pytest.raises(Invalid, match=problem):
        crontab.read(str(path), crontab.Format("UTC", system=False), now_ms=0)
