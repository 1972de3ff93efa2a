"""A Task's parameters: which it may declare, which values a start may give, and which apply."""

from collections.abc import Mapping

from ql3.model.errors import Invalid
from ql3.model.variables import check_env_name, loads_code, redirects

MAX_PARAMETERS = 32
MAX_VALUE_BYTES = 4096

_QUOTED_LENGTH = 40


def check_declared(defaults: Mapping[str, str]) -> None:
    """Refuse parameters whose names would give a starter power over the job, or bad defaults."""
    if len(defaults) > MAX_PARAMETERS:
        raise Invalid("a Task takes at most {count} parameters", count=MAX_PARAMETERS)
    for name, default in defaults.items():
        check_env_name(name)
        if loads_code(name) or redirects(name):
            raise Invalid(
                "{name} cannot be a parameter: whoever starts the Task could then choose what "
                "its job loads, or where it connects",
                name=name,
            )
        _check_value(name, default)


def check_given(task_id: str, declared: Mapping[str, str], given: Mapping[str, str]) -> None:
    """Refuse values for names that a Task does not declare, and values that no job can receive."""
    for name, value in given.items():
        if not declared:
            raise Invalid(
                "{task} has no parameters, so {name!r} cannot be set",
                task=task_id,
                name=name[:_QUOTED_LENGTH],
            )
        if name not in declared:
            raise Invalid(
                "{task} has no parameter {name!r}; it has {names}",
                task=task_id,
                name=name[:_QUOTED_LENGTH],
                names=", ".join(sorted(declared)),
            )
        _check_value(name, value)


def in_force(declared: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Return a value for each declared name: the one that was given, or else its default."""
    return {name: given.get(name, default) for name, default in declared.items()}


def _check_value(name: str, value: str) -> None:
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise Invalid("the value of {name} is not UTF-8 text", name=name) from None
    if "\0" in value:
        raise Invalid("the value of {name} contains a NUL character", name=name)
    if size > MAX_VALUE_BYTES:
        raise Invalid(
            "the value of {name} is longer than {size:,} bytes", name=name, size=MAX_VALUE_BYTES
        )
