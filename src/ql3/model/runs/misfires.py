"""Chooses which of a Trigger's due times gets a Run, when one or more have come."""

from typing import NamedTuple

import msgspec

from ql3.model.schedules.schedule import Schedule


class Stretch(NamedTuple):
    """Neighbouring due times, with both ends included."""

    first_ms: int
    last_ms: int


class Decision(msgspec.Struct, kw_only=True):
    """What becomes of the due times from a cursor up to now."""

    due_ms: int | None
    """The one that gets a Run."""
    passed: Stretch | None
    """Those that get none."""
    next_ms: int | None
    """Where the cursor goes."""


def decide(schedule: Schedule, *, cursor_ms: int, now_ms: int, grace_ms: int) -> Decision:
    """Account for every due time from the cursor to now, with at most one Run.

    It asks the calendar a fixed number of questions, however long the backlog is.
    """
    calendar = schedule.calendar
    second_ms = calendar.after(cursor_ms)
    if second_ms is None or second_ms > now_ms:
        if schedule.misfire == "fire_once" or now_ms - cursor_ms <= grace_ms:
            return Decision(due_ms=cursor_ms, passed=None, next_ms=second_ms)
        return Decision(due_ms=None, passed=Stretch(cursor_ms, cursor_ms), next_ms=second_ms)

    newest_ms = calendar.before(now_ms + 1) or second_ms
    next_ms = calendar.after(now_ms)
    if schedule.misfire == "fire_once":
        return Decision(due_ms=cursor_ms, passed=Stretch(second_ms, newest_ms), next_ms=next_ms)
    if now_ms - newest_ms <= grace_ms:
        older = Stretch(cursor_ms, calendar.before(newest_ms) or cursor_ms)
        return Decision(due_ms=newest_ms, passed=older, next_ms=next_ms)
    return Decision(due_ms=None, passed=Stretch(cursor_ms, newest_ms), next_ms=next_ms)
