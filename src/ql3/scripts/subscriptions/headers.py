"""Reads the name and the schedule that a script gives in its comments."""

import re
from enum import IntEnum, auto
from typing import NamedTuple

from ql3.importers.schedules import cleaned
from ql3.model.fields import clipped
from ql3.model.schedules import cron_syntax

_MAX_LINE_LENGTH = 500

_CRON_FIELD = r"""
    (?: [\d*?L] | JAN|FEB|MA[RY]|APR|JU[NL]|AUG|SEP|OCT|NOV|DEC | SUN|MON|TUE|WED|THU|FRI|SAT )
    [\w*?/\\,，#-]*"""
_EXPRESSION = re.compile(
    rf"""
    (?<![\w*/\\.-])                 # It starts a word,
    (?: {_CRON_FIELD}+ \s+ ){{4,5}} # has five or six fields (the + forbids backtracking),
    {_CRON_FIELD}
    (?![\w*?/\\#.-])                # and ends a word.
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LABEL = re.compile(
    r"""
    (?<![a-z]) cron(?:expr?)? ['"]?  # cron, cronexp or cronexpr
    \s* (?P<separator> [:：=]? ) \s*
    ['"]?                            # The quote that opens the expression.
    """,
    re.IGNORECASE | re.VERBOSE,
)
_TAG_OR_QUOTE = re.compile(r"""[*\s]*(?:@cron\s|cron\s+['"])""", re.IGNORECASE)
"""As in `@cron daily` and `cron "daily"`."""
_STARTS_LIKE_EXPRESSION = re.compile(r"[\s#/]*+[\d*]")
_FIELDS = re.compile(r"[\d*][\d*?/\\,，\s-]*")
"""What may be meant as an expression, however many fields it has and whatever their values."""
_TWO_STARS = re.compile(r"\*\s+[*?]")
"""Most expressions have these, and no arithmetic does."""
_FIELDS_OF_EXPRESSION = 5
_COMMENT_MARKS = re.compile(r"^\s*(?:/\*+|//+|#+)\s*|\s\*+/\s*$")
_LEADING_STAR = re.compile(r"\*\s")
_FILE_NAME_AND_OPTIONS = re.compile(r"\S+\.\w+(,.*)?")
"""As in `renamed.js, tag=Demo`."""

_NAME_IN_CODE = re.compile(r"""new Env\(\s*(['"`])(?P<name>[^\n]{1,200}?)\1""")
"""As in `new Env('Sign in')`."""
_NAME_IN_COMMENT = re.compile(
    r"""
    ^[ \t#/*@]* name [ \t]* [:：] [ \t]*+  # * @name:
    ['"]? (?P<name> [^\n=]{1,200}? )      # Sign in
    (?<![,;{(\[\s])                       # A line that ends in one of these is code.
    ['"]? [ \t]*$
    """,
    re.MULTILINE | re.IGNORECASE | re.VERBOSE,
)


class Header(NamedTuple):
    """What a script says about itself."""

    name: str | None
    cron: str | None
    line: int | None
    """The number of the line that gave the schedule.

    With no `cron`, it is a line that was meant to give one and cannot be read.
    """


class _Rank(IntEnum):
    """How a line gives a schedule, with the most trusted way first, as in QingLong 2.x."""

    BEFORE_FILE_NAME = auto()  # 12 8 * * * sign.js
    LABELLED = auto()  # cron: 12 8 * * *
    ALONE = auto()  # 12 8 * * *
    BEFORE_REMARK = auto()  # 12 8 * * * (before the shop opens)
    UNREADABLE = auto()  # cron: every morning, or 12 25 * * * sign.js


class _Candidate(NamedTuple):
    """A line's schedule, which counts if no other line's ranks higher."""

    rank: _Rank
    cron: str | None


def read(file_name: str, content: bytes) -> Header:
    """Return a script's name and schedule. Of equally trusted schedules, the first wins."""
    text = content.decode("utf-8-sig", errors="replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\xa0", " ").replace("\u3000", " ")
    candidates = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if _may_hold_schedule(line, file_name):
            candidate = _candidate(_without_comment_marks(line), file_name)
            if candidate:
                candidates[number] = candidate
    if not candidates:
        return Header(name=_name(text), cron=None, line=None)
    best = min(candidates, key=lambda number: candidates[number].rank)
    return Header(name=_name(text), cron=candidates[best].cron, line=best)


def _name(text: str) -> str | None:
    for pattern in (_NAME_IN_CODE, _NAME_IN_COMMENT):
        match = pattern.search(text)
        # A name that was not UTF-8 is lost, and the file's name reads better than what is left.
        if match and "\ufffd" not in match["name"]:
            printable = "".join(filter(str.isprintable, match["name"]))
            return clipped(printable.strip()) or None
    return None


def _may_hold_schedule(line: str, file_name: str) -> bool:
    """Rule out most lines cheaply, since a script may be megabytes long."""
    if len(line) > _MAX_LINE_LENGTH:
        return False
    return "cron" in line.lower() or file_name in line or bool(_STARTS_LIKE_EXPRESSION.match(line))


def _without_comment_marks(line: str) -> str:
    line = _COMMENT_MARKS.sub("", line).strip()
    # A block comment's star is no seconds field.
    star = _LEADING_STAR.match(line)
    if star and _EXPRESSION.search(line, star.end()):
        return line[star.end() :].lstrip()
    return line


def _candidate(line: str, file_name: str) -> _Candidate | None:
    return _from_expression(line, file_name) or _from_label(line) or _from_attempt(line, file_name)


def _from_expression(line: str, file_name: str) -> _Candidate | None:
    """Rank a valid cron expression by what surrounds it."""
    match = _EXPRESSION.search(line)
    cron = cleaned(match[0]) if match else None
    if match is None or cron is None:
        return None
    rest = line[match.end() :]
    if file_name in rest:
        return _Candidate(_Rank.BEFORE_FILE_NAME, cron)
    if _follows_label(match):
        return _Candidate(_Rank.LABELLED, cron)
    if match.start() != 0 or _is_ornament(cron):
        return None
    rest = rest.strip()
    if not rest or _FILE_NAME_AND_OPTIONS.fullmatch(rest):
        return _Candidate(_Rank.ALONE, cron)
    # A first star may be a block comment's, and would make the script run every minute.
    if _TWO_STARS.search(cron) and not _LEADING_STAR.match(cron):
        return _Candidate(_Rank.BEFORE_REMARK, cron)
    return None


def _from_attempt(line: str, file_name: str) -> _Candidate | None:
    """Rank a line that has fields where an expression would stand, though they make none."""
    if "*" not in line:
        return None
    for match in _FIELDS.finditer(line):
        fields = match[0]
        if "*" not in fields or _is_ornament(fields):
            continue
        is_announced = _follows_label(match) or file_name in line[match.end() :]
        if is_announced and len(fields.split()) >= _FIELDS_OF_EXPRESSION:
            return _Candidate(_Rank.UNREADABLE, cron=None)
        if (is_announced or match.start() == 0) and _TWO_STARS.search(fields):
            return _Candidate(_Rank.UNREADABLE, cron=None)
    return None


def _follows_label(match: re.Match[str]) -> bool:
    return any(label.end() == match.start() for label in _LABEL.finditer(match.string))


def _is_ornament(fields: str) -> bool:
    """Return whether fields hold no number, so that they more likely decorate a comment."""
    return not fields.strip("*/- \t")


def _from_label(line: str) -> _Candidate | None:
    """Rank a line that starts with a label, and goes on with something other than fields."""
    label = _LABEL.search(line)
    if label is None or line[: label.start()].strip("@* \t"):
        return None
    value = line[label.end() :].strip("'\", ").lower()
    if value in cron_syntax.MACROS:
        return _Candidate(_Rank.LABELLED, cron_syntax.MACROS[value])
    if not label["separator"] and not _TAG_OR_QUOTE.match(line):
        return None  # A sentence may start with the word too.
    is_code = label["separator"] == "=" or line.endswith((",", ";", "{"))
    return None if is_code else _Candidate(_Rank.UNREADABLE, cron=None)
