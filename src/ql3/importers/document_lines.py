"""The lines on which the keys of a YAML or JSON document stand.

Parsing keeps no lines, since nearly every file is right. A wrong one is read again here.
"""

import json
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import yaml

from ql3.importers import documents, yaml_documents

_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[^\s\[\]{}",:]+')
_MAX_DEPTH = 32
"""Far below any key of a manifest."""


class Node(NamedTuple):
    """A value, on the line of its key. An alias of a text or a list is on that of its anchor."""

    line: int
    children: dict[str | int, "Node"]
    """By key or by position. An item `K=V` of a list is also under its `K`."""
    text: str | None = None
    """Only for a scalar."""
    is_mapping: bool = False


class _Token(NamedTuple):
    """What YAML's events and JSON's marks have in common."""

    kind: str
    """`text`, `alias`, `mapping`, `list` or `end`."""
    line: int
    text: str = ""
    anchor: str | None = None
    is_merge_key: bool = False
    """Only YAML's `<<` without quotes is one."""


class Outline:
    """The lines of a document that has been parsed without an error.

    Of the entries on the second level, such as Tasks, it keeps those that are `wanted`.
    """

    def __init__(self, text: str, *, is_json: bool, wanted: Collection[object]) -> None:
        self.repeats: list[tuple[int, str]] = []
        """The line and the text of each key that its mapping has already."""
        self.top = Node(line=1, children={})
        self._wanted = wanted
        self._anchors: dict[str, Node] = {}
        self._tokens = _json_tokens(text) if is_json else _yaml_tokens(text)
        for token in self._tokens:
            node = self._node(token, depth=0)
            if node.text != "":  # That would be an empty document.
                self.top = node

    def _node(self, token: _Token, depth: int) -> Node:
        """Return the value that starts with a token, consuming the tokens inside it."""
        if token.kind == "alias":
            return self._anchors.get(token.text, Node(token.line, {}))
        if token.kind == "text":
            node = Node(token.line, {}, text=token.text)
        elif depth == _MAX_DEPTH:
            node = self._skipped(token)
        elif token.kind == "list":
            node = Node(token.line, self._items(depth))
        else:
            keeps_all = depth != 1 or token.anchor is not None
            node = Node(token.line, self._entries(depth, keeps_all=keeps_all), is_mapping=True)
        if token.anchor:
            self._anchors[token.anchor] = node
        return node

    def _inside(self) -> Iterator[_Token]:
        """Yield the token that starts each child of the open list or mapping."""
        for token in self._tokens:
            if token.kind == "end":
                return
            yield token

    def _skipped(self, start: _Token) -> Node:
        depth = 1
        for token in self._tokens:
            depth += {"mapping": 1, "list": 1, "end": -1}.get(token.kind, 0)
            if depth == 0:
                break
        return Node(start.line, {})

    def _items(self, depth: int) -> dict[str | int, Node]:
        items: dict[str | int, Node] = {}
        for index, token in enumerate(self._inside()):
            item = items[index] = self._node(token, depth + 1)
            if item.text and "=" in item.text:
                items[item.text.partition("=")[0]] = item
        return items

    def _entries(self, depth: int, *, keeps_all: bool) -> dict[str | int, Node]:
        """Return a mapping's entries, with those of a merge key under its own."""
        entries: dict[str | int, Node] = {}
        bases: list[Node] = []
        seen = set()
        tokens = self._inside()
        for key_token in tokens:
            key = self._node(key_token, depth + 1).text or ""
            value_token = next(tokens, key_token)
            value = self._node(value_token, depth + 1)
            if key_token.is_merge_key and value.text is None:
                bases += [value] if value.is_mapping else value.children.values()
                continue
            if key in seen:
                self.repeats.append((key_token.line, key))
            seen.add(key)
            if keeps_all or key in self._wanted:
                is_elsewhere = value_token.kind == "alias" and not value.is_mapping
                entries[key] = value if is_elsewhere else value._replace(line=key_token.line)
        merged: dict[str | int, Node] = {}
        for base in reversed(bases):
            merged |= base.children
        return merged | entries


def _yaml_tokens(text: str) -> Iterator[_Token]:
    for event in yaml_documents.yaml_events(text):
        line = yaml_documents.line_of(event)
        if isinstance(event, yaml.ScalarEvent):
            is_merge_key = event.value == documents.MERGE_KEY and not event.style
            yield _Token("text", line, event.value, event.anchor, is_merge_key)
        elif isinstance(event, yaml.AliasEvent):
            yield _Token("alias", line, event.anchor or "")
        elif isinstance(event, yaml.MappingStartEvent):
            yield _Token("mapping", line, anchor=event.anchor)
        elif isinstance(event, yaml.SequenceStartEvent):
            yield _Token("list", line, anchor=event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            yield _Token("end", line)


def _json_tokens(text: str) -> Iterator[_Token]:
    kinds = {"{": "mapping", "[": "list", "}": "end", "]": "end"}
    # JSON has no line break inside a text.
    for line, content in enumerate(text.split("\n"), start=1):
        for match in _JSON_TOKEN.finditer(content):
            token = match[0]
            if token in kinds:
                yield _Token(kinds[token], line)
            else:
                yield _Token("text", line, json.loads(token) if token[0] == '"' else token)
