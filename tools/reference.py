"""Write the manual's pages on Task options and on settings from their tables in the source.

Run it as `make reference`. To change what a row says, change the help text in its table.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import inspect

from ql3.deployment import settings
from ql3.model.option_table import (
    Choice,
    Duration,
    Lines,
    Number,
    Option,
    Size,
    Switch,
    Text,
    Words,
)
from ql3.model.schedules.timing import TIMING_OPTIONS
from ql3.model.tasks.commands import Command
from ql3.model.tasks.options import TASK_OPTIONS
from ql3.model.units import format_duration, format_exact_size

FOLDER = Path(__file__).parents[1] / "docs/reference"
HEADER = "<!-- Written by `make reference` from the tables in the source. Do not edit. -->"


class Section(NamedTuple):
    """A heading, the sentence under it, and the names of its rows."""

    heading: str
    introduction: str
    names: str


OPTIONS_INTRODUCTION = """\
# Task options

Give an option as a flag to `ql3 task add` or `ql3 task edit`, or by its key in a
[manifest](manifests.md) or the API. The [Python client](../how-to/python.md) spells the keys with
underscores, as in `retry_delay`.

An option is off, empty or zero unless its row gives a default. Write a duration like `45s`, `10m`,
`1h30m` or `7d`, and a size like `512K`, `4M` or `1G`. For a list or a mapping, repeat the flag. A
switch has an opposite, such as `--no-sandbox`."""

OPTION_SECTIONS = (
    Section(
        "When it runs",
        "[Schedules](schedules.md) and [Chains](../how-to/chains.md) explain these.",
        " ".join([*TIMING_OPTIONS, "catch_up", "delay", "triggers", "enabled"]),
    ),
    Section(
        "What it runs",
        "The command follows `--` on the command line. [Jobs](jobs.md#environment) explains the "
        "environment, [parameters](jobs.md#parameters) and [Variables](jobs.md#variables).",
        "command shell cwd env variables secrets params",
    ),
    Section(
        "Failures, overlaps and limits",
        "Jobs explains [retries and overlaps](jobs.md#policy), [locks](jobs.md#locks), "
        "[idle Runs](jobs.md#nothing-to-do) and [the limits](jobs.md#memory-and-cpu).",
        "timeout retries retry_delay overlap locks idle_exit memory cpu_time nice",
    ),
    Section(
        "Who is told",
        "[Notifications](../how-to/notifications.md) and "
        "[Expectations](../how-to/expectations.md) explain these.",
        "notify channels expect_success expect_duration",
    ),
    Section(
        "Where it runs, and what it may reach",
        "See [the sandbox](sandbox.md), [jobs' accounts](../security.md#job_user) and "
        "[nodes' labels](../how-to/cluster.md#labels).",
        "sandbox folders read write user needs_job_user node same_node",
    ),
    Section(
        "For QingLong's scripts",
        "See [the `task` command](../how-to/from-qinglong.md#the-task-command), "
        "[`QLAPI`](open-api.md), and "
        "[subscriptions and package lists](manifests.md#subscriptions-and-package-lists).",
        "qinglong manage pull subscription packages",
    ),
    Section(
        "Names and labels",
        "These help people to find a Task.",
        "name description labels",
    ),
)

SETTINGS_INTRODUCTION = """\
# Settings

ql3 takes each setting from the first of these places that has it:

1. A flag of `ql3 serve`, such as `--misfire-grace 5m`
2. An environment variable, such as `QL3_MISFIRE_GRACE=5m`
3. The file `ql3.toml` in the deployment's folder, with lines such as `misfire_grace = "5m"`
4. The profile's default, which this page gives

The daemon reads its settings when it starts, so restart it after a change. `ql3 init` takes the
same flags, and writes them to a new `ql3.toml`. Only `root` cannot be set in that file.

