"""The mutable side of a definition: its current revision, and a Trigger's cursor."""

from typing import Generic, Literal, TypeVar

import msgspec

from ql3.model.clock_steps import clock_stepped_back
from ql3.model.errors import Damaged, Ql3Error
from ql3.model.fields import Record
from ql3.model.runs.run import Skip, SkipReason
from ql3.model.schedules.kinds.at import instant_of
from ql3.model.schedules.schedule import Calendar, Schedule
from ql3.model.tasks.definitions import Identity, Schemas, Task, Trigger

TriggerState = Literal["active", "disabled", "paused", "stale", "damaged", "unsupported", "removed"]

PARKED: tuple[TriggerState, ...] = ("damaged", "unsupported")
"""The states in which the daemon sets aside a Trigger, because it cannot read it or its Task."""

TaskFilter = Literal[
    "current",
    "enabled",
    "disabled",
    "archived",
    "stopped",
    "failing",
    "missed",
    "failing_or_missed",
    "favorite",
    "from_qinglong",
    "all",
]

TaskOrder = Literal["id", "name", "next_due", "last_run"]
"""`next_due` has the soonest first, and `last_run` the Task with the newest Run."""

Purpose = Literal["ordinary", "subscription", "packages", "trial"]
"""What a Task is for. A Project has one Task for each purpose and subject."""


class TaskHead(Record):
    """A Task's current revision, with the copies of its fields that lists and searches need."""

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
    """The name of the file that declares it."""
    created_at_ms: int
    updated_at_ms: int
    purpose: Purpose
    subject: str | None
    """A subscription's folder, a package list's manager, or whose trial it is."""
    favorite: bool
    """Whether people see it as pinned."""
    number: int
    """Its id in QingLong 2.x's Open API."""
    from_qinglong: bool
    """Whether it was adopted from QingLong 2.x."""


class TriggerHead(Record):
    """A Trigger's current revision, its state, and where its schedule stands."""

    project_id: str
    trigger_id: str
    task_id: str
    revision: int
    task_revision: int
    enabled: bool
    state: TriggerState
    resumes: bool
    """Paused only because its Task is disabled, so that enabling the Task asks to repin it."""
    standalone: bool
    """Whether it was given a name, and so does not follow its Task's options."""
    event: str | None
    """The kind of event that it waits for, if it does not fire by a calendar."""
    upstream_task_id: str | None
    """The Task whose ending that event is."""
    next_at_ms: int | None
    """The cursor: the oldest due time that is not accounted for."""
    settled_ms: int
    """Every due time up to here is accounted for."""
    skip_reason: SkipReason | None
    skip_first_ms: int | None
    """The Skip that holds its latest due time, which a neighbour with the same reason extends."""
    created_at_ms: int
    updated_at_ms: int

    @property
    def key(self) -> tuple[str, str]:
        """Return its Project and its id."""
        return self.project_id, self.trigger_id

    @property
    def is_follower(self) -> bool:
        """Whether it waits for other Tasks' Runs to end."""
        return self.upstream_task_id is not None

    @property
    def is_listening(self) -> bool:
        """Whether it takes note of its event. A parked one does, for when a daemon can read it."""
        return self.state == "active" or self.state in PARKED

    def skip(self, reason: SkipReason, first_ms: int, last_ms: int) -> Skip:
        """Return the Skip for these due times, which extends the last one if its reason fits."""
        # An event that waited is decided after the later ones that found it waiting.
        out_of_order = self.skip_first_ms is not None and first_ms < self.skip_first_ms
        if not out_of_order:
            if reason != self.skip_reason or self.skip_first_ms is None:
                self.skip_reason = reason
                self.skip_first_ms = first_ms
            first_ms = self.skip_first_ms
        return Skip(
            project_id=self.project_id,
            trigger_id=self.trigger_id,
            task_id=self.task_id,
            first_ms=first_ms,
            last_ms=last_ms,
            reason=reason,
        )

    def end_skip(self) -> None:
        """Make the next skipped due time begin a new Skip."""
        self.skip_reason = None
        self.skip_first_ms = None

    def time_for_event(self, now_ms: int) -> int:
        """Return a new event's time. It is part of a Run's unique key, so no two share one."""
        self.settled_ms = max(now_ms, self.settled_ms + 1)
        return self.settled_ms

    def owed_ms(self, now_ms: int) -> int | None:
        """Return the oldest due time that has come, and that the daemon has not reached."""
        if self.next_at_ms is not None and (self.next_at_ms <= now_ms or self.event):
            return self.next_at_ms
        return None

    def close(self, reason: SkipReason, calendar: Calendar | None, now_ms: int) -> Skip | None:
        """Stop the cursor, and return a Skip for the due times that the daemon had not reached."""
        skip = None
        first_ms = self.owed_ms(now_ms)
        if first_ms is not None:
            last_ms = now_ms if calendar is None else calendar.before(now_ms + 1)
            if self.state == "damaged":
                reason = "damaged"
            elif self.state == "unsupported":
                reason = "unsupported"
            skip = self.skip(reason, first_ms=first_ms, last_ms=max(first_ms, last_ms or first_ms))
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
    identity: Identity
    content: bytes
    digest: str
    supplement: bytes | None = None
    """The config keys, as JSON, that a Task revision of release 0.1.0 left implicit."""

    @property
    def project_id(self) -> str:
        """The Project that it belongs to."""
        project_id, _, _ = self.identity
        return project_id

    @property
    def id(self) -> str:
        """The id of its Task or Trigger."""
        _, definition_id, _ = self.identity
        return definition_id

    @property
    def revision(self) -> int:
        """Its number."""
        _, _, revision = self.identity
        return revision

    def read(self) -> D:
        """Return the revision, or raise `Damaged`."""
        return self.kind.from_stored(self.content, self.digest, self.identity, self.supplement)

    def intact(self) -> D | None:
        """Return the revision, or None if it is damaged."""
        try:
            return self.read()
        except Damaged:
            return None


class Current(msgspec.Struct, Generic[H, D]):
    """A head, with the revision that it points to."""

    head: H
    stored: Stored[D]


CurrentTask = Current[TaskHead, Task]
CurrentTrigger = Current[TriggerHead, Trigger]


def schedule_of(stored: Stored[Trigger], schemas: Schemas) -> Schedule | None:
    """Return a Trigger's schedule, or None if it is damaged, unsupported or in an unknown zone."""
    try:
        return schemas.schedules.read(stored.read().spec)
    except Ql3Error:
        return None


def state_of(task: CurrentTask, trigger: CurrentTrigger, schemas: Schemas) -> TriggerState:
    """Return a Trigger's state, ahead of the daemon, which parks one only when it falls due."""
    if task.stored.intact() is None or trigger.stored.intact() is None:
        return "damaged"
    if trigger.head.state == "active" and schedule_of(trigger.stored, schemas) is None:
        return "unsupported"
    return trigger.head.state


def is_on(trigger: CurrentTrigger) -> bool:
    """Return whether a Trigger is meant to fire, whatever its Task's state."""
    return trigger.head.enabled or trigger.head.resumes


def is_removed(trigger: CurrentTrigger) -> bool:
    """Return whether a Trigger is kept only for its history."""
    return trigger.head.state == "removed"


def is_finished(trigger: CurrentTrigger) -> bool:
    """Return whether a Trigger is an active one-off whose time is accounted for.

    It can start nothing, so it takes no part in the fence, and keeps the pin that it fired with.
    """
    head = trigger.head
    if head.state != "active" or head.next_at_ms is not None or head.event:
        return False
    stored = trigger.stored.intact()
    return stored is not None and instant_of(stored.spec) is not None
