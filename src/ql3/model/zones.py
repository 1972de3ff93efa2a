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

_OFFSET = re.compile(r"([+\-\u2212])([01][0-9]|2[0-3])(?::?([0-5][0-9]))?")


@cache
def names() -> dict[str, str]:
    """Every accepted name in lower case, and the name that is stored for it."""
    with open(os.path.join(os.path.dirname(__file__), "zones.txt"), encoding="ascii") as table:
        return {name.lower(): line[0] for line in map(str.split, table) for name in line}


def canonical(name: str) -> str:
    if offset := _OFFSET.fullmatch(name):
        amount = f"{offset[2]}:{offset[3] or '00'}"
        return ("+" if offset[1] == "+" or amount == "00:00" else "-") + amount
    if name.isascii() and name.lower() in names():
        return names()[name.lower()]
    raise Invalid(
        "unknown time zone; use a name such as Europe/Berlin or UTC, or an offset such as +08:00"
    )


@cache
def rules(name: str) -> tzinfo:
    """The rules for a canonical name. They come from the tzdata package, so every host agrees."""
    if offset := _OFFSET.fullmatch(name):
        length = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(length if offset[1] == "+" else -length)
    try:
        with open(os.path.join(tzdata.__path__[0], "zoneinfo", name), "rb") as data:
            return ZoneInfo.from_file(data, name)
    except OSError:
        raise Invalid("the installed tzdata package lacks this time zone; upgrade it") from None


def zone(name: str) -> tzinfo:
    return rules(canonical(name))
