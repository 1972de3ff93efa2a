"""A Task's options as the text of a form's fields, and back."""

import shlex
from typing import Any

import msgspec

from ql3.model.errors import Invalid
from ql3.model.schedules.cron_syntax import expand_macro
from ql3.model.schedules.timing import Timing
from ql3.operations.tasks.catalog import TaskView
from ql3.qinglong.v2.crons import tags

Values = dict[str, str]

_LINES = ("cron", "every", "after", "afterFailure")
_PAIRS = ("env", "labels")
_TICKS = ("boot", "qinglong", "manage")
_TEXTS = (
    "name",
    "description",
    "command",
    "cwd",
    "timeout",
    "retryDelay",
    "delay",
    "user",
    "node",
    "timezone",
)
BLANK: Values = {
    **dict.fromkeys((*_LINES, *_PAIRS, *_TEXTS, "variables", *_TICKS), ""),
    "misfire": "skip",
    "overlap": "skip",
    "notify": "problems",
    "retries": "0",
}


def values(view: TaskView, timezone: str) -> Values:
    stated: dict[str, Any] = msgspec.to_builtins(view.options) or {}
    for trigger in view.triggers:
        timing: dict[str, Any] = (
            msgspec.to_builtins(Timing.of(trigger.spec)) if trigger.spec else {}
        )
        for name, value in timing.items():
            stated[name] = (
                [*stated.get(name, ()), *value] if name in _LINES else stated.get(name, value)
            )
    return (
        BLANK
        | {"timezone": timezone}
        | {name: _text(name, value) for name, value in stated.items() if name in BLANK}
    )


def unshown(view: TaskView) -> list[str]:
    """The names in the environment whose values do not fit the field. They are left as they are."""
    return [
        name
        for name, value in ((view.options and view.options.env) or {}).items()
        if not _is_one_line(value or "")
    ]


def is_mixed(view: TaskView) -> bool:
    """Whether its Triggers differ in what the form has one field for."""
    configs = [trigger.spec.config for trigger in view.triggers if trigger.spec]
    return any(
        len({each[key] for each in configs if key in each}) > 1
        for key in ("timezone", "misfirePolicy")
    )


def _is_one_line(text: str) -> bool:
    return not {"\n", "\r"} & set(text)


def _text(name: str, value: Any) -> str:
    if name in _TICKS:
        text = "on" if value else ""
    elif name in _PAIRS:
        text = "\n".join(
            _line(name, key, each) for key, each in value.items() if _is_one_line(each)
        )
    elif isinstance(value, list):
        text = (
            shlex.join(value)
            if name == "command"
            else (" " if name == "variables" else "\n").join(value)
        )
    else:
        text = str(value)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # A browser drops line breaks from a one-line field, which must not look like an edit.
    return text if name in (*_LINES, *_PAIRS, "command", "description") else text.replace("\n", "")


def _line(name: str, key: str, value: str) -> str:
    """A label in QingLong's manner is a bare word."""
    return (
        value
        if name == "labels" and "=" not in value and tags([value]) == {key: value}
        else f"{key}={value}"
    )


def options(changed: Values, start: Values) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for name, text in changed.items():
        if name in _LINES:
            stated[name] = [expand_macro(line.strip()) for line in text.split("\n") if line.strip()]
        elif name in _PAIRS:
            stated[name] = dict.fromkeys(_pairs(name, start.get(name, ""))) | _pairs(name, text)
        elif name == "variables":
            stated[name] = text.replace(",", " ").split()
        elif name in _TICKS:
            if name == "qinglong" and not (text or start.get(name)):
                continue  # A command like `task x.py` implies it.
            stated[name] = bool(text)
        elif name == "retries":
            stated[name] = text.strip() or 0
        else:
            stated[name] = text.strip()
    return stated


def _pairs(name: str, text: str) -> dict[str, str]:
    lines = [line for line in text.split("\n") if line.strip()]
    if (bare := [line for line in lines if "=" not in line]) and name != "labels":
        raise Invalid(f"{name}: write {bare[0][:40]} as NAME=value")
    pairs = {
        key.strip(): value for key, value in (line.split("=", 1) for line in lines if "=" in line)
    }
    return pairs | {key: value for line in bare for key, value in tags([line]).items()}
