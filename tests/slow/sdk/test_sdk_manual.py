"""The examples of the Python page run as printed, and pass strict mypy in a user's project."""

import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import stubs
from msgspec import inspect, structs
from support.served import Served

from ql3 import sdk
from ql3.registry import OPERATIONS

PAGE = (Path(__file__).parents[3] / "docs/how-to/python.md").read_text()
PROGRAM = "\n".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))

# Strict mypy reports an ignore that hides nothing, so each of these lines must be an error.
WRONG_USES = """
from typing import assert_type
from ql3.sdk import Gap, LogPiece, Run, Trigger

Task(comand="true")  # type: ignore[call-arg]
Task(retries="2")  # type: ignore[arg-type]
Task(overlap="never")  # type: ignore[arg-type]
Task(variables="TOKEN")  # type: ignore[arg-type]
Task(timeout=30)  # type: ignore[arg-type]
Trigger(command="true")  # type: ignore[call-arg]
client.apply({"a": "true"})  # type: ignore[dict-item]
client.wait_for_run(started)  # type: ignore[arg-type]
client.wait_for_backfill(begun.backfill_id)  # type: ignore[arg-type]
client.call(ops.task_shwo, task_id="a")  # type: ignore[attr-defined]
client.call(ops.task_show)  # type: ignore[call-arg]
client.call(ops.task_show, task_id=1)  # type: ignore[arg-type]
client.call(ops.task_show, task_id="a", project_id="b")  # type: ignore[call-arg]
client.call(ops.run_show, run_id=1).stat  # type: ignore[attr-defined]
list(client.items(ops.task_show, task_id="a"))  # type: ignore[arg-type]
client.pages(ops.task_show, task_id="a")  # type: ignore[type-var]
run.state == "success"  # type: ignore[comparison-overlap]

assert_type(run, Run)
assert_type(run.started_at, datetime | None)
assert_type(piece, LogPiece)
assert_type(gap, Gap)
assert_type(review.task_id, str)
assert_type(listed.finished_at_ms, int | None)
assert_type(page.next, str | None)
assert_type(client.call(ops.run_show, run_id=1).attempts[0].exit_code, int | None)
"""


def test_the_examples_print_what_their_comments_say(site):
    (site.folder / "tasks.yaml").write_text("tasks: {backup: {command: 'true'}}")
    with closing(Served(site)) as served:
        remote = {"QL3_SERVER": served.url, "QL3_TOKEN": served.token(manage=True)}
        done = subprocess.run(
            [sys.executable, "-W", "error", "-c", PROGRAM],
            cwd=site.folder,
            env=site.environment | remote,
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert (done.returncode, done.stderr) == (0, "")
    shown = re.findall(r"print\(.*\)  # (.*)", PROGRAM)
    assert shown
    assert [line for line in shown if line not in done.stdout.splitlines()] == []


def test_the_examples_are_typed_and_wrong_uses_are_caught(tmp_path):
    (tmp_path / "examples.py").write_text("# mypy: disallow-any-expr\n" + PROGRAM)
    (tmp_path / "wrong_uses.py").write_text(PROGRAM + WRONG_USES)
    command = [sys.executable, "-m", "mypy", "--strict", "examples.py", "wrong_uses.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout


def test_the_stubs_are_those_of_the_tables():
    for path, text in stubs.stubs().items():
        is_current = path.read_text() == text
        assert is_current, f"{path.name} is out of date; run `make stubs`"
        assert not re.search(r"\bAny\b", text)


def test_the_page_names_all_that_is_public():
    methods = [name for name in vars(sdk.Client) if not name.startswith("_")]
    results = [getattr(sdk, name) for name in sdk.__all__ if name != "ops"]
    fields = [name for kind in results for name in getattr(kind, "__dataclass_fields__", ())]
    words = set(re.findall(r"\w+", PAGE))
    assert [name for name in (*sdk.__all__, *methods, *fields) if name not in words] == []


def field_names(shape, seen):
    """The API's name and Python's for each field of a type, at every depth."""
    if isinstance(shape, tuple):
        for member in shape:
            yield from field_names(member, seen)
    elif isinstance(shape, inspect.Type | inspect.Field) and id(shape) not in seen:
        seen.add(id(shape))
        if isinstance(shape, inspect.Field):
            yield shape.encode_name, shape.name
        for part in structs.astuple(shape):
            yield from field_names(part, seen)


def test_fields_have_the_apis_names_in_snake_case_or_those_that_the_page_gives():
    """So a field cannot get another name in Python while the API keeps its own."""
    kinds = [kind for each in OPERATIONS.values() for kind in (each.request_type, each.result_type)]
    names = set(field_names(inspect.multi_type_info(kinds), set()))
    assert ("finishedAtMs", "finished_at_ms") in names
    odd = {(key, name) for key, name in names if re.sub("([A-Z])", r"_\1", key).lower() != name}
    assert odd == set(re.findall(r"^\| `(\w+)`[^|]* \| `(\w+)` \|$", PAGE, re.MULTILINE))


def test_importing_ql3_loads_nothing_else():
    program = "import sys, ql3; print([name for name in sys.modules if name.startswith('ql3.')])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
