"""When a Trigger fires: its schemas, and the one shape in which the scheduler sees them all."""

from functools import lru_cache
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ql3.model import zones
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import Record, TimestampMs, check_id, convert, whole_numbers
from ql3.model.schedules import cron_syntax
from ql3.model.schedules.cron_calendar import HORIZON_YEARS, Cron
from ql3.model.schedules.schedule import Misfire, Schedule
from ql3.model.specs import TRIGGER_BUDGET, Config, Descriptor, Registry
from ql3.model.units import SECOND, YEAR, format_duration

CRON = "qinglong/cron@v1"
INTERVAL = "ql3/interval@v1"
BOOT = "ql3/boot@v1"
AFTER = "ql3/after@v1"

BOOT_EVENT = "boot"
Ending = Literal["success", "failure"]
ENDINGS: tuple[Ending, ...] = ("success", "failure")


class CronConfig(Record):
    expression: str
    timezone: str
    misfire_policy: Misfire


class Interval(Record):
    """Due at the anchor and at each multiple of the interval from it, so it never drifts."""

    every_ms: Annotated[int, Meta(ge=SECOND, le=YEAR, multiple_of=SECOND)]
    misfire_policy: Misfire
    anchor_ms: TimestampMs = 0

    def after(self, ms: int) -> int:
        return ms + self.every_ms - (ms - self.anchor_ms) % self.every_ms

    def before(self, ms: int) -> int:
        return self.after(ms - 1) - self.every_ms

    def describe(self) -> str:
        return f"Every {format_duration(self.every_ms)}"


class _Event(Record):
    """Has no calendar. Its event sets the cursor, and it fires however late the daemon finds that."""

    def after(self, ms: int) -> None:
        return None

    def before(self, ms: int) -> None:
        return None


class Boot(_Event):
    def describe(self) -> str:
        return "Once each boot"


class After(_Event):
    task_id: str
    on: Ending

    def describe(self) -> str:
        return f"When {self.task_id} {'succeeds' if self.on == 'success' else 'fails'}"


def ending_event(task_id: str, on: Ending) -> str:
    return f"{on}:{task_id}"


def awaited_task(event: str | None) -> str | None:
    return (event or "").partition(":")[2] or None


def _normalize_cron(config: Config, now_ms: int) -> Config:
    parsed = convert(config, CronConfig)
    with error_context("timezone"):
        parsed.timezone = zones.canonical(parsed.timezone)
    with error_context("expression"):
        cron = _cron(parsed.expression, parsed.timezone)
        if not cron.expression.surely_fires and cron.after(now_ms) is None:
            raise Invalid(
                f"never fires in the next {HORIZON_YEARS} years; check the day, month and weekday fields"
            )
    parsed.expression = cron.expression.stored
    return _config(parsed)


@lru_cache(maxsize=256)
def _cron(expression: str, timezone: str) -> Cron:
    return Cron(expression, zones.rules(timezone))


def _read_cron(config: Config) -> Schedule:
    parsed = convert(config, CronConfig)
    with error_context(parsed.timezone):
        zones.rules(parsed.timezone)
    return Schedule(_cron(parsed.expression, parsed.timezone), parsed.misfire_policy)


def _read_interval(config: Config) -> Schedule:
    interval = convert(config, Interval)
    return Schedule(interval, interval.misfire_policy)


def _normalize_after(config: Config, _: int) -> Config:
    after = convert(config, After)
    check_id("taskId", after.task_id)
    return _config(after)


def _read_after(config: Config) -> Schedule:
    after = convert(config, After)
    return Schedule(after, "fire_once", ending_event(after.task_id, after.on))


def _config(record: Record) -> Config:
    config: Config = msgspec.to_builtins(record)
    return config


def warnings(schema: str, config: Config) -> tuple[str, ...]:
    """What is valid here but seldom meant."""
    return cron_syntax.parse(config["expression"]).warnings if schema == CRON else ()


# A Trigger schema's context is the time of the write.
BUILT_IN = (
    Descriptor(CRON, _normalize_cron, _read_cron),
    Descriptor(
        INTERVAL,
        lambda config, _: _config(convert(whole_numbers(config), Interval)),
        _read_interval,
    ),
    Descriptor(
        BOOT,
        lambda config, _: _config(convert(config, Boot)),
        lambda config: Schedule(convert(config, Boot), "fire_once", BOOT_EVENT),
    ),
    Descriptor(AFTER, _normalize_after, _read_after),
)
SCHEDULES = Registry("TRIGGER", TRIGGER_BUDGET, BUILT_IN)
