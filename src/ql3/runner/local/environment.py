"""The variables that every job starts with. None comes from whoever started the daemon."""

import os
import stat
import struct
import time
from datetime import datetime
from functools import cache
from io import BytesIO
from zoneinfo import ZoneInfo

from ql3.deployment.settings import Settings
from ql3.model import zones
from ql3.runner.local.accounts import Account

_HOST_ZONES = "/usr/share/zoneinfo"

_ZONES_AT_OFFSETS = {
    "-09:30": "Pacific/Marquesas",
    "+00:00": "UTC",
    "+03:30": "Asia/Tehran",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Calcutta",
    "+05:45": "Asia/Katmandu",
    "+06:30": "Asia/Rangoon",
    "+08:45": "Australia/Eucla",
    "+09:30": "Australia/Darwin",
    # These names have POSIX's sign, which counts westwards.
    **{f"{hours:+03}:00": f"Etc/GMT{-hours:+}" for hours in range(-12, 15) if hours},
}
"""Zones that keep one offset all year."""


def login_environment(settings: Settings, account: Account) -> dict[str, str]:
    """Return the variables that every job starts with."""
    return {
        "PATH": settings.job_path,
        "HOME": account.home,
        "USER": account.name,
        "LOGNAME": account.name,
        "LANG": "C.UTF-8",
        # Otherwise Python holds back what it prints to a pipe, and loses that when it is stopped.
        "PYTHONUNBUFFERED": "1",
        **zone_variables(settings.timezone or "UTC", time.time()),
    }


def zone_variables(zone: str, now: float, host_zones: str = _HOST_ZONES) -> dict[str, str]:
    """Return the variables that put a program in a zone, given by its canonical name.

    The C library takes a name only if it finds that file, and otherwise uses UTC without a word.
    It always takes a POSIX rule, but Node takes few of those. So a rule is the last resort.
    """
    if zone == "UTC":
        return {"TZ": zone}
    name = _ZONES_AT_OFFSETS.get(zone, zone)
    if not zones.is_offset(name):
        for spelling in zones.spellings(name):
            if os.path.isfile(f"{host_zones}/{spelling}"):
                return {"TZ": spelling}
        if _can_use_packaged_zones():
            return {"TZ": name, "TZDIR": zones.PACKAGED_FOLDER}
    return {"TZ": _rule_at(zone, now)}


def _rule_at(zone: str, now: float) -> str:
    """Return a zone's POSIX rule, or its present offset while that is an exception to the rule."""
    rule = zones.posix_rule(zone)
    if not rule or zones.is_offset(zone):
        return rule or zone
    actual = datetime.fromtimestamp(now, zones.rules(zone))
    if actual.utcoffset() == datetime.fromtimestamp(now, _zone_from_rule(rule)).utcoffset():
        return rule
    return zones.posix_rule(zones.canonical(actual.strftime("%z")))


@cache
def _zone_from_rule(rule: str) -> ZoneInfo:
    """Read a POSIX rule, as the end of a zone's file that has no transitions (RFC 8536)."""
    header = struct.pack(">5s31xII", b"TZif2", 1, 1)  # One kind of time, and one byte of names.
    block = header + bytes(struct.calcsize(">iBBc"))
    return ZoneInfo.from_file(BytesIO(block + block + f"\n{rule}\n".encode()))


@cache
def _can_use_packaged_zones() -> bool:
    """Tell whether the C library heeds TZDIR, which musl does not, and any account can read it."""
    try:
        is_glibc = bool(os.confstr("CS_GNU_LIBC_VERSION"))
    except (ValueError, OSError):
        return False
    return is_glibc and _is_open_to_all(zones.PACKAGED_FOLDER)


def _is_open_to_all(folder: str) -> bool:
    parent = os.path.dirname(folder)
    if not os.stat(folder).st_mode & stat.S_IXOTH:
        return False
    return parent == folder or _is_open_to_all(parent)
