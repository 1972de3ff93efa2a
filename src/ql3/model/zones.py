"""Time zones, under the names that ICU gives them, since those names are hashed.

Each line of `zones.txt` is an ICU name followed by its aliases. tzdata's links differ, so the
table cannot be derived from them.
"""

import os
import re
from collections.abc import Iterator
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

import tzdata

from ql3.model.errors import Invalid

_OFFSET = re.compile(
    r"(?P<sign>[+\-\u2212])(?P<hours>[01][0-9]|2[0-3])(?::?(?P<minutes>[0-5][0-9]))?"
)

PACKAGED_FOLDER = os.path.join(tzdata.__path__[0], "zoneinfo")


def _table() -> Iterator[list[str]]:
    """Yield each zone's names, with the one that is stored first."""
    with open(os.path.join(os.path.dirname(__file__), "zones.txt"), encoding="ascii") as table:
        for line in table:
            yield line.split()


@cache
def names() -> dict[str, str]:
    """Return every accepted name in lower case, with the name that is stored for it."""
    stored_names = {}
    for zone_names in _table():
        for spelling in zone_names:
            stored_names[spelling.lower()] = zone_names[0]
    return stored_names


@cache
def spellings(name: str) -> list[str]:
    """Return a zone's name, followed by its other names."""
    for zone_names in _table():
        if name in zone_names:
            return [name, *(other for other in zone_names if other != name)]
    return [name]


def canonical(name: str) -> str:
    """Return the name that is stored for a zone or an offset."""
    if match := _OFFSET.fullmatch(name):
        amount = f"{match['hours']}:{match['minutes'] or '00'}"
        sign = "+" if match["sign"] == "+" or amount == "00:00" else "-"
        return sign + amount
    if name.isascii() and name.lower() in names():
        return names()[name.lower()]
    raise Invalid(
        "unknown time zone; use a name such as Europe/Berlin or UTC, or an offset such as +08:00"
    )


@cache
def rules(name: str) -> tzinfo:
    """Return the rules for a canonical name, from the tzdata package so that every host agrees."""
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"]))
        return timezone(offset if match["sign"] == "+" else -offset)
    try:
        with open(os.path.join(PACKAGED_FOLDER, name), "rb") as data:
            return ZoneInfo.from_file(data, name)
    except OSError:
        raise Invalid("the installed tzdata package lacks this time zone; upgrade it") from None


def zone(name: str) -> tzinfo:
    """Return the rules for any accepted name."""
    return rules(canonical(name))


def is_offset(name: str) -> bool:
    """Tell whether a name is an offset such as +08:00."""
    return _OFFSET.fullmatch(name) is not None


@cache
def posix_rule(name: str) -> str:
    """Return the lasting rule of a canonical name as POSIX writes it, or "" if it is unknown."""
    if match := _OFFSET.fullmatch(name):
        # POSIX counts westwards.
        sign = "-" if match["sign"] == "+" else "+"
        if match["minutes"] == "00":  # Node takes a rule whose only digits are at its end.
            return f"LOCAL{sign}{match['hours']}"
        return f"<{name.replace(':', '')}>{sign}{match['hours']}:{match['minutes']}"
    return rule_in_file(os.path.join(PACKAGED_FOLDER, name))


def rule_in_file(path: str) -> str:
    """Return the POSIX rule on the last line of a zone's file, or "" if there is none."""
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return ""
    if not data.startswith(b"TZif") or not data.endswith(b"\n"):
        return ""
    _, _, rule = data.removesuffix(b"\n").rpartition(b"\n")
    return rule.decode(errors="replace")
