"""Writes Tasks as a file for `ql3 apply`."""

from collections.abc import Iterable, Iterator
from io import StringIO
from itertools import islice
from typing import Any

import msgspec

from ql3.importers import yaml_writing
from ql3.model.json_text import to_json
from ql3.model.tasks.options import LEADING_KEYS, LINES_KEYS, TaskOptions
from ql3.operations.tasks.exports import Declared

Document = dict[str, Any]


def document(declared: Iterable[Declared]) -> Document:
    """Return the manifest that declares these Tasks."""
    return {"tasks": {task.task_id: as_written(task.options) for task in declared}}


def as_written(options: TaskOptions) -> Document:
    """Return options as a person writes them: the command first, a lone schedule without a list."""
    entry: Document = msgspec.to_builtins(options)
    _unwrap_lone_lines(entry)
    for trigger in entry.get("triggers", {}).values():
        _unwrap_lone_lines(trigger)
    leading = {key: entry[key] for key in LEADING_KEYS if key in entry}
    return leading | entry


def _unwrap_lone_lines(entry: Document) -> None:
    for key in LINES_KEYS:
        if len(entry.get(key, ())) == 1:
            (entry[key],) = entry[key]


def yaml_lines(head: Document, declared: Iterable[Declared]) -> Iterator[str]:
    """Yield the lines of a manifest with some keys, and then these Tasks, one Task at a time."""
    yield from yaml_writing.lines(head)
    is_first = True
    for task in declared:
        lines = yaml_writing.lines(document([task]))
        yield from lines if is_first else islice(lines, 1, None)  # That line is `tasks:`.
        is_first = False
    if is_first:
        yield from yaml_writing.lines(document([]))


def json_pieces(head: Document, declared: Iterable[Declared]) -> Iterator[bytes]:
    """Yield the same manifest as JSON, one Task at a time."""
    yield to_json(head | document([])).removesuffix(b"}}")
    for number, task in enumerate(declared):
        entry = to_json(task.task_id) + b":" + to_json(as_written(task.options))
        yield b"," + entry if number else entry
    yield b"}}\n"


def to_yaml(whole: Document) -> str:
    """Return a document as the text of a YAML file."""
    text = StringIO()
    text.writelines(f"{line}\n" for line in yaml_writing.lines(whole))
    return text.getvalue()
