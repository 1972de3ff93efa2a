"""One row of 2.x's Crontabs table, as a Task with its Triggers."""

import re
from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import UNSET

from ql3.importers import schedules
from ql3.model.adoption import SourceRow, TaskRow
from ql3.model.errors import Invalid
from ql3.model.fields import check_size, clipped
from ql3.model.specs import TASK_BUDGET
from ql3.model.tasks.options import TaskOptions, calls_pull
from ql3.model.tasks.planner import MAX_TRIGGERS_OF_TASK
from ql3.scripts.task_line import script_of

TAG = "tag-"
HOLDS_SECRET = "the line holds a password; accepting stores it, unencrypted and for good, which a subscription would not"
_MANAGES = "its script changes tasks through QLAPI; accepting lets it change any Task"

_OLD_FOLDER_OR_QUOTING = re.compile(
    r"""(?<![\w./-])/ql(?:/data)?/(scripts|config)(?![\w.-])|\\[\\'"]|['"\n]"""
)
_OLD_PATH = re.compile(r"(?<![\w./-])/ql/[\w./-]*")
_SHELL_START = re.compile(r"(cd|export|source|set|if|for|while|until|case|\.)\s|[({]|\w+=")
_NEVER_FIRED = ("@annually", "@minutely", "@secondly", "@weekdays", "@weekends")


def translate(
    row: TaskRow, columns: dict[str, Any], zone: str, files: dict[str, str], now_ms: int
) -> None:
    for schedule in (
        _text(columns, "schedule"),
        *_extra_schedules(row, _text(columns, "extra_schedules")),
    ):
        add_schedule(row, schedule, zone, now_ms)
    if _text(columns, "log_name") == "/dev/null":
        row.judge("translated", "its log is kept, like any other")
    if columns.get("isSystem"):
        row.judge("decision", "it is one of QingLong's own tasks")
    row.options = options(row, columns, json_list(row, _text(columns, "labels"), "labels"), files)
    row.options.env = {**(row.options.env or {}), "ID": str(columns["id"])}


def options(
    row: TaskRow, columns: dict[str, Any], labels: list[Any], files: dict[str, str]
) -> TaskOptions:
    """All but the schedules."""
    hooks = {name: _text(columns, name) for name in ("task_before", "task_after")}
    environment = {name: _relocated(row, text) for name, text in hooks.items() if text}
    if work_dir := _text(columns, "work_dir"):
        environment["work_dir"] = re.sub(r"^/ql(/data)?/scripts(/|$)", "./", work_dir)
    command = _command(row, _text(columns, "command"), files)
    return TaskOptions(
        name=clipped(_text(columns, "name")) or UNSET,
        command=command,
        shell="/bin/bash",
        qinglong=True,
        manage=_MANAGES in row.reasons or UNSET,
        variables=[] if calls_pull(command) else ["*"],
        env={**environment},
        # 0 came with 2.20, where a new run ends the old one. Older rows hold nothing, and overlap.
        overlap="replace" if columns.get("allow_multiple_instances") == 0 else "allow",
        labels={**tags(labels), **({"pinned": "true"} if columns.get("isPinned") else {})},
        enabled=not columns.get("isDisabled"),
    )


def _text(columns: dict[str, Any], name: str) -> str:
    return str(columns.get(name) or "").replace("\r\n", "\n").strip()


def relocate(shell_text: str) -> str:
    """Shell text with 2.x's folders replaced by the variables that name ours, whatever quotes they stand in."""
    quote = ""

    def replacement(found: re.Match[str]) -> str:
        nonlocal quote
        if found[1]:
            return {"": '"$dir_{}"', '"': "${{dir_{}}}", "'": """'"$dir_{}"'"""}[quote].format(
                found[1]
            )
        if found[0] in ("\n", quote) or (quote, found[0]) == ("'", "\\'"):
            quote = ""
        elif not quote and found[0] in ("'", '"'):
            quote = found[0]
        return found[0]

    return _OLD_FOLDER_OR_QUOTING.sub(replacement, shell_text)


def _relocated(row: TaskRow, shell_text: str) -> str:
    if (moved := relocate(shell_text)) != shell_text:
        row.judge("translated", "paths under /ql now lead to ql3's scripts folder")
    if left := _OLD_PATH.search(moved):
        row.judge("decision", f"it uses {left[0]}, which ql3 does not have")
    return moved


