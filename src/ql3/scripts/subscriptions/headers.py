"""The name and the schedule that a script states in its comments."""

import re
from typing import NamedTuple

from ql3.importers.schedules import cleaned
from ql3.model.fields import clipped
from ql3.model.schedules import cron_syntax

_LONGEST_LINE = 500
_FIELD = r"(?:[\d*?L]|JAN|FEB|MA[RY]|APR|JU[NL]|AUG|SEP|OCT|NOV|DEC|SUN|MON|TUE|WED|THU|FRI|SAT)[\w*?/\\,，#-]*"
_TIMES = re.compile(rf"(?<![\w*/\\.-])(?:{_FIELD}+\s+){{4,5}}{_FIELD}(?![\w*?/\\#.-])", re.I)
_LABEL = re.compile(r"(?<![a-z])cron(?:expr?)?['\"]?\s*([:：=]?)\s*['\"]?", re.I)
_BARE = re.compile(r"[\s#/]*+[\d*]")
_COMMENT = re.compile(r"^\s*(?:/\*+|//+|#+)\s*|\s\*+/\s*$")
_NAMES = (
    re.compile(r"""new Env\(\s*(['"`])(?P<name>[^\n]{1,200}?)\1"""),
    re.compile(
        r"""^[ \t#/*@]*name[ \t]*[:：][ \t]*+['"]?(?P<name>[^\n=]{1,200}?)(?<![,;{(\[\s])['"]?[ \t]*$""",
        re.M | re.I,
    ),
)


class Header(NamedTuple):
    name: str | None
    cron: str | None
    line: int | None
    """The number of the line that gave the schedule. With no `cron`, one that was meant to and cannot be read."""


def read(file_name: str, content: bytes) -> Header:
    """As in 2.x, times before the script's own name come first, then times after `cron`. Times alone come last."""
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\xa0", " ").replace("\u3000", " ")
    # A name that was not UTF-8 is lost, and the file's own name reads better than what is left of it.
    names = (
        found["name"]
        for pattern in _NAMES
        if (found := pattern.search(text)) and "\ufffd" not in found["name"]
    )
    name = clipped("".join(filter(str.isprintable, next(names, ""))).strip())
    ranked: list[tuple[int, int, str | None]] = []
    for number, whole in enumerate(text.split("\n"), 1):
        likely = len(whole) <= _LONGEST_LINE and (
            "cron" in whole.lower() or file_name in whole or _BARE.match(whole)
        )
        if likely and (rated := _rate(_COMMENT.sub("", whole).strip(), file_name)):
            ranked.append((rated[0], number, rated[1]))
    _, line, cron = min(ranked, default=(0, None, None))
    return Header(name or None, cron, line)


def _rate(line: str, file_name: str) -> tuple[int, str | None] | None:
    # A block comment's star is no seconds field.
    if re.match(r"\*\s", line) and _TIMES.search(line, 2):
        line = line[2:].lstrip()
    if (times := _TIMES.search(line)) and (cron := cleaned(times[0])):
        if file_name in line[times.end() :]:
            return 0, cron
        if any(label.end() == times.start() for label in _LABEL.finditer(line)):
            return 1, cron
        if (
            times.start() == 0
            and re.fullmatch(r"|\S+\.\w+(,.*)?", line[times.end() :].strip())
            and cron != "* * * * *"
        ):
            return 2, cron
    if (label := _LABEL.search(line)) and label[1] and not line[: label.start()].strip("@* \t"):
        rest = line[label.end() :].strip("'\", ").lower()
        if rest in cron_syntax.MACROS:
            return 1, cron_syntax.MACROS[rest]
        if label[1] != "=" and not line.endswith((",", ";", "{")):  # Those are code.
            return 3, None
    return None
