"""Builds the due times of Tasks from the revisions of their Triggers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter

import msgspec

from ql3.model.schedules.due_times import BEGINNING_MS, END_MS, DueTimes, Period, Unreadable, shared
from ql3.model.schedules.schedule import EventCalendar, Schedule
from ql3.model.tasks.definitions import Schemas, Trigger
from ql3.model.tasks.heads import schedule_of
from ql3.store.database import Database, Key
from ql3.store.definitions import stored_from_row


class _Tenure(msgspec.Struct, kw_only=True):
    """A Trigger's schedule, and the due times that belong to it, with both ends included."""

    trigger_id: str
    first_ms: int
    last_ms: int
    schedule: Schedule | None
    """None if it is damaged or unsupported."""


def of_task(db: Database, schemas: Schemas, task_key: Key) -> DueTimes:
    """Return a Task's due times. One that does not exist has none."""
    return of_tasks(db, schemas, [task_key])[task_key]


def of_tasks(db: Database, schemas: Schemas, task_keys: Iterable[Key]) -> dict[Key, DueTimes]:
    """Return the due times of these Tasks, and of those that they follow."""
    tenures: dict[Key, list[_Tenure]] = {}
    unread = set(task_keys)
    while unread:
        found = _tenures(db, schemas, sorted(unread))
        tenures.update((key, found[key]) for key in unread)
        unread = {upstream for key in unread for upstream in _upstreams(key, found[key])}
        unread -= tenures.keys()

    built: dict[Key, DueTimes] = {}
    for key in _upstreams_first(tenures):
        periods = list(_periods(key, tenures[key], built))
        built[key] = DueTimes(periods, _unreadable(key, tenures[key], built))
    return built


def _upstream_ids(schedule: Schedule | None) -> tuple[str, ...]:
    """Return the Tasks whose shared due times a follower has. One of failures has none."""
    return schedule.upstream_task_ids if schedule and schedule.event != "failure" else ()


def _upstreams(task_key: Key, tenures: list[_Tenure]) -> list[Key]:
    project_id, _ = task_key
    return [
        (project_id, task_id) for tenure in tenures for task_id in _upstream_ids(tenure.schedule)
    ]


def _upstreams_first(tenures: dict[Key, list[_Tenure]]) -> Iterator[Key]:
    """Yield each Task after those that it follows.

    A chain that was turned round leaves a cycle in history, which is cut where it is met.
    """
    entered = set()
    stack = [(key, False) for key in reversed(tenures)]
    while stack:
        key, is_ready = stack.pop()
        if is_ready:
            yield key
        elif key not in entered:
            entered.add(key)
            stack.append((key, True))
            stack += [(upstream, False) for upstream in _upstreams(key, tenures[key])]


def _periods(task_key: Key, tenures: list[_Tenure], built: dict[Key, DueTimes]) -> Iterator[Period]:
    """Yield a period for each schedule that has due times."""
    for tenure in tenures:
        schedule = tenure.schedule
        if schedule is None:
            continue
        period = Period(
            trigger_id=tenure.trigger_id,
            first_ms=tenure.first_ms,
            last_ms=tenure.last_ms,
            times=schedule.calendar,
            misfire=schedule.misfire,
            upstream_task_ids=_upstream_ids(schedule),
        )
        if period.upstream_task_ids:
            members = [built.get(key, DueTimes([])) for key in _upstreams(task_key, [tenure])]
            if all(member.periods for member in members):
                period.times = shared(members)
                yield period
        elif not isinstance(schedule.calendar, EventCalendar):
            yield period


def _unreadable(
    task_key: Key, tenures: list[_Tenure], built: dict[Key, DueTimes]
) -> set[Unreadable]:
    """Return the times of the schedules that cannot be read, here or further up the chain."""
    found = set()
    for tenure in tenures:
        if tenure.schedule is None:
            # A Task's first schedule reaches back to before the Task existed.
            is_first = tenure.first_ms == min(other.first_ms for other in tenures)
            found.add(Unreadable(BEGINNING_MS if is_first else tenure.first_ms, tenure.last_ms))
    for key in built.keys() & _upstreams(task_key, tenures):
        found.update(built[key].unreadable)
    return found


def _tenures(
    db: Database, schemas: Schemas, task_keys: list[Key]
) -> defaultdict[Key, list[_Tenure]]:
    """Read the revisions that gave a Trigger another schedule, or removed it.

    The database passes over repins, of which a Trigger may have thousands. A revision's content
    ends with its spec and `enabled`, so a repin ends like the revision before it.
    """
    rows = db.rows(
        """
        SELECT t.project_id, t.task_id, t.trigger_id, r.revision, r.effective_at_ms,
            {bytes:r.content} AS content, r.content_digest AS digest,
            (t.state = 'removed' AND r.revision = t.revision) AS is_removal
        FROM {keys:tasks}
        {lookup: triggers t {index:triggers_of_task}
            ON t.project_id = k.project_id AND t.task_id = k.id}
        {lookup: trigger_revisions r ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id}
        WHERE r.revision = 1 OR r.revision = t.revision
            OR substr(r.content, {position}(r.content, '"spec":')) <> (
                SELECT substr(p.content, {position}(p.content, '"spec":'))
                FROM trigger_revisions p
                WHERE p.project_id = r.project_id AND p.trigger_id = r.trigger_id
                    AND p.revision = r.revision - 1)
        """,
        tasks=task_keys,
    )
    found: defaultdict[Key, list[_Tenure]] = defaultdict(list)
    # A due time belongs to the newest revision that took effect before it.
    replaced_at_ms: dict[Key, int] = {}
    for row in sorted(rows, key=itemgetter("trigger_id", "revision"), reverse=True):
        trigger_key = row["project_id"], row["trigger_id"]
        last_ms = replaced_at_ms.get(trigger_key, END_MS)
        replaced_at_ms[trigger_key] = min(last_ms, row["effective_at_ms"])
        if not row["is_removal"] and row["effective_at_ms"] < last_ms:
            tenure = _Tenure(
                trigger_id=row["trigger_id"],
                first_ms=row["effective_at_ms"] + 1,
                last_ms=last_ms,
                schedule=schedule_of(stored_from_row(Trigger, row), schemas),
            )
            _add_older(found[row["project_id"], row["task_id"]], tenure)
    return found


def _add_older(tenures: list[_Tenure], older: _Tenure) -> None:
    """Add a tenure, or extend the one after it if the Trigger was only switched on or off."""
    if tenures:
        newer = tenures[-1]
        adjoins = newer.trigger_id == older.trigger_id and newer.first_ms == older.last_ms + 1
        if adjoins and newer.schedule == older.schedule:
            newer.first_ms = older.first_ms
            return
    tenures.append(older)
