"""Reads and writes a plain list of dates and ranges, one to a line."""

import re
from datetime import date, datetime, time, timedelta, tzinfo

from ql3.model.blackouts.blackout import Window
from ql3.model.errors import Invalid
from ql3.model.fields import clipped
from ql3.model.units import SECOND, moment

_MOMENT = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?(?:Z|[+-][0-9]{2}:[0-9]{2})?)?"
)
_SEPARATOR = r"(?:\.\.|/|to|--?|\N{EN DASH})"
_ENTRY = re.compile(rf"(?P<first>{_MOMENT})(?: ?{_SEPARATOR} ?(?P<last>{_MOMENT}))?")
_BYTES_SHOWN = 60


def read(text: str, zone: tzinfo) -> list[Window]:
    """Return a window for each line. A range includes its last date, but not its last time."""
    windows = []
    for number, line in enumerate(text.splitlines(), start=1):
        before_comment, _, _ = line.partition("#")
        entry = " ".join(before_comment.split())
        if not entry:
            continue
        try:
            window = _window(entry, zone)
        except (ValueError, OverflowError):
            raise Invalid(
                "line {line}: cannot read {text!r}; write 2027-12-24, 2027-12-24..2027-12-26 or "
                "2027-12-24 18:00..2027-12-25 06:00, and put # before a comment",
                line=number,
                text=clipped(entry, _BYTES_SHOWN),
            ) from None
        if window.until_ms <= window.from_ms:
            raise Invalid("line {line}: the range must end after it begins", line=number)
        windows.append(window)
    return windows


def _window(entry: str, zone: tzinfo) -> Window:
    match = _ENTRY.fullmatch(entry)
    if not match:
        raise ValueError(entry)
    first = _parse(match["first"])
    last = _parse(match["last"] or match["first"])
    if not isinstance(last, datetime):
        last += timedelta(days=1)
    elif not match["last"]:
        raise ValueError(entry)  # A time alone has no length.
    return Window(to_ms(first, zone), to_ms(last, zone))


def _parse(text: str) -> date:
    return datetime.fromisoformat(text) if ":" in text else date.fromisoformat(text)


def to_ms(when: date, zone: tzinfo) -> int:
    """Return a time, or the start of a day. `zone` applies if it names none."""
    if not isinstance(when, datetime):
        when = datetime.combine(when, time())
    return round(when.replace(tzinfo=when.tzinfo or zone).timestamp() * SECOND)


def line_of(window: Window, zone: tzinfo) -> str:
    """Return the line that reads as this window."""
    first_day = moment(window.from_ms, zone).date()
    next_day = moment(window.until_ms, zone).date()
    if window != (to_ms(first_day, zone), to_ms(next_day, zone)):
        return f"{text_of(window.from_ms, zone)}..{text_of(window.until_ms, zone)}"
    last_day = next_day - timedelta(days=1)
    return str(first_day) if first_day == last_day else f"{first_day}..{last_day}"


def text_of(ms: int, zone: tzinfo) -> str:
    """Return a time with its offset, which is exact in a repeated hour too."""
    return moment(ms, zone).isoformat()