Write a duration like `45s`, `10m` or `7d`, and a size like `512K` or `1G`. `keep_logs`,
`keep_history` and `log_total` need a unit. Any other duration without one is in seconds."""

SETTING_SECTIONS = (
    Section(
        "The deployment",
        "[Operations](../how-to/operations.md) describes the folder, and how the host's zone is "
        "found.",
        "root profile name timezone log_level",
    ),
    Section(
        "Running jobs",
        "See [Jobs](jobs.md), [misfires](schedules.md#misfires), [the sandbox](sandbox.md) and "
        "[Landlock's versions](../security.md#by-kernel-version).",
        "concurrency misfire_grace kill_grace scripts job_user job_path sandbox landlock_abi",
    ),
    Section(
        "What is kept",
        "[Retention](../how-to/operations.md#retention) says which Runs and logs outlast these "
        "limits.",
        "log_limit log_total keep_logs keep_history keep_runs",
    ),
    Section(
        "The panel and the API",
        "The page on [the API](api.md) explains TLS and proxies.",
        "listen public_url trusted_proxy tls_cert tls_key tls_ca panel_idle",
    ),
    Section(
        "The heartbeat",
        "A [heartbeat](../how-to/heartbeat.md) lets an outside monitor notice that ql3 is down.",
        "heartbeat_url heartbeat_every",
    ),
    Section(
        "A cluster",
        "[Cluster](../how-to/cluster.md) explains these.",
        "database_url cluster_key_file node_name node_labels lease fence_after",
    ),
    Section(
        "Commands",
        "These say what a command acts on, and as whom. `server` manages a ql3 "
        "[over HTTP](api.md).",
        "project server token credential_file",
    ),
)

# The words of a help text that would be typed: flags, patterns, paths and names with _ in them.
_TYPED = re.compile(r"`[^`]*`|(--[a-z-]+|\w+_\*|[\w$~:]*/[\w/.]*\w|\$?\b[A-Za-z0-9]+_\w+|@\w+)")


def options_page() -> str:
    """Return the page with every option of a Task."""
    rows = {name: _option_row(option) for name, option in TASK_OPTIONS.items()}
    columns = ("Flag", "Key", "Value", "Meaning")
    return _page(OPTIONS_INTRODUCTION, OPTION_SECTIONS, columns, rows)


def _option_row(option: Option) -> list[str]:
    flag = f"`--{option.flag_name}`" if option.flag else ""
    help_text = option.flag.help if option.flag else None
    if not help_text and option.in_file:
        help_text = option.in_file.help
    assert help_text, f"the option {option.name} has no help"
    meaning = _marked_up(help_text)
    if isinstance(option.value, Duration):
        default = _fields(Command)[option.stored_as or option.name].default
        if isinstance(default, int) and default > 0:
            meaning += f" By default, `{format_duration(default)}`."
    return [flag, f"`{option.key}`", _option_value(option), meaning]


def _option_value(option: Option) -> str:
    match option.value:
        case Duration(bounds=bounds) | Size(bounds=bounds):
            least, most = (option.value.from_stored(int(n or 0)) for n in (bounds.ge, bounds.le))
            return f"`{least}` to `{most}`"
        case Number(limits=(smallest, greatest)):
            return f"{smallest} to {greatest}"
        case Choice(words=words):
            return _listed(words)
        case Switch():
            return "switch"
        case Lines() | Words():
            return "list"
        case Text():
            return "text"
    return "mapping"


def settings_page() -> str:
    """Return the page with every setting."""
    fields = _fields(settings.Settings)
    rows = {name: _setting_row(fields[name]) for name in settings.HELP}
    columns = ("Setting", "Default", "Meaning")
    return _page(SETTINGS_INTRODUCTION, SETTING_SECTIONS, columns, rows)


def _setting_row(field: inspect.Field) -> list[str]:
    name = field.name
    defaults = [] if field.required or not field.default else [_spelled(name, field.default)]
    for profile, values in settings.PROFILES.items():
        if name in values:
            defaults.append(f"under `{profile}`, {_spelled(name, values[name])}")
    sentences = [_marked_up(settings.HELP[name])]
    match field.type:
        case inspect.IntType(ge=least, le=most):
            if least:
                sentences.append(f"At least {_spelled(name, least)}.")
            if most:
                sentences.append(f"At most {_spelled(name, most)}.")
        case inspect.StrType(max_length=int(length)):
            sentences.append(f"At most {length} characters.")
    return [f"`{name}`", "; ".join(defaults), " ".join(sentences)]


def _spelled(name: str, value: Any) -> str:
    """Return a setting's value as a user would give it."""
    if name in settings.DURATIONS:
        value = format_duration(value)
    elif name in settings.SIZES:
        value = format_exact_size(value)
    return f"`{value}`"


def _fields(struct: type) -> dict[str, inspect.Field]:
    info = inspect.type_info(struct)
    assert isinstance(info, inspect.StructType)
    return {field.name: field for field in info.fields}


def _marked_up(help_text: str) -> str:
    """Return a help text as Markdown, with what would be typed set as code."""
    marked = _TYPED.sub(lambda found: f"`{found[1]}`" if found[1] else found[0], help_text)
    return marked.replace("-*", "-\\*")


def _listed(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _page(
    introduction: str,
    sections: Sequence[Section],
    columns: Sequence[str],
    rows: dict[str, list[str]],
) -> str:
    """Return a page with a table for each section. Every row must be in one of them."""
    placed = [name for section in sections for name in section.names.split()]
    unplaced = [name for name in rows if name not in placed]
    assert not unplaced, f"add {', '.join(unplaced)} to a section in tools/reference.py"
    paragraphs = [HEADER, introduction]
    for section in sections:
        lines = [_table_line(columns), "|---" * len(columns) + "|"]
        lines += [_table_line(rows[name]) for name in section.names.split()]
        paragraphs += [f"## {section.heading}", section.introduction, "\n".join(lines)]
    return "\n\n".join(paragraphs) + "\n"


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def pages() -> dict[Path, str]:
    """Return what each generated page should hold."""
    return {FOLDER / "task-options.md": options_page(), FOLDER / "settings.md": settings_page()}


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
