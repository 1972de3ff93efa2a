"""Counts a crowded range of due times by state, without reading its Runs one by one.

The database only sorts due times into groups whose Runs look alike. The ledger says how one time
of each group stands, so the rule is that of `due_states`. An outline does so for the times
without Runs.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ql3.model.runs.due_states import DueState, Stretch, merged
from ql3.model.runs.run import Skip
from ql3.model.schedules.due_times import DueTimes
from ql3.store import due_runs
from ql3.store.database import Database, Key
from ql3.store.due_states import Ledger, Ledgers

_GROUPS = """
    WITH counted AS (
        SELECT r.run_id, r.due_at_ms, r.cause, r.state, r.stop_reason, r.taken_over_by,
            r.failed_run_id
        FROM triggers t {index:triggers_of_task}
        {lookup: runs r ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
            AND r.scheduled_for_ms >= $first_ms AND r.scheduled_for_ms <= $last_ms
            AND r.cause = 'schedule' AND r.state <> 'succeeded'}
        WHERE t.project_id = $project_id AND t.task_id = $task_id
        UNION ALL
        SELECT run_id, due_at_ms, cause, state, stop_reason, taken_over_by, failed_run_id
        FROM runs {index:runs_by_due_time}
        WHERE project_id = $project_id AND task_id = $task_id AND cause <> 'schedule'
            AND due_at_ms >= $first_ms AND due_at_ms <= $last_ms
            AND (cause <> 'manual' OR due_at_ms <> created_at_ms)
    ), described AS (
        SELECT due_at_ms, state,
            CAST(1000000000000000 + run_id AS TEXT) || cause || state || coalesce(stop_reason, '')
                || CASE WHEN taken_over_by IS NULL THEN '' ELSE '>' END
                || CASE WHEN failed_run_id IS NULL THEN '' ELSE '<' END AS description
        FROM counted
    ), times AS (
        SELECT due_at_ms, due_at_ms - due_at_ms / 1000 * 1000 AS millisecond, count(*) AS runs,
            substr(min(description), 17) AS oldest, substr(max(description), 17) AS newest,
            count(CASE WHEN state = 'succeeded' THEN 1 END) AS succeeded,
            count(CASE WHEN state = 'cancelled' THEN 1 END) AS cancelled,
            count(CASE WHEN state IN ('queued', 'running', 'retry_wait') THEN 1 END) AS unfinished
        FROM described
        GROUP BY due_at_ms
    )
    SELECT count(*) AS size, min(due_at_ms) AS first_ms, max(due_at_ms) AS last_ms
    FROM times
    WHERE NOT EXISTS (
        SELECT 1 FROM triggers t {index:triggers_of_task}
        {lookup: runs r ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
            AND r.scheduled_for_ms = times.due_at_ms
            AND r.cause = 'schedule' AND r.state = 'succeeded'}
        WHERE t.project_id = $project_id AND t.task_id = $task_id)
    GROUP BY runs, oldest, newest, succeeded, cancelled, unfinished, millisecond
"""
"""Groups the times that have Runs, and no success on schedule.

A description begins with 16 digits, so that it sorts by age. The millisecond keeps due times apart
from the moments of manual starts, which retries and followers inherit.
"""

_UNDECIDED_TIMES = """
    SELECT r.due_at_ms
    FROM {keys:tasks}
    {lookup: runs r {index:runs_unfinished}
        ON r.project_id = k.project_id AND r.task_id = k.id AND r.finished_at_ms IS NULL}
    WHERE r.due_at_ms >= $first_ms AND r.due_at_ms <= $last_ms
    UNION
    SELECT r.due_at_ms
    FROM {keys:tasks}
    {lookup: triggers t {index:triggers_of_task}
        ON t.project_id = k.project_id AND t.task_id = k.id}
    {lookup: runs r ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
        AND r.scheduled_for_ms >= $first_ms AND r.scheduled_for_ms <= $last_ms
        AND r.cause = 'schedule' AND r.stop_reason IN ('user', 'idle')}
    UNION
    SELECT r.due_at_ms
    FROM {keys:tasks}
    {lookup: runs r {index:runs_by_due_time} ON r.project_id = k.project_id AND r.task_id = k.id
        AND r.due_at_ms >= $first_ms AND r.due_at_ms <= $last_ms
        AND r.cause <> 'schedule' AND r.stop_reason IN ('user', 'idle')}
    UNION
    SELECT e.due_at_ms
    FROM {keys:tasks}
    {lookup: triggers t {index:triggers_of_task}
        ON t.project_id = k.project_id AND t.task_id = k.id}
    {lookup: waiting_events e ON e.project_id = t.project_id AND e.trigger_id = t.trigger_id}
    WHERE e.due_at_ms >= $first_ms AND e.due_at_ms <= $last_ms
    UNION
    SELECT h.due_at_ms
    FROM {keys:tasks}
    {lookup: fan_in_holds h ON h.project_id = k.project_id AND h.task_id = k.id
        AND h.due_at_ms >= $first_ms AND h.due_at_ms <= $last_ms}
    ORDER BY due_at_ms