def _command(row: TaskRow, line: str, files: dict[str, str]) -> str:
    if not line:
        raise Invalid("it has no command")
    check_size("command", line, TASK_BUDGET.string)
    if calls_pull(line):
        if re.search(r"https?://[^/\s]*@", line):
            row.judge("decision", HOLDS_SECRET)
        return line
    if re.match(r"ql\s+rmlog", line):
        row.judge("translated", "it does nothing here: ql3 removes old logs by itself")
    elif found := re.match(r"ql\s+(\w+)", line):
        row.judge(
            "decision",
            f"it calls `ql {found[1]}`, and ql3 has no such command; accepted, its Runs fail",
        )
    elif _SHELL_START.match(line):
        row.judge(
            "translated",
            "it runs as the shell line that it is; 2.x put `task` in front, which broke it",
        )
    elif not line.startswith("task "):
        line = f"task {line}"
    if files and (script := script_of(line)):
        if script.endswith(".ts"):
            row.reasons.append("TypeScript needs `ql3 deps add npm tsx`, or Node 22.18 or later")
        if script not in files:
            row.reasons.append(f"{script} is not among the scripts")
        else:
            for doubt in _doubts(files[script]):
                row.judge("decision", doubt)
    return _relocated(row, line)


@lru_cache(maxsize=1024)
def _doubts(path: str) -> tuple[str, ...]:
    with open(path, errors="replace") as file:
        code = file.read()
    manages = bool(re.search(r"QLAPI\.(create|update|delete|enable|disable)Cron", code))
    opens = path.endswith(".sh") or re.search(r"open\(|readFile|writeFile", code)
    found = opens and _OLD_PATH.search(re.sub(r"(?m)^[ \t]*(#|//|\*).*", "", code))
    return (_MANAGES,) * manages + (
        (f"its script uses {found[0]}, which ql3 does not have",) if found else ()
    )


def json_list(row: SourceRow, text: str, column: str) -> list[Any]:
    try:
        value = msgspec.json.decode(text or "[]") or []
    except (msgspec.DecodeError, RecursionError):
        value = None
    if not isinstance(value, list):
        row.judge("decision", f"{column} cannot be read; accepting leaves it out")
    return value if isinstance(value, list) else []


def _extra_schedules(row: TaskRow, text: str) -> list[str]:
    if len(listed := json_list(row, text, "extra_schedules")) > MAX_TRIGGERS_OF_TASK:
        raise Invalid(f"it has over {MAX_TRIGGERS_OF_TASK} schedules; split it")
    return [str(each.get("schedule") if isinstance(each, dict) else each) for each in listed]


def tags(labels: list[Any]) -> dict[str, str]:
    """A label's key is ASCII, so a 2.x label is the value, under a key that is derived from it."""
    texts = (str(label).strip()[:64] for label in labels[:31])
    return {
        f"{TAG}{sha256(text.encode(errors='replace')).hexdigest()[:4]}": text
        for text in texts
        if text
    }


def add_schedule(row: TaskRow, text: str, zone: str, now_ms: int) -> None:
    if text.startswith("@once") or text == "1":
        row.judge("translated", f"{text} means manual, so it becomes no Trigger")
        return
    if text in _NEVER_FIRED:
        row.judge(
            "decision", f"{text} never fired in 2.x; accepting keeps the Task without that Trigger"
        )
        return
    try:
        schedules.add(
            row, "@boot" if text.startswith("@boot") else _either_day(row, text), zone, now_ms
        )
    except Invalid as error:
        if cleaned := schedules.cleaned(text):
            row.judge("decision", f"the schedule is malformed; accepting reads it as {cleaned}")
            schedules.add(row, _either_day(row, cleaned), zone, now_ms)
        else:
            row.judge("decision", f"{error}. Accepting keeps the Task without that Trigger")


def _either_day(row: TaskRow, text: str) -> str:
    """With both day fields restricted 2.x fires on either, even if one is `*/n`. Here that takes a range."""
    *start, day, month, weekday = fields = (
        text.split() if len(text.split()) in (5, 6) else ["*"] * 5
    )
    if {day, weekday} & {"*", "?"}:
        return text
    if "*/1" in (day, weekday) or day == "1-31":
        row.judge(
            "decision",
            "2.x's schedulers disagree on such day fields; accepting fires only when both match",
        )
        return " ".join([*start, "*" if day == "1-31" else day, month, weekday])
    fields[-3], fields[-1] = re.sub(r"^\*", "1-31", day), re.sub(r"^\*", "0-7", weekday)
    if fields != text.split():
        row.judge(
            "translated", f"{text} becomes {' '.join(fields)}, which fires on either day as 2.x did"
        )
    return " ".join(fields)
