"""Finds the name of this machine's time zone."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ql3.model import zones
from ql3.model.errors import Invalid

_FIXED_RULE = (
    r"(?:[A-Za-z]{3,}|<[^>]+>)(?P<sign>[+-]?)(?P<hours>\d{1,2})(?::(?P<minutes>\d\d))?(?::00)?"
)
_OPENWRT_NAME = r"(?m)^\s*option\s+zonename\s+['\"]?([^'\"\n]+)"
_NO_OFFSET = "+00:00"


def find(environ: Mapping[str, str], etc: str = "/etc") -> str:
    """Return the canonical name of the zone that the machine's other programs are in."""
    if variable := environ.get("TZ", "").removeprefix(":"):
        with suppress(Invalid):
            return zones.canonical(variable)
        if not variable.startswith("/"):
            return _zone_with_rule(variable)
    zone_file = variable or f"{etc}/localtime"
    rule = zones.rule_in_file(zone_file) or _read(f"{etc}/TZ")  # OpenWrt keeps only the rule.

    for name in _configured_names(zone_file, etc):
        with suppress(Invalid):
            zone = zones.canonical(name)
            # UTC is often only a default that was left behind: under a mounted /etc/localtime in a
            # container, or on OpenWrt when only the rule was set.
            if not rule or _is_utc(rule) or not _is_utc(zones.posix_rule(zone)):
                return zone
    if rule:
        return _zone_with_rule(rule)
    if variable or os.path.exists(zone_file):
        raise _nameless()
    return "UTC"


def _configured_names(zone_file: str, etc: str) -> Iterator[str]:
    """Yield what the machine's files call its zone, the most reliable first."""
    if os.path.exists(zone_file):
        _, _, linked = os.path.realpath(zone_file).partition("/zoneinfo/")
        yield linked.removeprefix("posix/").removeprefix("right/")
    if zone_file != f"{etc}/localtime":
        return
    if match := re.search(_OPENWRT_NAME, _read(f"{etc}/config/system")):
        yield match[1].strip().replace(" ", "_")
    yield _read(f"{etc}/timezone")


def _zone_with_rule(rule: str) -> str:
    """Return the offset that a POSIX rule stands for, or a zone with the same summer time."""
    if _is_utc(rule):
        return "UTC"
    with suppress(Invalid):
        return zones.canonical(_offset(rule))
    for zone in zones.names().values():
        if zones.posix_rule(zone) == rule:
            return zone
    raise _nameless()


def _offset(rule: str) -> str:
    """Return a POSIX rule as an offset such as +08:00, or "" if it is not just that."""
    match = re.fullmatch(_FIXED_RULE, rule)
    if not match:
        return ""
    amount = f"{int(match['hours']):02}:{match['minutes'] or '00'}"
    # POSIX counts westwards.
    sign = "+" if match["sign"] == "-" or amount == "00:00" else "-"
    return sign + amount


def _is_utc(rule: str) -> bool:
    return _offset(rule) == _NO_OFFSET


def _read(path: str) -> str:
    """Return a file's text, or "" if it cannot be read."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def _nameless() -> Invalid:
    return Invalid("the host's time zone has no name; set QL3_TIMEZONE, such as Europe/Berlin")
