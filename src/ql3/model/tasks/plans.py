"""A Plan: the revisions that would turn the stored definitions into the wanted ones."""

from collections.abc import Container, Iterator
from hashlib import sha256
from itertools import count, islice
from typing import Literal, NamedTuple

import msgspec

from ql3.model.errors import Conflict
from ql3.model.fields import Record
from ql3.model.schedules.schedule import Schedule
from ql3.model.specs import Config, Spec
from ql3.model.tasks.definitions import HashedContent, Task, Trigger
from ql3.model.tasks.heads import (
    CurrentTask,
    CurrentTrigger,
    TaskHead,
    TriggerHead,
    is_on,
    is_removed,
)
from ql3.model.tasks.members import Member

Action = Literal["create", "update", "enable", "disable", "archive", "repin", "remove"]


class Pin(NamedTuple):
    """The Task revision that a new Trigger revision is to pin."""

    task_id: str
    revision: int
    digest: str
    enabled: bool

    @classmethod
    def of(cls, task: CurrentTask) -> "Pin":
        """Return the pin on a Task's current revision."""
        head = task.head
        return cls(
            task_id=head.task_id,
            revision=head.revision,
            digest=head.content_digest,
            enabled=head.enabled,
        )


class NextDue(NamedTuple):
    """The first due time after a moment."""

    after_ms: int
    due_ms: int


class Change(Record):
    """One new revision, or a change to what else a manifest states, as a result reports it."""

    subject: Literal["task", "trigger", "lock", "blackout"]
    id: str
    action: Action
    revision: int
    """0 for a subject that has no revisions."""
    fields: list[str] = []
    """The names of the options that differ."""


class TaskChange(msgspec.Struct, array_like=True):
    """A Task revision to append, with what its head holds besides."""

    task: Task
    hashed: HashedContent
    action: Action
    fields: list[str]
    archived: bool
    source: str | None
    old: Task | None = None
    """The revision before it, if there is one and it is intact."""
    was_archived: bool = False
    reuses_id: bool = False
    """Whether it states a whole Task under an archived one's id, and so inherits only history."""
    supplement: Config | None = None
    """Config keys that hold for the revision, although its hashed bytes lack them."""
    trial_of: str | None = None
    """Whose trial the Task is. Any other change of its content makes it an ordinary Task."""
    qinglong_number: int | None = None
    """The id that a new Task had in the QingLong 2.x that it is adopted from."""

    @property
    def key(self) -> tuple[str, str]:
        """The Project and the id of its Task."""
        return self.task.project_id, self.task.task_id

    def as_read(self) -> Task:
        """Return the revision as it will be read, with any supplement."""
        return self.task.with_config(self.supplement) if self.supplement else self.task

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
    standalone: bool | None = None
    """None leaves a stored Trigger as it is, and makes a new one stand alone."""
    next_due: NextDue | None = None
    """What the schedule's calendar answered while planning, if it was asked."""

    @property
    def is_follower(self) -> bool:
        """Whether the Trigger is to wait for other Tasks."""
        return self.schedule is not None and self.schedule.upstream_task_id is not None

    @property
    def key(self) -> tuple[str, str]:
        """The Project and the id of its Trigger."""
        return self.trigger.project_id, self.trigger.trigger_id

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
    members: list[Member] = []
    """Those that are new, withdrawn or brought back."""
    allow_stale_triggers: bool = False
    """Whether whoever asked accepts that Triggers go stale."""
    occurred_at_ms: int | None = None
    """The time that the caller states, if it does. No schedule depends on it."""
    warnings: list[str] = []

    def include(self, other: "Plan") -> None:
        """Take over another Plan's changes, so that both commit as one."""
        self.tasks += other.tasks
        self.triggers += other.triggers
        self.members += other.members
        self.allow_stale_triggers |= other.allow_stale_triggers

    def take(self, task_ids: Container[str]) -> "Plan":
        """Give up the changes that concern these Tasks, and return them."""
        taken = Plan(
            tasks=[each for each in self.tasks if each.task.task_id in task_ids],
            triggers=[each for each in self.triggers if each.trigger.task_id in task_ids],
            members=[each for each in self.members if each.task_id in task_ids],
        )
        self.tasks = [each for each in self.tasks if each.task.task_id not in task_ids]
        self.triggers = [each for each in self.triggers if each.trigger.task_id not in task_ids]
        self.members = [each for each in self.members if each.task_id not in task_ids]
        return taken

    def take_all(self) -> "Plan":
        """Give up all changes, and return them. The warnings stay."""
        taken = Plan(tasks=self.tasks, triggers=self.triggers, members=self.members)
        self.tasks, self.triggers, self.members = [], [], []
        return taken

    def task_ids(self) -> set[str]:
        """Return the Tasks that it changes or pins, or whose membership it changes."""
        task_ids = {change.task.task_id for change in self.tasks}
        task_ids.update(change.trigger.task_id for change in self.triggers)
        task_ids.update(member.task_id for member in self.members)
        return task_ids

    def size(self) -> int:
        """Return the number of changes."""
        return len(self.tasks) + len(self.triggers)

    def edited_tasks(self) -> set[tuple[str, str]]:
        """Return the keys of the Tasks that it changes, without those that it creates."""
        return {change.key for change in self.tasks if change.action != "create"}

    def changes(self) -> list[Change]:
        """Return a summary of each change, Tasks first."""
        members: list[TaskChange | TriggerChange] = [*self.tasks, *self.triggers]
        return [member.summary() for member in members]

    def time_of_revision(
        self, definition_id: str, old_head: TaskHead | TriggerHead | None, now_ms: int
    ) -> int:
        """Return the time of a new revision, which never lies before that of the last one."""
        earliest_ms = old_head.updated_at_ms if old_head else 0
        if self.occurred_at_ms is None:
            return max(now_ms, earliest_ms)
        if self.occurred_at_ms < earliest_ms:
            raise Conflict(
                "occurredAtMs lies before the current revision of {name}; state a later time",
                name=definition_id,
            )
        return self.occurred_at_ms

    def mutation_ids(self, plan_id: str) -> list[str]:
        """Return a UUID for each change. A lone one has the Plan's own."""
        if self.size() == 1:
            return [plan_id]
        return list(islice(derived_ids(plan_id), self.size()))


def derived_ids(plan_id: str) -> Iterator[str]:
    """Yield UUIDs that are derived from a Plan's. They ascend, which keeps index writes local."""
    seed = sha256(plan_id.encode()).hexdigest()
    prefix = f"{seed[:8]}-{seed[8:12]}-8{seed[12:15]}-8{seed[15:18]}-{seed[18:24]}"
    return (f"{prefix}{index:06x}" for index in count())


def task_action(head: TaskHead, wanted: Task, *, archive: bool) -> Action:
    """Name a change that leaves a Task's content as it is."""
    if archive:
        return "archive"
    if wanted.enabled != head.enabled:
        return "enable" if wanted.enabled else "disable"
    return "update"


def trigger_action(
    current: CurrentTrigger | None, pin: Pin, spec: Spec, *, on: bool, repin: bool
) -> Action | None:
    """Name the change that a Trigger needs, or return None if it needs none."""
    if current is None:
        return "create"
    old = current.stored.intact()
    if old is None or old.spec != spec:
        return "create" if is_removed(current) else "update"
    if on != is_on(current) or is_removed(current):
        return "enable" if on else "disable"
    # An unsupported Trigger resumes by itself under a daemon that understands it.
    stopped = current.head.state not in ("active", "unsupported")
    outdated = current.head.task_revision != pin.revision
    if on and repin and pin.enabled and (stopped or outdated):
        return "repin"
    return None
