"""Schedules as people state them, in flags, files and forms."""

from collections.abc import Callable
from typing import Any, Self

from msgspec import UNSET, UnsetType

from ql3.model import zones
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import Record
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.schedule import Misfire
from ql3.model.schedules.schedule_kinds import AFTER, BOOT, CRON, INTERVAL
from ql3.model.specs import Spec
from ql3.model.units import SECOND, YEAR, format_duration, parse_duration


class Timing(Record, kw_only=True):
    """Any number of schedules. A key that is left out is not stated."""

    cron: list[str] | UnsetType = UNSET
    every: list[str] | UnsetType = UNSET
    boot: bool | UnsetType = UNSET
    after: list[str] | UnsetType = UNSET
    after_failure: list[str] | UnsetType = UNSET
    timezone: str | UnsetType = UNSET
    misfire: Misfire | UnsetType = UNSET

    def specs(self) -> list[Spec]:
        misfire = self.misfire or "skip"
        if self.cron and not self.timezone:
            raise Invalid("timezone is missing; state one, such as Europe/Berlin or UTC")
        if self.timezone and not self.cron:
            with error_context("timezone"):
                zones.canonical(self.timezone)
        specs = []
        for text in self.cron or ():
            specs.append(
                Spec(
                    CRON, {"expression": text, "timezone": self.timezone, "misfirePolicy": misfire}
                )
            )
        for text in self.every or ():
            with error_context("every"):
                if (ms := bounded_duration(text, SECOND, YEAR)) % SECOND:
                    raise Invalid("use whole seconds")
            specs.append(Spec(INTERVAL, {"everyMs": ms, "misfirePolicy": misfire}))
        if self.boot:
            specs.append(Spec(BOOT, {}))
        for on, task_ids in (("success", self.after), ("failure", self.after_failure)):
            for task_id in task_ids or ():
                specs.append(Spec(AFTER, {"taskId": task_id, "on": on}))
        return specs

    @classmethod
    def of(cls, spec: Spec) -> Self:
        """Empty for an extension's schema, which no option can state."""
        config = spec.config
        shapes: dict[str, Callable[[], dict[str, Any]]] = {
            CRON: lambda: {"cron": [config["expression"]], "timezone": config["timezone"]},
            INTERVAL: lambda: {"every": [format_duration(config["everyMs"])]},
            BOOT: lambda: {"boot": True},
            AFTER: lambda: {
                "after" if config["on"] == "success" else "after_failure": [config["taskId"]]
            },
        }
        if spec.schema not in shapes:
            return cls()
        return cls(
            **shapes[spec.schema](),
            misfire="fire_once" if config.get("misfirePolicy") == "fire_once" else UNSET,
        )

    def kinds(self) -> set[str]:
        """The kinds of schedule that it states, if only as an empty list."""
        return {
            kind
            for kind in ("cron", "every", "boot", "after", "after_failure")
            if getattr(self, kind) is not UNSET
        }

    def amend(self, spec: Spec) -> Spec:
        """`spec` with this zone and misfire policy, where they are stated and it has them."""
        stated = {"timezone": self.timezone, "misfirePolicy": self.misfire}
        return Spec(
            spec.schema, {key: stated.get(key) or value for key, value in spec.config.items()}
        )


class TriggerOptions(Timing, kw_only=True):
    enabled: bool | UnsetType = UNSET


def bounded_duration(text: str, least: int, most: int) -> int:
    """The schemas hold the same bounds, but would state them in milliseconds and under their own names."""
    if not least <= (ms := parse_duration(text)) <= most:
        raise Invalid(f"out of range; use {format_duration(least)} to {format_duration(most)}")
    return ms


def phrase(spec: Spec) -> str:
    """A schedule in a few words, for a list."""
    if spec.schema == CRON:
        return f"{spec.config['expression']} ({spec.config['timezone']})"
    known = spec.schema in schedule_kinds.SCHEDULES.descriptors
    return schedule_kinds.SCHEDULES.read(spec).calendar.describe() if known else spec.schema
