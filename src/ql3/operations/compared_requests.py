"""The form in which a write is compared with an earlier one, which an older release may have had.

A new field of a write request defaults to UNSET, and so is left out. Any other is listed here.
"""

from typing import Any

import msgspec

_LATER_FIELDS: dict[str, dict[str, object]] = {
    "adoption.apply": {
        "choices.node": None,
        "source.tasks.number": None,
        "source.variables.shared": False,
        "source.variables.masked": True,
    },
    "manifest.apply": {"manifest.leftOut": {"tasks": {}, "triggers": {}}},
    "task.edit": {"addTo": []},
    "variable.add_entry": {"masked": None, "shared": None},
    "variable.set": {"masked": None, "shared": None},
}
"""By operation, the paths and defaults of the fields that release 0.1.0 did not have."""


def compared_form(operation_name: str, request: msgspec.Struct) -> Any:
    """Return a request without the later fields that have their defaults."""
    if operation_name not in _LATER_FIELDS:
        return request
    form = msgspec.to_builtins(request)
    drop_later_fields(operation_name, form)
    if operation_name == "manifest.apply":
        # A manifest leaves out its defaults, and that release wrote these two.
        form["manifest"] = {"name": None, "path": None} | form["manifest"]
    return form


def drop_later_fields(operation_name: str, form: object) -> None:
    """Remove them from a request's plain form, or from a part of that."""
    for path, default in _LATER_FIELDS[operation_name].items():
        _drop(form, path, default)


def _drop(form: Any, path: str, default: object) -> None:
    """Remove the field at a dotted path, in each item of any list, where it has its default."""
    key, _, rest = path.partition(".")
    if isinstance(form, list):
        for item in form:
            _drop(item, path, default)
    elif not isinstance(form, dict) or key not in form:
        return
    elif rest:
        _drop(form[key], rest, default)
    elif form[key] == default:
        del form[key]
