"""The one shape in which the scheduler sees every kind of Trigger."""

from collections.abc import Iterator
from typing import Literal, Protocol

import msgspec

from ql3.model.fields import Record
from ql3.model.messages import Message

Misfire = Literal["skip", "fire_once"]

ALL_EVENT = "all"
"""The event of a fan-in: all of its Tasks have succeeded for one due time."""


class Calendar(Protocol):
    """Due times, in milliseconds."""

    def after(self, ms: int) -> int | None:
        """Return the first due time strictly later than `ms`."""

    def before(self, ms: int) -> int | None:
        """Return the last due time strictly earlier than `ms`."""

    def describe(self) -> Message:
        """Return the schedule in words. A Task's id is always the parameter `task`."""


class EventCalendar(Record):
    """The base of a calendar without due times: an event sets the Trigger's cursor instead."""

    def after(self, ms: int) -> None:
        return None

    def before(self, ms: int) -> None:
        return None


class Schedule(msgspec.Struct, frozen=True):
    """What a Trigger's spec means."""

    calendar: Calendar
    misfire: Misfire
    event: str | None = None
    """The kind of event that makes it due, if the calendar does not."""
    upstream_task_id: str | None = None
    """The Task whose ending that event is. For a fan-in, the first of its Tasks."""
    all_of: tuple[str, ...] = ()
    """The Tasks of a fan-in."""

    @property
    def upstream_task_ids(self) -> tuple[str, ...]:
        """All the Tasks that it follows."""
        if self.all_of or self.upstream_task_id is None:
            return self.all_of
        return (self.upstream_task_id,)

    @classmethod
    def on_event(
        cls, calendar: Calendar, event: str, upstream_task_id: str | None = None
    ) -> "Schedule":
        """Return a schedule that fires for an event, however late the daemon finds that."""
        return cls(
            calendar=calendar, misfire="fire_once", event=event, upstream_task_id=upstream_task_id
        )

    def times(self, after_ms: int) -> Iterator[int]:
        """Yield the due times later than `after_ms`, in order."""
        while (due_ms := self.calendar.after(after_ms)) is not None:
            yield due_ms
            after_ms = due_ms
