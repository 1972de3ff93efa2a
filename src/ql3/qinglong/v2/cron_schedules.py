"""2.x's schedules, as the Triggers of an adopted Task."""

import re

from ql3.importers import schedules
from ql3.model.adoption import TaskRow
from ql3.model.errors import Invalid
from ql3.model.messages import Message

_NEVER_FIRED = ("@annually", "@minutely", "@secondly", "@weekdays", "@weekends")
_UNRESTRICTED = ("*", "?")


def add(row: TaskRow, text: str, zone: str, now_ms: int) -> Message | None:
    """Give a row the Trigger that a schedule stands for, if any, and note the reasons.

    Return what is wrong with the schedule if a person has to decide about it.
    """
    if text.startswith("@once") or text == "1":
        reason = Message("{schedule} means manual, so it becomes no Trigger", schedule=text)
        row.judge("translated", reason)
        return None
    if text in _NEVER_FIRED:
        problem = Message(
            "{schedule} never fired in 2.x; accepting keeps the Task without that Trigger",
            schedule=text,
        )
        row.judge("decision", problem)
        return problem
    try:
        return _add_as_written(row, "@boot" if text.startswith("@boot") else text, zone, now_ms)
    except Invalid as error:
        cleaned = schedules.cleaned(text)
        if not cleaned:
            reason = Message(
                "{problem}. Accepting keeps the Task without that Trigger", problem=error.message
            )
            row.judge("decision", reason)
            return error.message
    problem = Message(
        "the schedule is malformed; accepting reads it as {schedule}", schedule=cleaned
    )
    row.judge("decision", problem)
    _add_as_written(row, cleaned, zone, now_ms)
    return problem


def _add_as_written(row: TaskRow, text: str, zone: str, now_ms: int) -> Message | None:
    expression, problem = _translate_day_fields(row, text)
    schedules.add(row, expression, zone, now_ms)
    return problem


def _translate_day_fields(row: TaskRow, text: str) -> tuple[str, Message | None]:
    """Return an expression that fires on the days that 2.x chose, and any doubt about those.

    With both day fields restricted, 2.x fires on either, even if one is `*/n`. ql3 does so only if
    neither starts with `*`, so the star becomes a range.
    """
    fields = text.split()
    if len(fields) not in (5, 6):
        return text, None
    *time, day, month, weekday = fields
    if day in _UNRESTRICTED or weekday in _UNRESTRICTED:
        return text, None

    if "*/1" in (day, weekday) or day == "1-31":
        problem = Message(
            "2.x's schedulers disagree on such day fields; accepting fires only when both match"
        )
        row.judge("decision", problem)
        day = "*" if day == "1-31" else day
        return " ".join([*time, day, month, weekday]), problem

    day_range = re.sub(r"^\*", "1-31", day)
    weekday_range = re.sub(r"^\*", "0-7", weekday)
    expression = " ".join([*time, day_range, month, weekday_range])
    if day_range != day or weekday_range != weekday:
        reason = Message(
            "{schedule} becomes {expression}, which fires on either day as 2.x did",
            schedule=text,
            expression=expression,
        )
        row.judge("translated", reason)
    return expression, None
