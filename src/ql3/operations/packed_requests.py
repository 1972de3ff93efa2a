"""Requests whose Tasks are packed. They are checked and compared a page at a time."""

from typing import Any, TypeVar

from msgspec.structs import replace

from ql3.model.packed import PackedDict, PackedList

R = TypeVar("R")

_HOLDERS = ("manifest", "source")
"""The fields of requests whose `tasks` may be packed."""


def holder(request: object) -> str | None:
    """Return the field of a request that holds packed Tasks, or None."""
    for name in _HOLDERS:
        tasks = getattr(getattr(request, name, None), "tasks", None)
        if tasks is not None and isinstance(tasks, PackedDict | PackedList):
            return name
    return None


def tasks_of(request: object, field: str) -> Any:
    """Return the Tasks in a request's field."""
    return getattr(request, field).tasks


def with_tasks(request: R, field: str, tasks: object) -> R:
    """Return a copy of a request with other Tasks in that field."""
    whole: Any = request
    copy: R = replace(whole, **{field: replace(getattr(request, field), tasks=tasks)})
    return copy


def without_tasks(request: R, field: str) -> R:
    """Return a copy of a request with no Tasks in that field."""
    return with_tasks(
        request, field, {} if isinstance(tasks_of(request, field), PackedDict) else []
    )


def unpacked(request: R) -> R:
    """Return a request with its Tasks in a plain list or mapping."""
    field = holder(request)
    if field is None:
        return request
    tasks = tasks_of(request, field)
    return with_tasks(request, field, dict(tasks) if isinstance(tasks, PackedDict) else list(tasks))
