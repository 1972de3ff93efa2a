"""Finds the Tasks whose expected success is overdue, for `status` and the daemon alike."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from ql3.model.blackouts import deadlines
from ql3.model.blackouts.blackout import Blackout
from ql3.model.clock_steps import CLOCK_TOLERANCE_MS, clock_stepped_back
from ql3.model.fields import MAX_INTEGER, pages
from ql3.model.schedules.due_times import DueTimes
from ql3.model.tasks.definitions import Schemas
from ql3.store import alerts, blackouts, definitions, due_times, expectations, notices
from ql3.store.database import Database, Key
from ql3.store.expectations import Expectation

_PASSED = """
    FROM expectations {index:expectations_by_deadline}
    WHERE project_id = $project_id AND deadline_ms <= $now_ms
"""


class Overdue(NamedTuple):
    """A Project's overdue Tasks."""

    first_ids: list[str]
    """The longest overdue first."""
    total: int


def overdue(
    db: Database, schemas: Schemas, project_id: str, now_ms: int, limit: int = MAX_INTEGER
) -> Overdue:
    """Count a Project's overdue Tasks, with or without a daemon, and name some or all."""
    excused_ids = _excused_ids(db, schemas, project_id, now_ms)
    passed_ids = db.values(
        f"SELECT task_id {_PASSED} ORDER BY deadline_ms, task_id LIMIT $limit",
        project_id=project_id,
        now_ms=now_ms,
        limit=min(limit + len(excused_ids), MAX_INTEGER),
    )
    first_ids = [task_id for task_id in passed_ids if task_id not in excused_ids][:limit]
    if len(first_ids) < limit:
        return Overdue(first_ids, total=len(first_ids))
    passed = db.value(f"SELECT count(*) {_PASSED}", project_id=project_id, now_ms=now_ms)
    return Overdue(first_ids, total=passed - len(excused_ids))


def _excused_ids(db: Database, schemas: Schemas, project_id: str, now_ms: int) -> set[str]:
    """Return the Tasks whose passed deadlines a daemon has yet to put off for a Blackout."""
    unjudged = db.records(
        Expectation,
        """
        SELECT * FROM expectations {index:expectations_pending}
        WHERE deadline_ms IS NOT NULL AND NOT is_overdue AND deadline_ms <= $now_ms
            AND project_id = $project_id
        """,
        project_id=project_id,
        now_ms=now_ms,
    )
    put_off_by_blackouts(db, schemas, unjudged)
    return {expectation.task_id for expectation in unjudged if not has_passed(expectation, now_ms)}


def has_passed(expectation: Expectation, now_ms: int) -> bool:
    """Tell whether an expectation has a deadline, and that has come."""
    return expectation.deadline_ms is not None and expectation.deadline_ms <= now_ms


def put_off_by_blackouts(db: Database, schemas: Schemas, found: Collection[Expectation]) -> None:
    """Move these deadlines past what Blackouts excuse. It writes nothing."""
    pending = [each for each in found if each.success_ms is not None and not each.is_overdue]
    for project_id in {expectation.project_id for expectation in pending}:
        of_project = [each for each in pending if each.project_id == project_id]
        first_ms = min(expectation.from_ms for expectation in of_project)
        versions = blackouts.between(db, project_id, first_ms, MAX_INTEGER)
        for page in pages(_reached_by_windows(of_project, versions)):
            times = due_times.of_tasks(db, schemas, [expectation.key for expectation in page])
            tasks = definitions.tasks(db, times)
            for expectation in page:
                assert expectation.success_ms is not None
                cover = blackouts.cover_of(versions, tasks[expectation.key].head)
                # A follower has no chance while the Tasks above it are in a Blackout.
                for key in _upstream_keys(expectation, times) & tasks.keys():
                    cover.blackouts += blackouts.cover_of(versions, tasks[key].head).blackouts
                expectation.deadline_ms = deadlines.deadline_ms(
                    cover,
                    times[expectation.key],
                    from_ms=expectation.from_ms,
                    within_ms=expectation.success_ms,
                )


