"""One row of 2.x's Crontabs table, as a Task with its Triggers."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from msgspec import UNSET

from ql3.deployment.folder import CONFIG
from ql3.model.adoption import TaskRow
from ql3.model.errors import Invalid
from ql3.model.fields import check_size, clipped
from ql3.model.messages import Message
from ql3.model.old_folders import OLD_PATH
from ql3.model.specs import TASK_BUDGET
from ql3.model.tasks.command_text import calls_pull
from ql3.model.tasks.definitions import TAG_PREFIX
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import MAX_TRIGGERS_OF_TASK
from ql3.qinglong.v2 import cron_schedules
from ql3.qinglong.v2.columns import Columns, column_text, list_column
from ql3.scripts.task_line import script_of

PINNED = "pinned"
"""The label of a Task that 2.x's clients list first."""

MAX_LABELS = 31
MAX_LABEL_LENGTH = 64
_TAG_HASH_LENGTH = 4

_OLD_FOLDER_OR_QUOTING = re.compile(
    r"""
      (?<![\w./-]) /ql (?:/data)? / (?P<folder>scripts|config) (?![\w.-])
    | \\[\\'"]      # An escaped backslash or quote.
    | ['"\n]
    """,
    re.VERBOSE,
)
_NO_PLAIN_PATH = re.compile(r"^(/|~|\.\./)|[$*?:`]|.{256}")
_SHELL_START = re.compile(r"(cd|export|source|set|if|for|while|until|case|\.)\s|[({]|\w+=")
_COMMENT_LINE = re.compile(r"^[ \t]*(#|//|\*).*", re.MULTILINE)
_OPENS_FILE = re.compile(r"open\(|readFile|writeFile")
_CHANGES_CRONS = re.compile(r"QLAPI\.(create|update|delete|enable|disable)Cron")


class _Command(NamedTuple):
    line: str
    manages_tasks: bool


class _ScriptFindings(NamedTuple):
    manages_tasks: bool
    old_path: str | None
    """A path under /ql that the script seems to open."""


def translate(
    row: TaskRow, columns: Columns, zone: str, files: Mapping[str, str], now_ms: int
) -> None:
    """Fill in a row's options, Triggers and reasons from 2.x's columns.

    `files` says where each of the installation's scripts can be read.
    """
    for schedule in [column_text(columns, "schedule"), *_extra_schedules(row, columns)]:
        cron_schedules.add(row, schedule, zone, now_ms)
    if column_text(columns, "log_name") == "/dev/null":
        row.judge("translated", Message("its log is kept, like any other"))
    if columns.get("isSystem"):
        row.judge("decision", Message("it is one of QingLong's own tasks"))
    labels = list_column(row, columns, "labels")
    options = task_options(row, columns, labels=labels, files=files)
    options.env = {**(options.env or {}), "ID": str(columns["id"])}
    row.options = options
    row.script_paths = _script_paths(str(options.command), options.env.get("work_dir"))


def _script_paths(line: str, work_dir: str | None) -> list[str]:
    """Return the paths among the scripts at which `task` looks for a line's script."""
    script = script_of(line) if line.startswith("task ") else None
    if not script:
        return []
    script = re.sub(r"^\$\{?dir_config\}?/", f"{CONFIG}/", script)
    paths = [
        posixpath.normpath(posixpath.join(folder, script)) for folder in (work_dir or ".", ".")
    ]
    # Of a path that leads elsewhere, or that only a shell can read, nothing is known.
    return [] if any(map(_NO_PLAIN_PATH.search, paths)) else list(dict.fromkeys(paths))


def _extra_schedules(row: TaskRow, columns: Columns) -> list[str]:
    items = list_column(row, columns, "extra_schedules")
    if len(items) > MAX_TRIGGERS_OF_TASK:
        raise Invalid("it has over {limit} schedules; split it", limit=MAX_TRIGGERS_OF_TASK)
    return [str(item.get("schedule") if isinstance(item, dict) else item) for item in items]


def task_options(
    row: TaskRow, columns: Columns, *, labels: Sequence[object], files: Mapping[str, str]
) -> TaskOptions:
    """Return a cron's options, except for its schedules, and note the reasons on `row`."""
    env = _environment(row, columns)
    command = _command(row, column_text(columns, "command"), files)
    task_labels: dict[str, str | None] = {**tags(labels)}
    if columns.get("isPinned"):
        task_labels[PINNED] = "true"
    return TaskOptions(
        name=clipped(column_text(columns, "name")) or UNSET,
        command=command.line,
        shell="/bin/bash",
        qinglong=True,
        manage=True if command.manages_tasks else UNSET,
        variables=[] if calls_pull(command.line) else ["*"],
        env=env,
        # The value 0 came with 2.20, where a new run ends the old one. Older rows hold nothing,
        # and their runs overlap.
        overlap="replace" if columns.get("allow_multiple_instances") == 0 else "allow",
        labels=task_labels,
        enabled=not columns.get("isDisabled"),
    )


