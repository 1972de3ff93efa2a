"""A Task's parameters: which it may declare, which values a start may give, and which apply."""

import re
from collections.abc import Mapping, Sequence

from ql3.model.errors import Invalid
from ql3.model.variables import check_env_name, loads_code, redirects, selects

MAX_PARAMETERS = 32
MAX_VALUE_BYTES = 4096

_QUOTED_LENGTH = 40

_NAMES_THAT_SHELLS_READ = r"""
    _ | S?RANDOM | SECONDS | OPTIND | HISTCMD | LINENO | MAILCHECK | E?UID | PPID | BASHPID
    | GROUPS | EPOCH(SECONDS|REALTIME) | (OLD)?PWD | SHLVL | TMOUT | FUNCNEST | FPATH
    | POSIXLY_CORRECT | (GLOB|EXEC)IGNORE | PROMPT_COMMAND | PS[0-3] | TZDIR
    | CommandTimeoutTime | RandomDelay.* | no_delay
"""
"""Bash evaluates what is assigned to some of these, and the others steer it or `task`."""


def check_declared(defaults: Mapping[str, str], *, taken: Sequence[str]) -> None:
    """Refuse parameters whose names would give a starter power over the job, or bad defaults.

    `taken` has the names and patterns of whatever else the Task puts into the environment.
    """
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
        if re.fullmatch(_NAMES_THAT_SHELLS_READ, name, re.VERBOSE):
            raise Invalid(
                "{name} cannot be a parameter, since it means something to the job's shell",
                name=name,
            )
        if any(selects(selector, name, shared=False) for selector in taken):
            raise Invalid(
                "{name} cannot be a parameter, since the Task's environment, secrets or Variables "
                "set that name; rename one of them",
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
