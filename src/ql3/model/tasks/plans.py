"""A Plan: the revisions that would turn the stored definitions into the wanted ones."""

from hashlib import sha256
from typing import Literal

import msgspec

from ql3.model.fields import Record
from ql3.model.schedules.schedule import Schedule
from ql3.model.tasks.definitions import HashedContent, Task, Trigger

Action = Literal["create", "update", "enable", "disable", "archive", "repin", "remove"]


class Change(Record):
    subject: Literal["task", "trigger"]
    id: str
    action: Action
    revision: int
    fields: list[str] = []
    """The names of the options that differ."""


class TaskChange(msgspec.Struct):
    task: Task
    hashed: HashedContent
    action: Action
    fields: list[str]
    archived: bool
    source: str | None

    def summary(self) -> Change:
        return Change("task", self.task.task_id, self.action, self.task.revision, self.fields)


class TriggerChange(msgspec.Struct):
    trigger: Trigger
    hashed: HashedContent
    action: Action
    resumes: bool = False
    schedule: Schedule | None = None
    """Read while planning, and already holding its next due time if that is needed."""

    def summary(self) -> Change:
        return Change("trigger", self.trigger.trigger_id, self.action, self.trigger.revision)


class Plan(msgspec.Struct):
    """Each member expects the head to be at the revision before its own."""

    tasks: list[TaskChange] = []
    triggers: list[TriggerChange] = []
    allow_stale_triggers: bool = False
    """Whether whoever asked accepts that Triggers go stale."""
    occurred_at_ms: int | None = None
    """The time that the caller states, if it does. No schedule depends on it."""
    warnings: list[str] = []

    def include(self, other: "Plan") -> None:
        self.tasks += other.tasks
        self.triggers += other.triggers
        self.allow_stale_triggers |= other.allow_stale_triggers

    def changes(self) -> list[Change]:
        members: list[TaskChange | TriggerChange] = [*self.tasks, *self.triggers]
        return [member.summary() for member in members]

    def mutation_ids(self, own_id: str) -> list[str]:
        """One for each change, derived from the Plan's own. They ascend, which keeps index writes local."""
        count = len(self.tasks) + len(self.triggers)
        if count == 1:
            return [own_id]
        seed = sha256(own_id.encode()).hexdigest()
        prefix = f"{seed[:8]}-{seed[8:12]}-8{seed[12:15]}-8{seed[15:18]}-{seed[18:24]}"
        return [f"{prefix}{index:06x}" for index in range(count)]
