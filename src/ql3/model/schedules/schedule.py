"""The one shape in which the scheduler sees every kind of Trigger."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

Misfire = Literal["skip", "fire_once"]


class Calendar(Protocol):
    """Due times, in milliseconds. Both searches are strict."""

    def after(self, ms: int) -> int | None: ...
    def before(self, ms: int) -> int | None: ...
    def describe(self) -> str: ...


class Schedule(NamedTuple):
    calendar: Calendar
    misfire: Misfire
    event: str | None = None
    """What makes it due, if the calendar does not."""

    def times(self, after_ms: int) -> Iterator[int]:
        while (due := self.calendar.after(after_ms)) is not None:
            yield due
            after_ms = due
