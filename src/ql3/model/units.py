"""Durations, sizes and times as people type and read them."""

import re
from datetime import datetime, tzinfo

from ql3.model.errors import Invalid

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY

_DURATIONS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_DURATION_PART = r"([0-9]{1,12}(?:\.[0-9]{1,6})?) *(ms|d|h|m|s) *"


def parse_duration(text: str) -> int:
    """Milliseconds in `90s` or `1h30m`. A bare number is seconds, as for timeout(1)."""
    text = text.strip().lower()
    text += "s" * bool(re.fullmatch(r"[0-9.]+", text))
    if not re.fullmatch(f"(?:{_DURATION_PART}){{1,5}}", text):
        raise Invalid("not a duration; write it like 45s, 10m, 1h30m or 7d")
    return sum(
        round(float(count) * _DURATIONS[unit]) for count, unit in re.findall(_DURATION_PART, text)
    )


def format_duration(ms: int, parts: int = len(_DURATIONS)) -> str:
    """The exact duration, or its leading `parts` units."""
    words: list[str] = []
    for unit, length in _DURATIONS.items():
        count, ms = divmod(ms, length)
        if count or words:
            words.append(f"{count}{unit}" if count else "")
    return "".join(words[:parts]) or "0s"


def parse_size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}) *(?:([kmg])i?)?b?", text.strip().lower())
    if not found:
        raise Invalid("not a size; write it like 512K, 4M or 1G")
    return int(found[1]) << 10 * " kmg".index(found[2] or " ")


def format_size(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{size / (1 << shift):.1f} {unit}"
    return f"{size} B"


def parse_time(text: str, now_ms: int, zone: tzinfo) -> int:
    """An ISO 8601 time, the last time that the clock showed `03:00`, or `2h ago`."""
    text = text.strip()
    try:
        if text.endswith("ago"):
            return max(0, now_ms - parse_duration(text.removesuffix("ago")))
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
            clock = text.zfill(5 if len(text) < 6 else 8)
            days = (moment(now_ms - back, zone).date() for back in (0, DAY))
            return next(
                at for day in days if (at := parse_time(f"{day} {clock}", now_ms, zone)) <= now_ms
            )
        parsed = datetime.fromisoformat(text)
        if not 1970 <= parsed.year <= 9000:
            raise ValueError(parsed)
        return max(0, int(parsed.replace(tzinfo=parsed.tzinfo or zone).timestamp() * SECOND))
    except (ValueError, StopIteration, Invalid):
        raise Invalid("not a time; write it like 03:00, '2027-01-31 03:00' or '2h ago'") from None


def moment(ms: int, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(ms // SECOND, zone)


def format_time(ms: int, zone: tzinfo) -> str:
    return moment(ms, zone).strftime("%Y-%m-%d %H:%M:%S %Z")
