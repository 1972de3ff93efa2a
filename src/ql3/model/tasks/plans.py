"""A Plan: the revisions that would turn the stored definitions into the wanted ones."""

from hashlib import sha256
from typing import Literal

import msgspec

from ql3.model.fields import Record
from ql3.model.schedules.schedule import Schedule
from ql3.model.tasks.definitions import HashedContent, Task, Trigger

Action = Literal["create", "update", "enable", "disable", "archive", "repin", "remove"]


class Change(Record):
    """One new revision, as a result reports it."""

    subject: Literal["task", "trigger"]
    id: str
    action: Action
    revision: int
    fields: list[str] = []
    """The names of the options that differ."""


class TaskChange(msgspec.Struct):
    """A Task revision to append, with what its head holds besides."""

    task: Task
    hashed: HashedContent
    action: Action
    fields: list[str]
    archived: bool
    source: str | None

    def summary(self) -> Change:
        """Return what a result says of this change."""
        return Change(
            subject="task",
            id=self.task.task_id,
            action=self.action,
            revision=self.task.revision,
            fields=self.fields,
        )


class TriggerChange(msgspec.Struct):
    """A Trigger revision to append, with what its head holds besides."""

    trigger: Trigger
    hashed: HashedContent
    action: Action
    resumes: bool = False
    """Whether it is disabled only because its Task is."""
    schedule: Schedule | None = None
    """Read while planning, and already holding its next due time if that is needed."""

    def summary(self) -> Change:
        """Return what a result says of this change."""
        return Change(
            subject="trigger",
            id=self.trigger.trigger_id,
            action=self.action,
            revision=self.trigger.revision,
        )


class Plan(msgspec.Struct):
    """Revisions to append together. Each expects its head to be at the revision before."""

    tasks: list[TaskChange] = []
    triggers: list[TriggerChange] = []
    allow_stale_triggers: bool = False
    """Whether whoever asked accepts that Triggers go stale."""
    occurred_at_ms: int | None = None
    """The time that the caller states, if it does. No schedule depends on it."""
    warnings: list[str] = []

    def include(self, other: "Plan") -> None:
        """Take over another Plan's changes, so that both commit as one."""
        self.tasks += other.tasks
        self.triggers += other.triggers
        self.allow_stale_triggers |= other.allow_stale_triggers

    def size(self) -> int:
        """Return the number of changes."""
        return len(self.tasks) + len(self.triggers)

    def changes(self) -> list[Change]:
        """Return a summary of each change, Tasks first."""
        members: list[TaskChange | TriggerChange] = [*self.tasks, *self.triggers]
        return [member.summary() for member in members]

    def mutation_ids(self, plan_id: str) -> list[str]:
        """Return a UUID for each change, derived from the Plan's.

        They ascend, which keeps index writes local.
        """
        count = self.size()
        if count == 1:
            return [plan_id]
        seed = sha256(plan_id.encode()).hexdigest()
        prefix = f"{seed[:8]}-{seed[8:12]}-8{seed[12:15]}-8{seed[15:18]}-{seed[18:24]}"
        return [f"{prefix}{index:06x}" for index in range(count)]
