"""Splits the two kinds of line in a crontab, assignments and jobs, into their parts."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ql3.model.errors import Invalid

_TIME_FIELDS = 5

_ASSIGNMENT = re.compile(
    r"""
    (?P<name> [A-Za-z_][\w.-]* ) \s*=\s*
    (?: "(?P<double_quoted>.*)" | '(?P<single_quoted>.*)' | (?P<bare>.*) )
    """,
    re.VERBOSE,
)
_TIME_FIELD = re.compile(
    r"""
    (?: -?[\d*?] | -?~(?!/\D) | LW?$
      | jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec
      | sun|mon|tue|wed|thu|fri|sat
    )
    [^=]*  # `MONTH=1` is an assignment before a command.
    """,
    re.IGNORECASE | re.VERBOSE,
)
_STARTS_WITH_NUMERIC_FIELD = re.compile(r"[\d*?][\d*/,-]*(\s|$)")


class Line(NamedTuple):
    """A line without the blanks around it."""

    number: int
    text: str
    """With the lines that continue it."""
    first: str
    """Without them."""


class Assignment(NamedTuple):
    """A name and its value, without quotes."""

    name: str
    value: str


class JobLine(NamedTuple):
    """The columns of a line that schedules a command."""

    schedule: list[str]
    """Five time fields, or one macro."""
    user: str | None
    command: str


def split(content: str, *, joins_lines: bool) -> Iterator[Line]:
    """Yield a file's lines. With `joins_lines`, a backslash at the end of one continues it."""
    numbered = enumerate(content.split("\n"), start=1)
    for number, first in numbered:
        parts = [first]
        while joins_lines and parts[-1].endswith("\\"):
            parts[-1] = parts[-1].removesuffix("\\")
            _, following = next(numbered, (0, ""))
            parts.append(following)
        yield Line(number, text="".join(parts).strip(), first=first.strip())


def parse_assignment(line: str) -> Assignment | None:
    """Return the assignment that a line makes, if it makes one."""
    match = _ASSIGNMENT.fullmatch(line)
    if match is None:
        return None
    value = match["double_quoted"] or match["single_quoted"] or match["bare"] or ""
    return Assignment(name=match["name"], value=value)


def parse_job(line: str, *, has_user: bool) -> JobLine:
    """Split a job's line into its columns, or raise Invalid with what is wrong."""
    if line.startswith("export "):
        raise Invalid("cron knows no export; write NAME=VALUE")
    is_macro = line.startswith(("@", "-@"))
    columns = 1 if is_macro else _TIME_FIELDS
    if has_user:
        columns += 1
    words = re.split(r"[ \t]+", line, maxsplit=columns)
    _check_blanks(words[:columns])
    if not is_macro:
        _check_time_fields(words)

    *fields, command = words
    if len(fields) < columns:
        if has_user:
            raise Invalid("expected five time fields or a macro, a user, and a command")
        raise Invalid("expected five time fields or a macro, and a command")
    user = fields.pop() if has_user else None
    if _STARTS_WITH_NUMERIC_FIELD.match(user or command):
        raise Invalid(
            "expected five time fields, but found more; cron has none for seconds or years"
        )
    return JobLine(schedule=fields, user=user, command=command)


def _check_blanks(columns: list[str]) -> None:
    """Refuse a blank at which cron does not split, as a line copied from a web page may have."""
    if blank := re.search(r"\s", "".join(columns)):
        raise Invalid(
            "it has the special blank {character} in front of the command; type an ordinary space",
            character=f"U+{ord(blank[0]):04X}",
        )


def _check_time_fields(words: list[str]) -> None:
    fields = list(takewhile(_TIME_FIELD.fullmatch, words[:_TIME_FIELDS]))
    if len(fields) < _TIME_FIELDS:
        raise Invalid("expected five time fields, but found {count}", count=len(fields))