def _reached_by_windows(found: list[Expectation], versions: list[Blackout]) -> list[Expectation]:
    """Return those in whose span any window is open. The others' schedules need not be read."""

    @cache
    def first_opening_ms(from_ms: int) -> int:
        windows = (version.window_from(from_ms) for version in versions)
        return min((window.from_ms for window in windows if window), default=MAX_INTEGER)

    return [
        expectation
        for expectation in found
        if first_opening_ms(expectation.from_ms) <= (expectation.deadline_ms or 0)
    ]


def _upstream_keys(expectation: Expectation, times: dict[Key, DueTimes]) -> set[Key]:
    """Return the Tasks from which a Task has had its due times since the count began."""
    found: set[Key] = set()
    unread = [expectation.key]
    while unread:
        for period in times[unread.pop()].periods:
            if period.last_ms >= expectation.from_ms:
                keys = {(expectation.project_id, task_id) for task_id in period.upstream_task_ids}
                unread += keys - found
                found |= keys
    return found


def unjudged_keys(db: Database, now_ms: int, limit: int) -> set[Key]:
    """Return Tasks whose deadlines have passed, and which the daemon has not yet found overdue."""
    rows = db.rows(
        """
        SELECT project_id, task_id FROM expectations {index:expectations_pending}
        WHERE deadline_ms IS NOT NULL AND NOT is_overdue AND deadline_ms <= $now_ms
        ORDER BY deadline_ms LIMIT $limit
        """,
        now_ms=now_ms,
        limit=limit,
    )
    return {(row["project_id"], row["task_id"]) for row in rows}


def judge(db: Database, schemas: Schemas, locked: set[Key], now_ms: int) -> list[Expectation]:
    """Store, for each passed deadline, that it is put off or overdue. Return the overdue ones."""
    passed = [
        expectation
        for expectation in expectations.of_tasks(db, locked).values()
        if has_passed(expectation, now_ms) and not expectation.is_overdue
    ]
    put_off_by_blackouts(db, schemas, passed)
    unexcused = [expectation for expectation in passed if has_passed(expectation, now_ms)]
    for expectation in unexcused:
        expectation.is_overdue = True
        expectation.is_announced = True
    expectations.save(db, passed, now_ms)
    return unexcused


def rewind(db: Database, now_ms: int, limit: int) -> bool:
    """Bring back some rows that a clock which ran ahead has written. Tell whether any were."""
    rows = db.rows(
        """
        SELECT project_id, task_id FROM expectations {index:expectations_by_writing}
        WHERE written_at_ms > $latest_ms LIMIT $limit
        """,
        latest_ms=now_ms + CLOCK_TOLERANCE_MS,
        limit=limit,
    )
    locked = definitions.lock_free_tasks(db, {(row["project_id"], row["task_id"]) for row in rows})
    ahead = [
        expectation
        for expectation in expectations.of_tasks(db, locked).values()
        if clock_stepped_back(expectation.written_at_ms, now_ms)
    ]
    recoveries = []
    for expectation in ahead:
        was_overdue = expectation.is_overdue
        expectation.since_ms = min(expectation.since_ms, now_ms)
        expectation.count_from(min(expectation.from_ms, now_ms), now_ms)
        if was_overdue:
            recoveries += expectation.recover("overdue_by_wrong_clock")
    expectations.save(db, ahead, now_ms)
    notices.report(db, recoveries, now_ms)
    return bool(ahead)


def dismiss(db: Database, locked: Collection[Key], now_ms: int) -> None:
    """Give overdue Tasks their whole time again, after which they are reported anew."""
    dismissed = expectations.of_tasks(db, locked).values()
    for expectation in dismissed:
        expectation.count_from(now_ms, now_ms)
    expectations.save(db, dismissed, now_ms)
    alerts.remind_next_time(db, locked, "absence")
