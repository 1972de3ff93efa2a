"""Translates schedules from other schedulers' dialects into ours.

Whatever is not taken as written gets a reason in its row.
"""

import re
import unicodedata
from collections.abc import Set

from ql3.model.adoption import TaskRow
from ql3.model.errors import Invalid
from ql3.model.messages import Message
from ql3.model.schedules import cron_syntax
from ql3.model.schedules.cron_syntax import MACROS
from ql3.model.schedules.kinds.cron import ever_fires
from ql3.model.schedules.timing import Timing

_MAX_FIELD_LENGTH = 128
_LIST_OF_NUMBERS = re.compile(r"[0-9]{1,2}(,[0-9]{1,2})*")
_FILE_ENDING = re.compile(r"\.\w+,?$")


def add(row: TaskRow, text: str, zone: str, now_ms: int) -> None:
    """Give a row the Trigger that a schedule stands for, if it stands for one."""
    word = text.strip().lower()
    if cron_syntax.is_boot_macro(word):
        reason = Message("{macro} becomes a boot Trigger, which fires once each boot", macro=word)
        row.judge("translated", reason)
        row.timings.append(Timing(boot=True))
        return
    if word in MACROS:
        row.judge("translated", Message("{old} becomes {new}", old=word, new=MACROS[word]))
    elif word.startswith("@"):
        raise Invalid(
            "{word} is no macro; use @reboot, {macros} or five fields",
            word=word,
            macros=", ".join(MACROS),
        )
    fields = MACROS.get(word, text).split()
    expression = " ".join(_compacted(row, field) for field in fields)
    if ever_fires(expression, zone, now_ms):
        row.timings.append(Timing(cron=[expression], timezone=zone))
    else:
        reason = Message("{schedule} never fires, so it becomes no Trigger", schedule=text.strip())
        row.judge("translated", reason)


def cleaned(text: str) -> str | None:
    """Return the cron expression that was probably meant, or None if there is none.

    It does without full-width characters, quotes, trailing commas and any file name.
    """
    text = unicodedata.normalize("NFKC", text).replace("、", ",").replace("\\/", "/")
    words = text.strip(" \t\r\n'\"").split()
    fields = [word.strip(",") for word in words if not _FILE_ENDING.search(word)]
    try:
        return cron_syntax.parse(" ".join(fields)).stored
    except Invalid:
        return None


def as_ranges(numbers: Set[int]) -> str:
    """Return numbers as a field, such as `1-3,5`."""
    starts = sorted(number for number in numbers if number - 1 not in numbers)
    ends = sorted(number for number in numbers if number + 1 not in numbers)
    return ",".join(
        str(start) if start == end else f"{start}-{end}"
        for start, end in zip(starts, ends, strict=True)
    )


def _compacted(row: TaskRow, field: str) -> str:
    """Return a field, written with ranges if it is a list of numbers that is too long to store."""
    if len(field) <= _MAX_FIELD_LENGTH or not _LIST_OF_NUMBERS.fullmatch(field):
        return field
    numbers = {int(number) for number in field.split(",")}
    ranges = as_ranges(numbers)
    reason = Message("a list of {count} values becomes {ranges}", count=len(numbers), ranges=ranges)
    row.judge("translated", reason)
    return ranges
