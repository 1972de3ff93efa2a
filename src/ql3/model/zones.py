"""Time zones, under the names that ICU gives them, since those names are hashed.

Each line of `zones.txt` is an ICU name followed by its aliases. tzdata's links differ, so the
table cannot be derived from them.
"""

import os
import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

import tzdata

from ql3.model.errors import Invalid

_OFFSET = re.compile(
    r"(?P<sign>[+\-\u2212])(?P<hours>[01][0-9]|2[0-3])(?::?(?P<minutes>[0-5][0-9]))?"
)


@cache
def names() -> dict[str, str]:
    """Return every accepted name in lower case, with the name that is stored for it."""
    stored_names = {}
    with open(os.path.join(os.path.dirname(__file__), "zones.txt"), encoding="ascii") as table:
        for line in table:
            spellings = line.split()
            for spelling in spellings:
                stored_names[spelling.lower()] = spellings[0]
    return stored_names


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
        with open(os.path.join(tzdata.__path__[0], "zoneinfo", name), "rb") as data:
            return ZoneInfo.from_file(data, name)
    except OSError:
        raise Invalid("the installed tzdata package lacks this time zone; upgrade it") from None


def zone(name: str) -> tzinfo:
    """Return the rules for any accepted name."""
    return rules(canonical(name))
