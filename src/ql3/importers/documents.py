"""YAML and JSON as plain lists, mappings and text. Scalars stay as typed, so `no` and `010` mean just that."""

import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec
import yaml

from ql3.model.errors import Invalid

MAX_SIZE = 64 << 20
"""In characters, with each alias counted as all that it stands for."""
_MAX_DEPTH = 16
_NODE_SIZE = 4
# Dropping any other tag would turn `! grep -q x` into its opposite, and `!secret name` into the name.
_PLAIN_TAGS = {
    None,
    *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "bool", "seq", "map")),
}
_REMEDIES = {"\t": "indent with spaces", "```": "remove the Markdown fence"}


def parse_json(text: str) -> Any:
    try:
        value = json.loads(
            text, object_pairs_hook=_mapping, parse_int=str, parse_float=str, parse_constant=str
        )
        msgspec.json.encode(value)  # json lets half a surrogate pair through.
        return value
    except UnicodeEncodeError as error:
        raise Invalid(f"{error.object[error.start]!a} is half a character; remove it") from None
    except json.JSONDecodeError as error:
        raise Invalid(
            f"line {error.lineno}: {error.msg}; JSON takes no comment, trailing comma or fence"
        ) from None
    except RecursionError:
        raise Invalid("the file is nested too deeply") from None


def parse_yaml(text: str) -> Any:
    try:
        return _Composer(text).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        if space := re.search(r"^ *[\xa0\u3000]|:[\xa0\u3000]", text, re.MULTILINE):
            number = text.count("\n", 0, space.start()) + 1
            raise Invalid(
                f"line {number}: U+{ord(space[0][-1]):04X} only looks like a space; retype it"
            ) from None
        line = text.split("\n")[mark.line] if mark and mark.line <= text.count("\n") else ""
        hint = next(
            (mend for sign, mend in _REMEDIES.items() if sign in line),
            "put a value with * @ or ': ' in quotes",
        )
        raise Invalid(f"line {mark.line + 1 if mark else 1}: {error.problem}; {hint}") from None
    except yaml.YAMLError as error:
        raise Invalid(str(error).splitlines()[0]) from None


def _mapping(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    merged: list[dict[str, Any]] = []
    own: dict[str, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str):
            raise Invalid("a key must be plain text; put a value that starts with { or [ in quotes")
        if key in own:
            raise Invalid(f"{key[:128]} appears twice; remove one")
        bases = value if isinstance(value, list) else [value]
        if key == "<<" and all(isinstance(base, dict) for base in bases):
            merged += bases
        else:
            own[key] = value
    return (
        {key: value for each in (*reversed(merged), own) for key, value in each.items()}
        if merged
        else own
    )


class _Composer:
    """Builds values straight from the parser's events, which bounds aliases and never holds a node tree."""

    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def document(self) -> Any:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        documents = [value for _ in starts if (value := self._node(next(self._events), 0)) != ""]
        if len(documents) > 1:
            raise Invalid("the file holds several YAML documents; join them under one `tasks`")
        return documents[0] if documents else None

    def _node(self, event: Any, depth: int) -> Any:
        before, kind = self._size, type(event)
        value: Any
        if getattr(event, "tag", None) not in _PLAIN_TAGS:
            raise Invalid(
                f"line {event.start_mark.line + 1}: put a value that starts with ! in quotes"
            )
        if kind is yaml.ScalarEvent:
            value = event.value
            self._size += len(value)
        elif kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise Invalid(
                    f"line {event.start_mark.line + 1}: put a value that starts with * in quotes"
                )
            value, size = self._anchors[event.anchor]
            self._size += size
        elif depth == _MAX_DEPTH:
            raise Invalid(f"line {event.start_mark.line + 1}: nested more than {_MAX_DEPTH} deep")
        else:
            value = []
            while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
                value.append(self._node(child, depth + 1))
            if kind is yaml.MappingStartEvent:
                value = _mapping(zip(value[::2], value[1::2], strict=True))
        self._size += _NODE_SIZE
        if self._size > MAX_SIZE:
            raise Invalid(
                f"with its aliases expanded, the file is over {MAX_SIZE >> 20} MiB; split it"
            )
        if event.anchor and kind is not yaml.AliasEvent:
            self._anchors[event.anchor] = value, self._size - before
        return value
