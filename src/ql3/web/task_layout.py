"""Where the editor puts each field. One that is set is in plain view, and the others are folded."""

from collections.abc import Collection
from typing import NamedTuple

from ql3.model.messages import Message
from ql3.model.option_table import Option
from ql3.model.schedules.timing import KIND_OF_OPTION, TIMING_OPTIONS
from ql3.model.tasks.options import TASK_OPTIONS, TaskOptions
from ql3.model.tasks.sandboxing import HARMLESS_FIELDS
from ql3.operations.tasks.catalog import TaskView
from ql3.web.task_form import CONTROLS, Control, Values

_PLACED = ("name", "command", "cwd", "variables", "cron", "timezone", "timeout", "notify")
"""The options that editor.html places by name."""

_OUTSIDE_COMMAND = ("name", "description", "labels", *TIMING_OPTIONS)
"""The options that are no part of what a Task runs."""

_OTHER = Message("Description and labels")
_GROUPS = {
    Message("Retries and waiting"): (
        "retries",
        "retry_delay",
        "overlap",
        "locks",
        "misfire",
        "catch_up",
        "delay",
        "idle_exit",
    ),
    Message("What the job gets"): ("env", "params", "qinglong"),
    Message("Notifications"): ("expect_success", "expect_duration", "channels"),
    Message("Limits and nodes"): ("memory", "cpu_time", "nice", "node", "same_node"),
    Message("Sandbox and rights"): (
        "sandbox",
        "folders",
        "user",
        "read",
        "write",
        "manage",
        "pull",
    ),
}
"""The names of the options under each heading. Any other goes under `_OTHER`."""

_LABELS_WITHOUT_FIELD = {
    "shell": Message("Shell"),
    "secrets": Message("Variables under other names"),
    "needs_job_user": Message("Leaves the sandbox only under job_user"),
    "subscription": Message("Is a subscription"),
    "packages": Message("Installs packages"),
}


class Group(NamedTuple):
    """Folded fields under one heading."""

    title: Message
    controls: list[Control]


class Layout(NamedTuple):
    """The fields that are not placed by name. Each is in exactly one of these lists."""

    schedules_in_use: list[Control]
    other_schedules: list[Control]
    options_in_use: list[Control]
    groups: list[Group]
    forbidden: list[Control]
    """Those that the visitor may not change. The form sends them back as they are."""


class Kept(NamedTuple):
    """An option that is set, and that the form cannot change."""

    label: str
    text: str
    """Empty if it is enough to say that it is set."""


def changeable(view: TaskView | None, permissions: Collection[str]) -> set[str]:
    """Return the names of the options that a visitor may change in a stored or a new Task."""
    permitted = [option for option in TASK_OPTIONS.values() if _is_permitted(option, permissions)]
    if not (view and view.reserved):
        return {option.name for option in permitted}
    names = {option.name for option in permitted if _is_harmless(option)}
    stored = view.options
    if stored and not (stored.user or stored.read or stored.write):
        names.add("sandbox")  # Anyone may put it there, and it is then no longer reserved.
    return names


def _is_permitted(option: Option, permissions: Collection[str]) -> bool:
    if option.field is None:
        return False
    return option.field.permission is None or option.field.permission in permissions


def _is_harmless(option: Option) -> bool:
    return option.name in _OUTSIDE_COMMAND or option.stored_as in HARMLESS_FIELDS


def arrange(values: Values, start: Values, changeable_names: Collection[str]) -> Layout:
    """Lay out a form that holds `values`, and began with `start`."""
    layout = Layout([], [], [], [], [])
    folded: dict[Message, list[Control]] = {}
    for title, control in _in_order():
        is_in_use = _is_in_use(control, values) or bool(start and _is_in_use(control, start))
        if control.option.name not in changeable_names:
            layout.forbidden.append(control)
        elif control.option.name in KIND_OF_OPTION:
            (layout.schedules_in_use if is_in_use else layout.other_schedules).append(control)
        elif is_in_use:
            layout.options_in_use.append(control)
        else:
            folded.setdefault(title, []).append(control)
    layout.groups.extend(Group(title, controls) for title, controls in folded.items())
    return layout


def _in_order() -> list[tuple[Message, Control]]:
    """Return each field that is not placed by name, with its heading."""
    remaining = {
        control.option.name: control
        for control in CONTROLS.values()
        if control.option.name not in _PLACED
    }
    grouped = [(title, remaining.pop(name)) for title, names in _GROUPS.items() for name in names]
    return grouped + [(_OTHER, control) for control in remaining.values()]


def _is_in_use(control: Control, values: Values) -> bool:
    if control.key == "misfire" and values["at"]:
        return True  # For a one-off time, the field's first choice is not the default.
    return values[control.key] != control.blank


def kept(options: TaskOptions | None, changeable_names: Collection[str]) -> list[Kept]:
    """Return a Task's options that are set, but have no field that the visitor may change."""
    found = []
    for name, option in TASK_OPTIONS.items():
        value = getattr(options, name, None)
        if value and name not in changeable_names and name not in _PLACED:
            label = option.field.label if option.field else _LABELS_WITHOUT_FIELD.get(name)
            found.append(Kept(label=label or option.key, text=_text(value)))
    return found


def _text(value: object) -> str:
    match value:
        case str():
            return value
        case list():
            return "\n".join(value)
        case dict():
            return "\n".join(f"{key}={text}" for key, text in value.items())
    return ""
