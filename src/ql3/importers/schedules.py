"""Schedules in other schedulers' dialects, in ours. Whatever is not taken as written gets a reason."""

import re
import unicodedata
from contextlib import suppress
from itertools import groupby

from ql3.model.adoption import TaskRow
from ql3.model.errors import Invalid
from ql3.model.schedules import cron_syntax, schedule_kinds
from ql3.model.schedules.cron_syntax import MACROS
from ql3.model.schedules.timing import Timing


def add(row: TaskRow, text: str, zone: str, now_ms: int) -> None:
    """Give a row the Trigger that a schedule stands for, if it stands for one."""
    word = text.strip().lower()
    if word in ("@reboot", "@boot"):
        row.judge("translated", f"{word} becomes a boot Trigger, which fires once each boot")
        row.timings.append(Timing(boot=True))
        return
    if word in MACROS:
        row.judge("translated", f"{word} becomes {MACROS[word]}")
    elif word.startswith("@"):
        raise Invalid(f"{word} is no macro; use @reboot, {', '.join(MACROS)} or five fields")
    expression = " ".join(_compacted(row, field) for field in MACROS.get(word, text).split())
    if _fires(expression, zone, now_ms):
        row.timings.append(Timing(cron=[expression], timezone=zone))
    else:
        row.judge("translated", f"{text.strip()} never fires, so it becomes no Trigger")


def _fires(expression: str, zone: str, now_ms: int) -> bool:
    with suppress(Invalid):
        if cron_syntax.parse(expression).surely_fires:
            return True
    try:
        schedule_kinds.SCHEDULES.normalize(
            Timing(cron=[expression], timezone=zone).specs()[0], now_ms
        )
    except Invalid as error:
        if "never fires" not in str(error):
            raise
        return False
    return True


def cleaned(text: str) -> str | None:
    """What was probably meant, without full-width characters, quotes, trailing commas or a file name."""
    plain = (
        unicodedata.normalize("NFKC", text)
        .replace("、", ",")
        .replace("\\/", "/")
        .strip(" \t\r\n'\"")
    )
    fields = [field.strip(",") for field in plain.split() if not re.search(r"\.\w+,?$", field)]
    try:
        return cron_syntax.parse(" ".join(fields)).stored
    except Invalid:
        return None


def _compacted(row: TaskRow, field: str) -> str:
    if len(field) <= 128 or not re.fullmatch(r"[0-9]{1,2}(,[0-9]{1,2})*", field):
        return field
    numbers = sorted(set(map(int, field.split(","))))
    spans = (
        [number for _, number in span]
        for _, span in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    )
    short = ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
    row.judge("translated", f"a list of {len(numbers)} values becomes {short}")
    return short