def _environment(row: TaskRow, columns: Columns) -> dict[str, str | None]:
    """Return the variables from which `task` reads a cron's hooks and working folder."""
    env: dict[str, str | None] = {}
    for name in ("task_before", "task_after"):
        hook = column_text(columns, name)
        if hook:
            env[name] = _relocate_with_reasons(row, hook)
    work_dir = column_text(columns, "work_dir")
    if work_dir:
        env["work_dir"] = re.sub(r"^/ql(/data)?/scripts(/|$)", "./", work_dir)
    return env


def tags(labels: Sequence[object]) -> dict[str, str]:
    """Return 2.x's labels as a Task's labels.

    A label's key is ASCII, so a 2.x label is the value, under a key that is derived from it.
    """
    by_key = {}
    for label in labels[:MAX_LABELS]:
        text = str(label).strip()[:MAX_LABEL_LENGTH]
        if text:
            digest = sha256(text.encode(errors="replace")).hexdigest()
            by_key[TAG_PREFIX + digest[:_TAG_HASH_LENGTH]] = text
    return by_key


def holds_password(line: str) -> bool:
    """Return whether a command line pulls from a URL with credentials in it."""
    return calls_pull(line) and re.search(r"https?://[^/\s]*@", line) is not None


def _command(row: TaskRow, line: str, files: Mapping[str, str]) -> _Command:
    """Translate a cron's command, and note the reasons on `row`."""
    if not line:
        raise Invalid("it has no command")
    check_size("command", line, TASK_BUDGET.string)
    if holds_password(line):
        reason = Message(
            "the line holds a password; accepting stores it, unencrypted and for good, "
            "which a subscription would not"
        )
        row.judge("decision", reason)
    if calls_pull(line):
        return _Command(line=line, manages_tasks=False)
    line = _with_task_prefix(row, line)
    script = script_of(line) if files else None
    manages_tasks = _review_script(row, script, files) if script else False
    return _Command(line=_relocate_with_reasons(row, line), manages_tasks=manages_tasks)


def _with_task_prefix(row: TaskRow, line: str) -> str:
    """Put `task` in front of a line as 2.x did, unless it calls `ql` or is a shell line."""
    if re.match(r"ql\s+rmlog", line):
        row.judge("translated", Message("it does nothing here: ql3 removes old logs by itself"))
    elif match := re.match(r"ql\s+(\w+)", line):
        reason = Message(
            "it calls `ql {command}`, and ql3 has no such command; accepted, its Runs fail",
            command=match[1],
        )
        row.judge("decision", reason)
    elif _SHELL_START.match(line):
        reason = Message(
            "it runs as the shell line that it is; 2.x put `task` in front, which broke it"
        )
        row.judge("translated", reason)
    elif not line.startswith("task "):
        return f"task {line}"
    return line


def _review_script(row: TaskRow, script: str, files: Mapping[str, str]) -> bool:
    """Note what a cron's script needs, and return whether that includes changing Tasks."""
    if script.endswith(".ts"):
        row.reasons.append(
            Message("TypeScript needs `ql3 deps add npm tsx`, or Node 22.18 or later")
        )
    if script not in files:
        return False
    findings = _scan_script(files[script])
    if findings.manages_tasks:
        reason = Message(
            "its script changes tasks through QLAPI; accepting lets it change any Task"
        )
        row.judge("decision", reason)
    if findings.old_path:
        reason = Message("its script uses {path}, which ql3 does not have", path=findings.old_path)
        row.judge("decision", reason)
    return findings.manages_tasks


@lru_cache(maxsize=1024)
def _scan_script(path: str) -> _ScriptFindings:
    with open(path, errors="replace") as file:
        code = file.read()
    old_path = None
    if path.endswith(".sh") or _OPENS_FILE.search(code):
        match = OLD_PATH.search(_COMMENT_LINE.sub("", code))
        old_path = match[0] if match else None
    return _ScriptFindings(manages_tasks=bool(_CHANGES_CRONS.search(code)), old_path=old_path)


def relocate(shell_text: str) -> str:
    """Return shell text with 2.x's folders replaced by the variables that name ql3's.

    The replacement suits the quotes that a folder stands in. A quote ends with its line at the
    latest, so that an apostrophe in a comment does not affect the rest.
    """
    open_quote = ""

    def replace_token(match: re.Match[str]) -> str:
        nonlocal open_quote
        if match["folder"]:
            return _expansion(f"dir_{match['folder']}", open_quote)
        token = match[0]
        # A backslash escapes nothing inside single quotes.
        ends_single_quotes = open_quote == "'" and token == "\\'"
        if token in ("\n", open_quote) or ends_single_quotes:
            open_quote = ""
        elif not open_quote and token in ("'", '"'):
            open_quote = token
        return token

    return _OLD_FOLDER_OR_QUOTING.sub(replace_token, shell_text)


def _expansion(variable: str, open_quote: str) -> str:
    """Return shell text that expands a variable to one word, inside a kind of quotes or none."""
    if open_quote == '"':
        return "${" + variable + "}"
    return f'{open_quote}"${variable}"{open_quote}'


def _relocate_with_reasons(row: TaskRow, shell_text: str) -> str:
    relocated = relocate(shell_text)
    if relocated != shell_text:
        row.judge("translated", Message("paths under /ql now lead to ql3's scripts folder"))
    if match := OLD_PATH.search(relocated):
        row.judge("decision", Message("it uses {path}, which ql3 does not have", path=match[0]))
    return relocated
