"""Reads a URL-encoded form as 2.x's server does, where brackets in names give lists and objects."""

import re
from typing import Any
from urllib.parse import parse_qsl

from ql3.model.messages import Message
from ql3.qinglong.v2.open_api.route import Malformed, Row

_MAX_FIELDS = 1000
_NAME = re.compile(r"(?P<first>[^\[\]]+)(?P<steps>(?:\[[^\[\]]*\]){1,4})")
"""As in `labels[]` and `extra_schedules[0][schedule]`. No request is nested more deeply."""
_STEP = re.compile(r"\[(.*?)\]", re.DOTALL)
_INDEX = re.compile(r"[0-9]{1,4}")


def decode(content: bytes) -> Row:
    """Return a form's fields. A name that is repeated, or that ends in `[]`, gives a list."""
    try:
        pairs = parse_qsl(
            content.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MAX_FIELDS
        )
    except ValueError:
        message = Message("a form must be UTF-8, with at most {count:,} fields", count=_MAX_FIELDS)
        raise Malformed(message, key="") from None
    fields: Row = {}
    for name, value in pairs:
        _insert(fields, name, value)
    return {name: _with_lists(value) for name, value in fields.items()}


def _insert(fields: Row, name: str, value: str) -> None:
    """Put a value where its name leads. A list is an object with numbers for keys, so far."""
    match = _NAME.fullmatch(name)
    steps = [match["first"], *_STEP.findall(match["steps"])] if match else [name]
    parent = fields
    for step in steps[:-1]:
        parent = _object_at(parent, step or _next_index(parent))
    key = steps[-1] or _next_index(parent)
    if key in parent:
        parent = _object_at(parent, key)
        key = _next_index(parent)
    parent[key] = value


def _object_at(parent: Row, key: str) -> Row:
    """Return the object under a key. A text that stood there becomes its first item."""
    child = parent.get(key, {})
    result: Row = {"0": child} if isinstance(child, str) else child
    parent[key] = result
    return result


def _next_index(parent: Row) -> str:
    indexes = [int(key) for key in parent if _INDEX.fullmatch(key)]
    return str(max(indexes, default=-1) + 1)


def _with_lists(value: str | Row) -> Any:
    """Return a value in which each object with only numbers for keys has become a list."""
    if isinstance(value, str):
        return value
    if all(map(_INDEX.fullmatch, value)):
        return [_with_lists(value[key]) for key in sorted(value, key=int)]
    return {key: _with_lists(item) for key, item in value.items()}
