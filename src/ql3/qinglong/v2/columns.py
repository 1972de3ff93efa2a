"""Reading the columns of 2.x's rows, which may be missing, empty or malformed."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ql3.model.adoption import MAX_NUMBER, SourceRow
from ql3.model.messages import Message

Columns = Mapping[str, Any]
"""A row of one of 2.x's tables. Each version added columns, so any but `id` may be missing."""


def column_text(columns: Columns, name: str) -> str:
    """Return a column as trimmed text with Unix line ends. A missing column is empty."""
    return str(columns.get(name) or "").replace("\r\n", "\n").strip()


def json_object(value: object) -> dict[str, Any]:
    """Return the JSON object that a column holds, or an empty one if it holds anything else."""
    try:
        decoded = msgspec.json.decode(str(value))
    except (msgspec.DecodeError, RecursionError):
        return {}
    return decoded if isinstance(decoded, dict) else {}


def json_list(text: str) -> list[object] | None:
    """Return the JSON list that a column holds, or None if it cannot be read as one."""
    try:
        decoded = msgspec.json.decode(text or "[]") or []
    except (msgspec.DecodeError, RecursionError):
        return None
    return decoded if isinstance(decoded, list) else None


def list_column(row: SourceRow, columns: Columns, name: str) -> list[object]:
    """Return a column's JSON list. If it cannot be read, the row needs a decision."""
    items = json_list(column_text(columns, name))
    if items is None:
        reason = Message("{column} cannot be read; accepting leaves it out", column=name)
        row.judge("decision", reason)
    return items or []


def number_column(columns: Columns) -> int | None:
    """Return a row's id, or None if the Open API could not show it."""
    number = columns["id"]
    return number if isinstance(number, int) and 0 <= number <= MAX_NUMBER else None
