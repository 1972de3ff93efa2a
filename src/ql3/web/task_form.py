"""The editor's fields, made from the table of options: their kinds, and their text both ways."""

from typing import Any, NamedTuple

import msgspec

from ql3.model.errors import Invalid
from ql3.model.option_table import (
    Choice,
    FormField,
    Lines,
    Number,
    Option,
    Pairs,
    Switch,
    Words,
)
from ql3.model.schedules.kinds.after_all import AfterAllKind
from ql3.model.schedules.timing import SUCCESS_OPTIONS, Timing
from ql3.model.tasks.command_text import command_line
from ql3.model.tasks.options import TASK_OPTIONS
from ql3.operations.tasks.catalog import TaskView
from ql3.qinglong.v2.crons import tags

Values = dict[str, str]
"""The text of each field, by the option's key."""

_LINE_CHARACTERS_SHOWN = 40
_IMPLIED = ("qinglong", "pull", "sandbox")
"""The options that a command like `task x.py` implies, and so are seldom anyone's choice."""
_SUCCESS_KEYS = [TASK_OPTIONS[name].key for name in SUCCESS_OPTIONS]


class Control(NamedTuple):
    """A field of the editor, as its template draws it."""

    key: str
    option: Option
    field: FormField
    element: str
    """`line`, `number`, `lines`, `choice` or `tick`."""
    blank: str
    """Its text while the option has its default."""


def _control(option: Option, field: FormField) -> Control:
    blank = ""
    match option.value:
        case Switch() if not field.choices:
            element = "tick"
        case Switch() | Choice():
            element = "choice"
            blank = next(iter(field.choices))
        case Number(default=default):
            element = "number"
            blank = str(default)
        case Lines() | Pairs():
            element = "lines"
        case _:
            element = "lines" if field.rows > 1 else "line"
    return Control(key=option.key, option=option, field=field, element=element, blank=blank)


CONTROLS = {
    option.key: _control(option, option.field) for option in TASK_OPTIONS.values() if option.field
}
BLANK: Values = {key: control.blank for key, control in CONTROLS.items()}


def values(view: TaskView, timezone: str) -> Values:
    """Return the text of every field for a stored Task. `timezone` stands in if it has none."""
    stored: dict[str, Any] = msgspec.to_builtins(view.options) or {}
    stored.setdefault("name", view.name)  # The options leave out a name that equals the id.
    for trigger in view.triggers:
        if not trigger.spec:
            continue
        for key, value in msgspec.to_builtins(Timing.of(trigger.spec)).items():
            if isinstance(value, list) and key != "afterAll":
                stored[key] = stored.get(key, []) + value
            else:
                stored.setdefault(key, value)
    # A one-off time has another default than the field has.
    if policies := _misfire_policies(view):
        stored.setdefault("misfire", policies[0])
    if len(stored.get("after", ())) > 1:
        stored["afterAny"] = stored.pop("after")
    texts = {key: _text(CONTROLS[key], value) for key, value in stored.items() if key in CONTROLS}
    return BLANK | {"timezone": timezone} | texts


def _misfire_policies(view: TaskView) -> list[str]:
    configs = [trigger.spec.config for trigger in view.triggers if trigger.spec]
    return [config["misfirePolicy"] for config in configs if "misfirePolicy" in config]


def unshown(view: TaskView) -> list[str]:
    """Return the names in the environment whose values do not fit the field. An edit keeps them."""
    if not view.options or not view.options.env:
        return []
    return [name for name, value in view.options.env.items() if not _is_one_line(value or "")]


def is_mixed(view: TaskView) -> bool:
    """Return whether a Task's Triggers differ in something that the form has one field for."""
    configs = [trigger.spec.config for trigger in view.triggers if trigger.spec]
    timezones = {config["timezone"] for config in configs if "timezone" in config}
    return len(timezones) > 1 or len(set(_misfire_policies(view))) > 1


def has_several_fan_ins(view: TaskView) -> bool:
    """Return whether a Task has more afterAll Triggers than the one that the form shows."""
    specs = [trigger.spec for trigger in view.triggers if trigger.spec]
    return sum(spec.schema == AfterAllKind.schema for spec in specs) > 1


def _is_one_line(text: str) -> bool:
    return "\n" not in text and "\r" not in text


def _text(control: Control, value: Any) -> str:
    """Return an option's value as the text that a browser sends back for an untouched field."""
    match control.option.value:
        case Switch() if control.element == "choice":
            text = "on" if value else "off"
        case Switch():
            text = "on" if value else ""
        case Pairs():
            text = _pairs_text(control, value)
        case Lines():
            text = "\n".join(value)
        case Words():
            text = " ".join(value)
        case _:
            text = command_line(value) if control.key == "command" else str(value)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # A browser drops line breaks from a one-line field, which must not look like an edit.
    return text if control.element == "lines" else text.replace("\n", "")


def _pairs_text(control: Control, pairs: dict[str, str]) -> str:
    lines = []
    for key, value in pairs.items():
        if not _is_one_line(value):
            continue
        # A label in QingLong's manner is a bare word, and its key is derived from that.
        is_tag = control.key == "labels" and "=" not in value and tags([value]) == {key: value}
        lines.append(value if is_tag else f"{key}={value}")
    return "\n".join(lines)


def options(changed: Values, start: Values) -> dict[str, object]:
    """Return the options for the changed fields of a form that began with the texts in `start`."""
    if start and not changed.keys().isdisjoint(_SUCCESS_KEYS):
        # One of these replaces the others, so those that the form still shows go with it.
        changed = {key: start[key] for key in _SUCCESS_KEYS if key in start} | changed
    result = {
        key: _value(CONTROLS[key], text=text, start_text=start.get(key, ""))
        for key, text in changed.items()
    }
    # A box that was never ticked must not overrule a command that implies it.
    for key in _IMPLIED:
        if not changed.get(key) and not start.get(key):
            result.pop(key, None)
    if not changed.get("sandbox"):  # Only a choice moves a Task in or out.
        result.pop("sandbox", None)
    if changed.get("misfire") == BLANK["misfire"] and not start:
        del result["misfire"]  # Nobody chose it, so each kind of schedule keeps its default.
    return result


def _value(control: Control, *, text: str, start_text: str) -> object:
    match control.option.value:
        case Switch():
            return bool(text) and text != "off"
        case Number(default=default):
            return text.strip() or default
        case Lines():
            return [line.strip() for line in _filled_lines(text)]
        case Words():
            return text.replace(",", " ").split()
        case Pairs():
            removed = dict.fromkeys(_parse_pairs(control, start_text))
            return removed | _parse_pairs(control, text)
    return text.strip()


def _parse_pairs(control: Control, text: str) -> dict[str, str]:
    pairs = {}
    bare_labels = {}
    for line in _filled_lines(text):
        key, equals, value = line.partition("=")
        if equals:
            pairs[key.strip()] = value
        elif control.key == "labels":
            bare_labels.update(tags([line]))
        else:
            raise Invalid(
                "{option}: write {line} as NAME=value",
                option=control.key,
                line=line[:_LINE_CHARACTERS_SHOWN],
            )
    return pairs | bare_labels


def _filled_lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]
