"""The mutable side of a definition: which revision is current, and where a Trigger's schedule stands."""

from typing import Generic, Literal, TypeVar

import msgspec

from ql3.model.clock_steps import clock_stepped_back
from ql3.model.errors import Damaged, Ql3Error
from ql3.model.fields import Record
from ql3.model.runs.run import Skip, SkipReason
from ql3.model.schedules.schedule import Calendar, Schedule
from ql3.model.tasks.definitions import Schemas, Task, Trigger

TriggerState = Literal["active", "disabled", "paused", "stale", "damaged", "removed"]


SUBSCRIPTION = "subscription:"
"""Starts the id of a Task that pulls scripts, and the source of the Tasks that it made."""


class TaskHead(Record):
    project_id: str
    task_id: str
    revision: int
    content_digest: str
    name: str
    labels: str
    """`key=value` lines between newlines, for searching."""
    enabled: bool
    archived: bool
    source: str | None
    """The name of the file that declares it, or the subscription that made it."""
    created_at_ms: int
    updated_at_ms: int


class TriggerHead(Record):
    project_id: str
    trigger_id: str
    task_id: str
    revision: int
    task_revision: int
    enabled: bool
    state: TriggerState
    resumes: bool
    """Paused only because its Task is disabled, so that enabling the Task asks to repin it."""
    event: str | None
    next_at_ms: int | None
    """The cursor: the oldest due time that is not accounted for."""
    settled_ms: int
    """Every due time up to here is accounted for."""
    skip_reason: SkipReason | None
    skip_first_ms: int | None
    """The Skip that holds its latest due time, which a neighbour with the same reason extends."""
    created_at_ms: int
    updated_at_ms: int

    def skip(self, reason: SkipReason, first_ms: int, last_ms: int) -> Skip:
        if self.skip_first_ms is not None and first_ms < self.skip_first_ms:
            # An event that waited is decided after the later ones that found it waiting.
            return Skip(self.project_id, self.trigger_id, self.task_id, first_ms, last_ms, reason)
        if reason != self.skip_reason or self.skip_first_ms is None:
            self.skip_reason, self.skip_first_ms = reason, first_ms
        return Skip(
            self.project_id, self.trigger_id, self.task_id, self.skip_first_ms, last_ms, reason
        )

    def end_skip(self) -> None:
        self.skip_reason = self.skip_first_ms = None

    def owed_ms(self, now_ms: int) -> int | None:
        """The oldest due time that has come, and that the daemon has not reached."""
        due = self.next_at_ms
        return due if due is not None and (due <= now_ms or self.event) else None

    def close(self, reason: SkipReason, calendar: Calendar | None, now_ms: int) -> Skip | None:
        """Stop the cursor, and account for the due times that the daemon had not reached."""
        skip = None
        if (due := self.owed_ms(now_ms)) is not None:
            last = now_ms if calendar is None else calendar.before(now_ms + 1)
            skip = self.skip(
                "damaged" if self.state == "damaged" else reason, due, max(due, last or due)
            )
        if now_ms > self.settled_ms or clock_stepped_back(self.settled_ms, now_ms):
            self.settled_ms = now_ms
        self.next_at_ms = None
        self.end_skip()
        return skip


H = TypeVar("H", TaskHead, TriggerHead)
D = TypeVar("D", Task, Trigger)


class Stored(msgspec.Struct, Generic[D]):
    """A stored revision. Its content is reachable only through the digest check."""

    kind: type[D]
    identity: tuple[str, str, int]
    content: bytes
    digest: str

    def read(self) -> D:
        return self.kind.from_stored(self.content, self.digest, *self.identity)

    def intact(self) -> D | None:
        try:
            return self.read()
        except Damaged:
            return None


class Current(msgspec.Struct, Generic[H, D]):
    head: H
    stored: Stored[D]


CurrentTask = Current[TaskHead, Task]
CurrentTrigger = Current[TriggerHead, Trigger]


def schedule_of(stored: Stored[Trigger], schemas: Schemas) -> Schedule | None:
    """None if the revision is damaged, or if its schema or its zone is no longer known."""
    try:
        return schemas.schedules.read(stored.read().spec)
    except Ql3Error:
        return None