"""
"""Finds the times for which one of some Tasks has work under way, or had it stopped by a person."""


class _Group(NamedTuple):
    """Times whose Runs look alike, with the first and the last of them."""

    size: int
    first_ms: int
    last_ms: int


class _Outline(Ledger):
    """A ledger that reads no Runs. Its states hold for times without one; its reasons do not."""

    def stretches(self, first_ms: int, last_ms: int) -> Iterator[Stretch]:
        """Yield the stretches of a range, as if none of its due times had a Run."""
        return merged(self._without_runs(self.times.after(first_ms - 1), last_ms))

    def _next_skip(self, trigger_id: str, due_ms: int) -> Skip | None:
        """Return the next Skip of a Blackout. Any other is missed, as a time without a Skip is."""
        project_id, _ = self._key
        return due_runs.next_skip(self._db, (project_id, trigger_id), due_ms, reason="blackout")


class DueCounts:
    """Counts one Task's due times, as of one transaction."""

    def __init__(
        self, db: Database, times: dict[Key, DueTimes], task_key: Key, now_ms: int
    ) -> None:
        """`times` has the due times of the Task, and of those that it follows."""
        self._db = db
        self._key = task_key
        self._chain = list(times)
        self._ledger = Ledgers(db, times, now_ms).of(task_key)
        self._outline = Ledgers(db, times, now_ms, ledger_type=_Outline).of(task_key)

    def by_state(self, first_ms: int, last_ms: int) -> Counter[DueState]:
        """Count the due times of a range, with both ends included."""
        counts: Counter[DueState] = Counter()
        for outlined in self._outline.stretches(first_ms, last_ms):
            counts += self._of_stretch(outlined)
        return counts

    def _of_stretch(self, outlined: Stretch) -> Counter[DueState]:
        counts = self._with_runs(outlined)
        is_follower = len(self._chain) > 1
        if is_follower and counts.total() < outlined.count:
            # A follower's time without a Run depends on Runs further up, which no outline sees.
            if outlined.state != "missed":
                return self._read(outlined)
            counts.update(map(self._state, self._undecided_without_runs(outlined)))
        counts[outlined.state] += outlined.count - counts.total()
        return counts

    def _with_runs(self, stretch: Stretch) -> Counter[DueState]:
        """Count the due times that have Runs."""
        project_id, task_id = self._key
        tally = due_runs.tallies(self._db, [self._key], stretch.first_ms, stretch.last_ms)
        counts: Counter[DueState] = Counter({"succeeded": tally[self._key].on_schedule})
        rows = self._db.rows(
            _GROUPS,
            project_id=project_id,
            task_id=task_id,
            first_ms=stretch.first_ms,
            last_ms=stretch.last_ms,
        )
        for group in (_Group(**row) for row in rows):
            examples = [ms for ms in (group.first_ms, group.last_ms) if self._is_due(ms)]
            if examples:
                counts[self._state(examples[0])] += min(group.size, stretch.count - counts.total())
        return counts

    def _undecided_without_runs(self, stretch: Stretch) -> list[int]:
        """Return the few due times without a Run that a follower may not have missed."""
        found = self._db.values(
            _UNDECIDED_TIMES, tasks=self._chain, first_ms=stretch.first_ms, last_ms=stretch.last_ms
        )
        return [ms for ms in found if self._is_due(ms) and not due_runs.at(self._db, self._key, ms)]

    def _read(self, outlined: Stretch) -> Counter[DueState]:
        counts: Counter[DueState] = Counter()
        for stretch in self._ledger.stretches(outlined.first_ms, outlined.last_ms):
            counts[stretch.state] += stretch.count
        return counts

    def _is_due(self, ms: int) -> bool:
        return self._ledger.times.includes(ms)

    def _state(self, due_ms: int) -> DueState:
        return next(self._ledger.stretches(due_ms, due_ms)).state
