"""Parses YAML and JSON into plain lists, mappings and text.

Scalars stay as they were typed, so `no` and `010` mean just that.
"""

import json
import mmap
import re
import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import yaml

from ql3.model.errors import Invalid, TooLarge

MAX_SIZE = 64 << 20
"""In characters, with each alias counted as all that it stands for."""
MAX_VALUES = 4_000_000
"""Texts, lists and mappings, with aliases expanded. Each takes far more memory than characters."""
MAX_COLLECTIONS = 1_000_000
"""Lists and mappings, which take the most. An anchor takes as much, and counts as one."""

_MAX_DEPTH = 16
_SPARE_MEMORY = 16 << 20
_VALUES_BETWEEN_MEMORY_CHECKS = 10_000
_MAX_QUOTED_KEY_LENGTH = 128
_NODE_SIZE = 4
"""What each node counts toward the size, so that empty ones are bounded too."""
# Dropping any other tag would turn `! grep -q x` into its opposite, and `!secret name` into the
# name.
_PLAIN_TAGS = {
    None,
    "tag:yaml.org,2002:str",
    "tag:yaml.org,2002:int",
    "tag:yaml.org,2002:bool",
    "tag:yaml.org,2002:seq",
    "tag:yaml.org,2002:map",
}
_MERGE_KEY = "<<"
_FALSE_SPACE = re.compile(r"(?:^ *|:)(?P<character>[\xa0\u3000])", re.MULTILINE)
"""A no-break or full-width space in an indentation, or after a colon."""
_JSON_TEXT_OR_MARK = re.compile(r'"[^"]*"?|(?P<opening>[\[{])|(?P<comma>,)')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_LINE = re.compile(r"^.*", re.MULTILINE)


