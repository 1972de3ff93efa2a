"""Finds the fan-ins that a Plan leaves with Tasks that share no due time."""

from collections import defaultdict
from typing import NamedTuple

from ql3.model.schedules.due_times import BEGINNING_MS, END_MS, DueTimes, Period, Shared
from ql3.model.schedules.schedule import Schedule
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.heads import is_on, schedule_of
from ql3.model.tasks.plans import Plan, TriggerChange
from ql3.store import chains, definitions, fan_in_upstreams
from ql3.store.database import Database


class _Sources(NamedTuple):
    """Where the due times of a Task's Runs come from."""

    times: DueTimes
    task_ids: frozenset[str]
    """The Tasks of which any Run, even a manual one, may hand its due time down to this one."""


class Unshared(NamedTuple):
    """A fan-in whose Tasks share no due time."""

    trigger_id: str
    task_ids: tuple[str, ...]


def caused_by(
    db: Database, schemas: Schemas, project_id: str, plan: Plan, now_ms: int
) -> list[Unshared]:
    """Return such fan-ins among those that a Plan writes, or whose Tasks it reschedules."""
    changes = [change for change in plan.triggers if change.action != "repin"]
    if not changes:
        return []
    rescheduled = {change.trigger.task_id for change in changes}
    fan_ins = {
        trigger_id: tuple(task_ids)
        for trigger_id, task_ids in fan_in_upstreams.of_project(db, project_id).items()
        if not rescheduled.isdisjoint(task_ids)
    }
    for change in changes:
        fan_ins.pop(change.trigger.trigger_id, None)
        if change.schedule and change.schedule.all_of:
            fan_ins[change.trigger.trigger_id] = change.schedule.all_of
    if not fan_ins:
        return []
    planned = _PlannedTimes(db, schemas, project_id, changes)
    return [
        Unshared(trigger_id=trigger_id, task_ids=task_ids)
        for trigger_id, task_ids in fan_ins.items()
        if not planned.share_a_time(task_ids, now_ms)
    ]


class _PlannedTimes:
    """The coming due times of a Project's Tasks, as they will be once some changes are written."""

    def __init__(
        self, db: Database, schemas: Schemas, project_id: str, changes: list[TriggerChange]
    ) -> None:
        self._db = db
        self._schemas = schemas
        self._project_id = project_id
        self._changes = defaultdict(list)
        for change in changes:
            self._changes[change.trigger.task_id].append(change)
        self._known: dict[str, _Sources] = {}
        self._is_cut = False
        """Whether a chain was too long to follow, so that nothing is known of its times."""

    def share_a_time(self, task_ids: tuple[str, ...], now_ms: int) -> bool:
        """Return whether these Tasks have a common upstream or a coming due time, or may have."""
        members = [self._sources(task_id, depth=0) for task_id in task_ids]
        if self._is_cut or _common_task_ids(members):
            return True
        return Shared([member.times for member in members]).after(now_ms) is not None

    def _sources(self, task_id: str, depth: int) -> _Sources:
        if task_id in self._known:
            return self._known[task_id]
        task_ids = frozenset({task_id})
        # This stands in meanwhile, since a cycle is refused only when it is written.
        self._known[task_id] = _Sources(DueTimes([]), task_ids)
        if depth == chains.MAX_DEPTH:
            self._is_cut = True
            return self._known[task_id]

        periods = []
        for trigger_id, schedule in self._schedules(task_id).items():
            period = Period(
                trigger_id=trigger_id,
                first_ms=BEGINNING_MS,
                last_ms=END_MS,
                times=schedule.calendar,
            )
            members = [self._sources(above, depth + 1) for above in schedule.upstream_task_ids]
            if members:
                times = [member.times for member in members]
                period.times = times[0] if len(times) == 1 else Shared(times)
                task_ids |= _common_task_ids(members)
            periods.append(period)
        self._known[task_id] = _Sources(DueTimes(periods), task_ids)
        return self._known[task_id]

    def _schedules(self, task_id: str) -> dict[str, Schedule]:
        """Return the schedules of a Task's Triggers that will be on, by the Trigger's id."""
        stored = definitions.triggers_of_task(self._db, (self._project_id, task_id))
        schedules = {
            trigger.head.trigger_id: schedule_of(trigger.stored, self._schemas)
            for trigger in filter(is_on, stored)
        }
        for change in self._changes.get(task_id, ()):
            schedules[change.trigger.trigger_id] = change.schedule
        return {trigger_id: schedule for trigger_id, schedule in schedules.items() if schedule}


def _common_task_ids(members: list[_Sources]) -> frozenset[str]:
    return frozenset.intersection(*(member.task_ids for member in members))
