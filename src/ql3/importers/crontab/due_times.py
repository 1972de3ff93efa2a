"""Gives a crontab's job the Trigger that fires when its cron would have."""

import re

from ql3.importers import schedules
from ql3.importers.crontab import candidates, time_fields
from ql3.importers.crontab.candidates import Candidates
from ql3.importers.crontab.dialects import DIALECTS
from ql3.importers.crontab.time_fields import NEVER
from ql3.model import zones
from ql3.model.errors import Invalid, error_context
from ql3.model.messages import Message
from ql3.model.schedules import cron_syntax
from ql3.model.schedules.timing import Timing

_SECOND_MACROS = {"@every_minute": "* * * * *", "@every_second": "* * * * * *"}
_PAUSE_MACRO = re.compile(r"@0*(?P<seconds>[1-9][0-9]{0,8})")


def add(
    crons: Candidates, schedule: list[str], *, cron_tz: str | None, zone: str, now_ms: int
) -> None:
    """Give a row the Trigger for a macro or five fields, if they ever fire."""
    row = crons.row
    first, *others = schedule
    if first.startswith("-"):
        crons.require("-", lambda dialect: dialect.has_quiet_dash)
        row.judge("translated", Message("{flag} is dropped: every Run is recorded", flag="-"))
        first = first.removeprefix("-")
    if pause := _PAUSE_MACRO.fullmatch(first):
        _add_interval(crons, first, seconds=pause["seconds"])
        return

    expression = _expression(crons, [first, *others]) if others else _macro(crons, first)
    if expression == NEVER:
        typed = " ".join(schedule)
        reason = Message("{schedule} never fires, so it becomes no Trigger", schedule=typed)
        row.judge("translated", reason)
        return
    if not cron_syntax.is_boot_macro(expression):
        zone = _zone(crons, cron_tz, zone)
    schedules.add(row, expression, zone, now_ms)


def _add_interval(crons: Candidates, macro: str, *, seconds: str) -> None:
    crons.require(macro, lambda dialect: dialect.has_second_macros)
    reason = Message(
        "{macro} waits that many seconds after each run ends; "
        "accepting starts it at that interval, without overlap",
        macro=macro,
    )
    crons.row.judge("decision", reason)
    crons.row.timings.append(Timing(every=[f"{seconds}s"]))


def _macro(crons: Candidates, macro: str) -> str:
    """Write out a macro that only some crons have. Return any other as it is."""
    if macro != macro.lower():
        _report_foreign(crons, macro)
    expression = _SECOND_MACROS.get(macro)
    if expression is None:
        return macro
    crons.require(macro, lambda dialect: dialect.has_second_macros)
    crons.row.judge("translated", Message("{old} becomes {new}", old=macro, new=expression))
    return expression


def _zone(crons: Candidates, cron_tz: str | None, default: str) -> str:
    """Return the zone of a job's schedule, given the `CRON_TZ` above it."""
    if not cron_tz:
        return default
    if not any(dialect.has_cron_tz for dialect in crons.dialects):
        _report_ignored(crons, "CRON_TZ")
        return default
    with error_context("CRON_TZ"):
        stated = zones.canonical(cron_tz)

    def describe(name: str) -> Message:
        if name == stated:
            return Message("CRON_TZ puts it in {zone}", zone=name)
        return Message("{name} is ignored", name="CRON_TZ")

    chosen = crons.settle(
        lambda dialect: stated if dialect.has_cron_tz else default,
        describe,
        preferred=lambda name: name == stated,
    )
    if chosen != default:
        crons.row.judge("translated", describe(chosen))
    return chosen


def random_delay(crons: Candidates, minutes: str | None) -> str | None:
    """Return a job's option `delay`, given the `RANDOM_DELAY` above it."""
    if not minutes or minutes == "0":
        return None
    if not re.fullmatch(r"[0-9]{1,4}", minutes) or not any(
        dialect.has_random_delay for dialect in crons.dialects
    ):
        _report_ignored(crons, "RANDOM_DELAY")
        return None

    def describe(delay: str | None) -> Message:
        if delay:
            return Message("RANDOM_DELAY makes it wait up to {delay}", delay=delay)
        return Message("{name} is ignored", name="RANDOM_DELAY")

    chosen = crons.settle(lambda each: f"{minutes}m" if each.has_random_delay else None, describe)
    if chosen:
        crons.row.judge("translated", describe(chosen))
    return chosen


def _report_ignored(crons: Candidates, name: str) -> None:
    reason = Message(
        "under {dialects}: {reading}",
        dialects=candidates.names(crons.dialects),
        reading=Message("{name} is ignored", name=name),
    )
    crons.row.judge("translated", reason)


def _expression(crons: Candidates, fields: list[str]) -> str:
    """Return the expression for five fields, and tell the row if that is not what was typed."""
    typed = " ".join(fields)
    # The id spreads jobs over their range, and gives each the same values at every import.
    seed = crons.row.task_id if time_fields.is_random(fields) else ""
    readings = {each: time_fields.expression(fields, each, seed) for each in crons.dialects}
    if all(reading is None for reading in readings.values()):
        return _outside_the_dialects(crons, fields)

    if seed and len(crons.dialects) > 1 and _is_own_syntax(typed):
        reason = Message(
            "a ? picks a random day under netbsd, and other crons refuse it; "
            "accepting reads it as any day"
        )
        crons.row.judge("decision", reason)
        return typed

    crons.require(typed, lambda dialect: readings[dialect] is not None)
    expression = crons.settle(
        lambda dialect: readings[dialect] or NEVER,
        _describe,
        preferred=lambda reading: (reading == typed) + (reading != NEVER),
    )
    if expression in (typed, NEVER):
        return expression
    if seed:
        reason = Message(
            "{old} asks {dialects} for a random time, and becomes {new} for good",
            old=typed,
            dialects=candidates.names(crons.dialects),
            new=expression,
        )
    else:
        reason = Message("{old} becomes {new}", old=typed, new=expression)
    crons.row.judge("translated", reason)
    return expression


def _outside_the_dialects(crons: Candidates, fields: list[str]) -> str:
    """Offer ql3's own reading of fields that no candidate takes, or raise Invalid."""
    typed = " ".join(fields)
    if _is_own_syntax(typed):
        _report_foreign(crons, typed)
        return typed
    takers = [d for d in DIALECTS.values() if time_fields.expression(fields, d, "") is not None]
    if takers:
        crons.require(typed, takers.__contains__)
    # Making the Trigger will say which field is wrong.
    return typed


def _report_foreign(crons: Candidates, schedule: str) -> None:
    reason = Message(
        "{schedule} is not the syntax of {dialects}, so it may not have run as meant; "
        "accepting reads it as ql3 does",
        schedule=schedule,
        dialects=candidates.names(crons.dialects),
    )
    crons.row.judge("decision", reason)


def _describe(expression: str) -> Message:
    if expression == NEVER:
        return Message("it never fires")
    return Message("it fires at {schedule}", schedule=expression)


def _is_own_syntax(expression: str) -> bool:
    try:
        cron_syntax.parse(expression)
    except Invalid:
        return False
    return True