def check_spare_memory(needed: int = 0) -> None:
    """Raise MemoryError while some memory is left. With none, code written in C may crash."""
    try:
        # No page of it is touched, so it costs nothing.
        mmap.mmap(-1, _SPARE_MEMORY + needed, flags=mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError from None


def parse_json(text: str) -> Any:
    """Return a JSON document's value, with its numbers as text."""
    _check_json_counts(text)
    try:
        value = json.loads(
            text, object_pairs_hook=_mapping, parse_int=str, parse_float=str, parse_constant=str
        )
        check_spare_memory()
        if _SURROGATE_ESCAPE.search(text):
            # json lets half a surrogate pair through, and encoding finds it.
            msgspec.json.encode(value)
        return value
    except UnicodeEncodeError as error:
        raise Invalid(
            "{character!a} is half a character; remove it", character=error.object[error.start]
        ) from None
    except json.JSONDecodeError as error:
        raise Invalid(
            "line {line}: {problem}; JSON takes no comment, trailing comma or fence",
            line=error.lineno,
            problem=error.msg,
        ) from None
    except RecursionError:
        raise Invalid("the file is nested too deeply") from None


def _check_json_counts(text: str) -> None:
    """Refuse JSON that holds too many values, before any of them is built."""
    openings = text.count("[") + text.count("{")
    if openings <= MAX_COLLECTIONS and openings + text.count(",") <= MAX_VALUES:
        return
    # Those counts include what stands inside quotes. Without escapes, each quote opens or closes.
    unescaped = text.replace("\\\\", "").replace('\\"', "")
    values = 0
    collections = 0
    for match in _JSON_TEXT_OR_MARK.finditer(unescaped):
        if match.lastgroup == "opening":
            collections += 1
        if match.lastgroup:
            values += 1
            _check_counts(values=values, collections=collections)


def _check_counts(*, values: int, collections: int) -> None:
    if values > MAX_VALUES:
        raise TooLarge(
            "the file holds over {limit:,} values, with any aliases expanded; split it",
            limit=MAX_VALUES,
        )
    if collections > MAX_COLLECTIONS:
        raise TooLarge(
            "the file holds over {limit:,} lists and mappings; split it", limit=MAX_COLLECTIONS
        )


def parse_yaml(text: str) -> Any:
    """Return the value of a file's one YAML document, or None if it has none."""
    try:
        return _Composer(text).document()
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    except yaml.YAMLError as error:
        raise Invalid("{problem}", problem=str(error).splitlines()[0]) from None


def _explained(error: yaml.MarkedYAMLError, text: str) -> Invalid:
    """Return the error for malformed YAML, with the likeliest remedy."""
    if match := _FALSE_SPACE.search(text):
        return Invalid(
            "line {line}: U+{code_point:04X} only looks like a space; retype it",
            line=text.count("\n", 0, match.start()) + 1,
            code_point=ord(match["character"]),
        )
    mark = error.problem_mark
    line = mark.line + 1 if mark else 1
    found = next(islice(_LINE.finditer(text), line - 1, None), None)
    content = found.group() if mark and found else ""
    problem = error.problem
    if "\t" in content:
        return Invalid("line {line}: {problem}; indent with spaces", line=line, problem=problem)
    if "```" in content:
        return Invalid(
            "line {line}: {problem}; remove the Markdown fence", line=line, problem=problem
        )
    return Invalid(
        "line {line}: {problem}; put a value with * @ or ': ' in quotes", line=line, problem=problem
    )


def _mapping(pairs: Iterable[tuple[object, object]]) -> dict[str, object]:
    """Build a mapping, refusing a repeated key and applying any merge key.

    The mapping's own entries win over merged ones, and an earlier base wins over a later one.
    """
    bases: list[dict[str, object]] = []
    entries: dict[str, object] = {}
    for key, value in pairs:
        if not isinstance(key, str):
            raise Invalid("a key must be plain text; put a value that starts with { or [ in quotes")
        if key in entries:
            raise Invalid("{key} appears twice; remove one", key=key[:_MAX_QUOTED_KEY_LENGTH])
        values: list[Any] = value if isinstance(value, list) else [value]
        if key == _MERGE_KEY and all(isinstance(base, dict) for base in values):
            bases += values
        else:
            entries[sys.intern(key)] = value  # Every Task repeats the same few keys.
    if not bases:
        return entries
    merged: dict[str, object] = {}
    for base in reversed(bases):
        merged |= base
    return merged | entries


class _Anchored(NamedTuple):
    """A value that aliases may refer to, and what each of them counts toward the limits."""

    value: object
    size: int
    values: int


class _Composer:
    """Builds values straight from the parser's events.

    That bounds what aliases expand to, and never holds a tree of nodes.
    """

    def __init__(self, text: str) -> None:
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        self._events = yaml.parse(text, loader)
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0
        self._values = 0
        self._values_built = 0
        self._collections = 0

    def document(self) -> object:
        """Return the value of the one document that is not empty."""
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._node(next(self._events), depth=0)
                if value != "":
                    documents.append(value)
            if len(documents) > 1:
                raise Invalid("the file holds several YAML documents; join them under one `tasks`")
        return documents[0] if documents else None

    def _node(self, event: yaml.Event, depth: int) -> object:
        """Return the value that starts with this event, consuming the events inside it."""
        assert isinstance(event, yaml.NodeEvent)
        if getattr(event, "tag", None) not in _PLAIN_TAGS:
            raise Invalid(
                "line {line}: put a value that starts with ! in quotes", line=_line_of(event)
            )
        size_before = self._size
        values_before = self._values
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
            self._size += len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            value = self._alias(event)
        else:
            value = self._collection(event, depth)
        self._size += _NODE_SIZE
        if self._size > MAX_SIZE:
            raise Invalid(
                "with its aliases expanded, the file is over {size} MiB; split it",
                size=MAX_SIZE >> 20,
            )
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._collections += 1
            self._anchors[event.anchor] = _Anchored(
                value=value, size=self._size - size_before, values=self._values - values_before
            )
        _check_counts(values=self._values, collections=self._collections)
        return value

    def _count_value(self) -> None:
        self._values += 1
        self._values_built += 1
        if self._values_built % _VALUES_BETWEEN_MEMORY_CHECKS == 0:
            check_spare_memory()

    def _alias(self, event: yaml.AliasEvent) -> object:
        anchored = self._anchors.get(event.anchor or "")
        if anchored is None:
            raise Invalid(
                "line {line}: put a value that starts with * in quotes", line=_line_of(event)
            )
        self._size += anchored.size
        self._values += anchored.values
        return anchored.value

    def _collection(self, event: yaml.NodeEvent, depth: int) -> object:
        if depth == _MAX_DEPTH:
            raise Invalid(
                "line {line}: nested more than {limit} deep", line=_line_of(event), limit=_MAX_DEPTH
            )
        self._collections += 1
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        children: list[object] = []
        while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
            is_key = is_mapping and len(children) % 2 == 0
            if not is_key:
                self._count_value()
            children.append(self._node(child, depth + 1))
        if is_mapping:
            # A mapping's children are its keys and values in turn.
            return _mapping(zip(children[::2], children[1::2], strict=True))
        return children


def _line_of(event: yaml.Event) -> int:
    assert event.start_mark
    return event.start_mark.line + 1
