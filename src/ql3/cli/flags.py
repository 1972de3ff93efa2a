"""The flags that describe a Task or a Trigger, made from the table of options."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import click

from ql3.cli import repeats
from ql3.cli.session import Session, note, options
from ql3.model import zones
from ql3.model.errors import Invalid, error_context
from ql3.model.option_table import (
    Choice,
    Flag,
    Lines,
    Number,
    Option,
    Pairs,
    Switch,
    Words,
    in_order,
)
from ql3.model.schedules.kinds.at import spelled_out
from ql3.model.schedules.timing import TIMING_OPTIONS, ZONED_OPTIONS
from ql3.model.tasks.options import TASK_OPTIONS
from ql3.model.tasks.working_directory import scripts_folder_of

Values = dict[str, Any]
"""The values of flags or of options, by name."""

PATH_OPTIONS = ("read", "write")

# A flag that is not named here follows these in `--help`.
_HELP_ORDER = (
    *TIMING_OPTIONS,
    "timeout",
    "overlap",
    "retries",
    "retry_delay",
    "delay",
    "variables",
    "secrets",
    "env",
    "cwd",
    "shell",
    "user",
    "node",
    "notify",
    "qinglong",
    "manage",
)


def _click_option(option: Option, flag: Flag) -> Callable[[Any], Any]:
    """Return the decorator for one flag. A flag that is not given is None or an empty tuple."""
    name = option.flag_name
    if isinstance(option.value, Switch):
        return click.option(f"--{name}/--no-{name}", option.name, default=None, help=flag.help)
    value_type: click.Choice[str] | click.IntRange | None = None
    if isinstance(option.value, Choice):
        value_type = click.Choice(option.value.words)
    elif isinstance(option.value, Number):
        value_type = click.IntRange(*option.value.limits)
    return click.option(
        f"--{name}",
        option.name,
        type=value_type,
        multiple=isinstance(option.value, Lines | Words | Pairs),
        metavar=flag.metavar,
        help=flag.help,
    )


def _click_options(table: Iterable[Option]) -> list[Callable[[Any], Any]]:
    ordered = in_order(table, first=_HELP_ORDER)
    return [_click_option(option, option.flag) for option in ordered if option.flag]


timing = options(*_click_options(TIMING_OPTIONS.values()))
task = options(
    *_click_options(TASK_OPTIONS.values()),
    click.argument("command", nargs=-1, metavar="[-- COMMAND...]"),
)
repin = click.option(
    "--repin/--no-repin", default=None, help="Keep the Task's Triggers firing, or leave them stale."
)


def given_values(flags: Values) -> Values:
    """Return the flags that were given, as the values of options. An empty value clears one."""
    values = {name: value for name, value in flags.items() if value not in (None, ())}
    for name, value in values.items():
        if isinstance(value, tuple):
            values[name] = _repeated_value(TASK_OPTIONS[name], value)
    if "cron" in values:
        _check_cron(values)
    if values.get("timezone") == "":
        raise Invalid("--tz is empty; name a zone such as Europe/Berlin")
    if values.get("cwd") and not scripts_folder_of(values["cwd"]):
        values["cwd"] = os.path.abspath(os.path.expanduser(values["cwd"]))
    for name in PATH_OPTIONS:
        if name in values:
            values[name] = [os.path.abspath(os.path.expanduser(path)) for path in values[name]]
    return values


def timed_values(session: Session, flags: Values) -> Values:
    """Return `given_values`, with each `--at` spelled out in `--tz` or the host's zone."""
    values = given_values(flags)
    if values.get("at"):
        with error_context("timezone"):
            zone = zones.zone(values.get("timezone") or session.zone_name)
        with error_context("--at"):
            values["at"] = spelled_out(values["at"], session.now_ms, zone)
    return values


def _repeated_value(option: Option, words: tuple[str, ...]) -> object:
    """Return the value of a flag that may be repeated, or of the words after `--`."""
    if option.name == "command":
        return words[0] if len(words) == 1 else list(words)
    if isinstance(option.value, Pairs):
        return repeats.pairs(words, f"--{option.flag_name}")
    return [word for word in words if word]


def _check_cron(values: Values) -> None:
    """Catch an expression that the shell split."""
    expressions = values["cron"]
    if any(len(text.split()) == 1 and not text.startswith("@") for text in expressions):
        raise click.BadParameter(
            "give all five fields in quotes, as in '0 3 * * *'", param_hint="--cron"
        )


def fill_in_timezone(session: Session, values: Values) -> None:
    """Give new schedules the host's zone, or say when the zone that was given has no effect."""
    if any(values.get(name) for name in ZONED_OPTIONS):
        values["timezone"] = values.get("timezone") or session.zone_name
    elif "timezone" in values and not values.get("at"):
        zoned = " and ".join(f"--{TIMING_OPTIONS[name].flag_name}" for name in ZONED_OPTIONS)
        note(
            f"--tz applies only to {zoned} and --at. An interval counts from 1970-01-01 00:00 UTC."
        )


def default_timezone(session: Session, values: Values) -> str | None:
    """Return the host's zone if an edit may need it: for a schedule that replaces none with one."""
    if "timezone" not in values and any(name in values for name in ZONED_OPTIONS):
        return session.zone_name
    return None
