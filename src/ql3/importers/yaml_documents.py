"""Parses YAML into plain lists, mappings and text, and explains what is malformed."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import yaml

from ql3.importers.documents import MERGE_KEY, Budget, Null, Pickled, check_spare_memory, mapping
from ql3.model.errors import Invalid
from ql3.model.messages import Message

_MAX_DEPTH = 16
_VALUES_BETWEEN_MEMORY_CHECKS = 10_000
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
_NULL_OF_TEXT = {null.value: null for null in Null}
_FALSE_SPACE = re.compile(r"(?:^ *|:)(?P<character>[\xa0\u3000])", re.MULTILINE)
"""A no-break or full-width space in an indentation, or after a colon."""
_BARE_MACRO = re.compile(r"[:,\[-] *(@[a-z]{1,12}(?: [0-9a-z]{1,20})?)")
_CONFLICT_MARKER = re.compile(r"^<{7} ", re.MULTILINE)
_LINE = re.compile(r"^.*", re.MULTILINE)


def parse_yaml(
    text: str,
    budget: Budget | None = None,
    repeated: set[str] | None = None,
    pickled: str | None = None,
) -> Any:
    """Return the value of a file's one YAML document, or None if it has none.

    A key that appears twice is refused, or else added to `repeated`. `pickled` is a key at the top,
    whose entries may come as `Pickled`.
    """
    try:
        return _Composer(text, budget or Budget(), repeated, pickled).document()
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    except yaml.YAMLError as error:
        problem = str(error).splitlines()[0]
        unprintable = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, unprintable.start()) + 1 if unprintable else 1
        raise _on_line(line, problem) from None


def yaml_events(text: str) -> Iterator[yaml.Event]:
    """Return the parser's events, in which scalars are text."""
    events: Iterator[yaml.Event] = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    return events


def _on_line(line: int, problem: str) -> Invalid:
    return Invalid("line {line}: {problem}", line=line, problem=problem)


def _explained(error: yaml.MarkedYAMLError, text: str) -> Invalid:
    """Return the error for malformed YAML, with the likeliest remedy."""
    if match := _CONFLICT_MARKER.search(text):
        return Invalid(
            "line {line}: a merge conflict begins here; resolve it",
            line=text.count("\n", 0, match.start()) + 1,
        )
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
    if macro := _BARE_MACRO.search(content):
        return Invalid(
            "line {line}: put the macro in quotes, as in '{macro}'", line=line, macro=macro[1]
        )
    if "```" in content:
        return Invalid(
            "line {line}: {problem}; remove the Markdown fence", line=line, problem=problem
        )
    return Invalid(
        "line {line}: {problem}; put a value with * @ or ': ' in quotes", line=line, problem=problem
    )


class _Anchored(NamedTuple):
    """A value that aliases may refer to, and what each of them counts toward the limits."""

    value: object
    size: int
    values: int


class _Composer:
    """Builds values straight from the parser's events.

    That bounds what aliases expand to, and never holds a tree of nodes.
    """

    def __init__(
        self, text: str, budget: Budget, repeated: set[str] | None, pickled: str | None
    ) -> None:
        self._pickled = pickled
        self._events = yaml_events(text)
        self._budget = budget
        self._repeated = repeated
        self._anchors: dict[str, _Anchored] = {}
        self._values_built = 0

    def document(self) -> object:
        """Return the value of the one document that is not empty."""
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._node(next(self._events), depth=0)
                if value != "":
                    documents.append(value)
            if len(documents) > 1:
                several = Message(
                    "the file holds several YAML documents; join them under one `tasks`"
                )
                raise _on_line(line_of(event), several)
        return documents[0] if documents else None

    def _node(self, event: yaml.Event, depth: int, pickles: bool = False) -> object:
        """Return the value that starts with this event, consuming the events inside it."""
        assert isinstance(event, yaml.NodeEvent)
        if getattr(event, "tag", None) not in _PLAIN_TAGS:
            raise Invalid(
                "line {line}: put a value that starts with ! in quotes", line=line_of(event)
            )
        size_before = self._budget.size
        values_before = self._budget.values
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
            self._budget.size += len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            value = self._alias(event)
        else:
            value = self._collection(event, depth, pickles and not event.anchor)
        self._budget.size += _NODE_SIZE
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._budget.collections += 1
            self._anchors[event.anchor] = _Anchored(
                value=value,
                size=self._budget.size - size_before,
                values=self._budget.values - values_before,
            )
        self._budget.check()
        return value

    def _count_value(self) -> None:
        self._budget.values += 1
        self._values_built += 1
        if self._values_built % _VALUES_BETWEEN_MEMORY_CHECKS == 0:
            check_spare_memory()

    def _alias(self, event: yaml.AliasEvent) -> object:
        anchored = self._anchors.get(event.anchor or "")
        if anchored is None:
            raise Invalid(
                "line {line}: put a value that starts with * in quotes", line=line_of(event)
            )
        self._budget.size += anchored.size
        self._budget.values += anchored.values
        return anchored.value

    def _collection(self, event: yaml.NodeEvent, depth: int, pickles: bool) -> object:
        """Return a list or a mapping. With `pickles`, its values that are mappings are so kept."""
        if depth == _MAX_DEPTH:
            raise Invalid(
                "line {line}: nested more than {limit} deep", line=line_of(event), limit=_MAX_DEPTH
            )
        self._budget.collections += 1
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        children: list[Any] = []
        merges = False
        while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
            is_key = is_mapping and len(children) % 2 == 0
            key = children[-1] if is_mapping and not is_key else None
            if not is_key:
                self._count_value()
            is_section = depth == 0 and key is not None and key == self._pickled
            value = self._node(child, depth + 1, pickles=is_section)
            if pickles and key not in (None, MERGE_KEY) and isinstance(value, dict):
                value = Pickled(value)
            children.append(value)
            if is_key and not isinstance(children[-1], str):
                problem = Message(
                    "a key must be plain text; put a value that starts with { or [ in quotes"
                )
                raise _on_line(line_of(child), problem)
            if is_mapping and isinstance(child, yaml.ScalarEvent) and not child.style:  # Unquoted.
                if is_key:
                    merges |= child.value == MERGE_KEY
                else:
                    children[-1] = _NULL_OF_TEXT.get(child.value, child.value)
        if is_mapping:
            # A mapping's children are its keys and values in turn.
            pairs = zip(children[::2], children[1::2], strict=True)
            return mapping(self._repeated, pairs, merges=merges)
        return children


def line_of(event: yaml.Event) -> int:
    """Return the line on which an event starts, from 1."""
    assert event.start_mark
    return event.start_mark.line + 1
