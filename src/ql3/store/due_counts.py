"""Counts a crowded range of due times by state, without reading its Runs one by one.

An Outline says how the times would stand if they had no Runs. The database counts the times that
have Runs, and the rest keep the Outline's state. So a follower's time without a Run counts as
missed even if its upstream's Run was cancelled on purpose, or has not ended.
"""

from collections import Counter
from collections.abc import Iterator

from ql3.model.runs.due_states import DueState, Stretch, merged
from ql3.model.runs.run import Skip
from ql3.store.database import Database, Key, from_row
from ql3.store.due_states import Ledger


class Outline(Ledger):
    """A ledger that reads no Runs. Its states hold for times without one; its reasons do not."""

    def stretches(self, first_ms: int, last_ms: int) -> Iterator[Stretch]:
        """Yield the stretches of a range, as if none of its due times had a Run."""
        return merged(self._without_runs(self.times.after(first_ms - 1), last_ms))

    def _next_skip(self, trigger_id: str, due_ms: int) -> Skip | None:
        """Return the next Skip of a Blackout. Any other is missed, as a time without a Skip is."""
        project_id, _ = self._key
        rows = self._db.rows(
            """
            SELECT * FROM skips
            WHERE project_id = $project_id AND trigger_id = $trigger_id AND reason = 'blackout'
                AND last_ms >= $due_ms AND first_ms >= coalesce((
                    SELECT first_ms FROM skips
                    WHERE project_id = $project_id AND trigger_id = $trigger_id
                        AND first_ms <= $due_ms
                    ORDER BY first_ms DESC LIMIT 1), $due_ms)
            ORDER BY first_ms LIMIT 1
            """,
            project_id=project_id,
            trigger_id=trigger_id,
            due_ms=due_ms,
        )
        return from_row(Skip, rows[0]) if rows else None


def by_state(db: Database, task_key: Key, outlined: Stretch) -> Counter[DueState]:
    """Count the due times of a stretch of an Outline by their true states."""
    counts = _by_scheduled_runs(db, task_key, outlined)
    _apply_other_runs(db, task_key, outlined, counts)
    if outlined.state == "before":
        counts["succeeded"] += counts.pop("repaired", 0)  # Nothing was owed then.
    if outlined.state == "unknown":
        counts["unknown"] += counts.pop("failed", 0)  # What made up for it may be gone.

    # Two Triggers may have Runs for one time, and then the better result counts.
    left = outlined.count
    capped: Counter[DueState] = Counter()
    for state in ("succeeded", "repaired", "pending", "failed", "left_out", "unknown"):
        capped[state] = max(0, min(counts[state], left))
        left -= capped[state]
    capped[outlined.state] += left
    return capped


def _by_scheduled_runs(db: Database, task_key: Key, stretch: Stretch) -> Counter[DueState]:
    """Count the due times that have a scheduled Run, by what that Run makes of them."""
    project_id, task_id = task_key
    (row,) = db.rows(
        """
        SELECT
            count(DISTINCT CASE WHEN r.state = 'succeeded' THEN r.scheduled_for_ms END)
                AS succeeded,
            count(DISTINCT CASE WHEN r.finished_at_ms IS NULL THEN r.scheduled_for_ms END)
                AS pending,
            count(DISTINCT CASE WHEN r.state = 'cancelled' AND r.stop_reason = 'user'
                THEN r.scheduled_for_ms END) AS left_out,
            count(DISTINCT CASE WHEN r.state <> 'succeeded' AND r.finished_at_ms IS NOT NULL
                AND (r.state <> 'cancelled' OR coalesce(r.stop_reason, '') <> 'user')
                THEN r.scheduled_for_ms END) AS failed
        FROM triggers t {index:triggers_of_task}
        {lookup: runs r ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
            AND r.scheduled_for_ms >= $first_ms AND r.scheduled_for_ms <= $last_ms
            AND r.cause = 'schedule'}
        WHERE t.project_id = $project_id AND t.task_id = $task_id
        """,
        project_id=project_id,
        task_id=task_id,
        first_ms=stretch.first_ms,
        last_ms=stretch.last_ms,
    )
    states: tuple[DueState, ...] = ("succeeded", "pending", "left_out", "failed")
    return Counter({state: row[state] for state in states})


def _apply_other_runs(
    db: Database, task_key: Key, stretch: Stretch, counts: Counter[DueState]
) -> None:
    """Move each due time that has other Runs to the state that those give it.

    A Run that is for the moment at which someone started it is for no due time.
    """
    project_id, task_id = task_key
    rows = db.rows(
        """
        SELECT scheduled, others, count(*) AS times
        FROM (
            SELECT
                CASE max(CASE
                    WHEN o.state = 'succeeded' AND o.cause IN ('after', 'takeover') THEN 4
                    WHEN o.state = 'succeeded' THEN 3
                    WHEN o.finished_at_ms IS NULL THEN 2
                    ELSE 1 END)
                WHEN 4 THEN 'succeeded' WHEN 3 THEN 'repaired' WHEN 2 THEN 'pending'
                ELSE 'failed' END AS others,
                (
                    SELECT max(CASE
                        WHEN r.state = 'succeeded' THEN 'succeeded'
                        WHEN r.finished_at_ms IS NULL THEN 'pending'
                        WHEN r.state = 'cancelled' AND r.stop_reason = 'user' THEN 'left_out'
                        ELSE 'failed' END)
                    FROM triggers t {index:triggers_of_task}
                    {lookup: runs r ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
                        AND r.scheduled_for_ms = o.due_at_ms AND r.cause = 'schedule'}
                    WHERE t.project_id = $project_id AND t.task_id = $task_id
                ) AS scheduled
            FROM runs o {index:runs_by_due_time}
            WHERE o.project_id = $project_id AND o.task_id = $task_id AND o.cause <> 'schedule'
                AND o.due_at_ms >= $first_ms AND o.due_at_ms <= $last_ms
                AND o.state <> 'cancelled'
                AND (o.cause <> 'manual' OR o.due_at_ms <> o.created_at_ms)
            GROUP BY o.due_at_ms
        ) due_times
        GROUP BY scheduled, others
        """,
        project_id=project_id,
        task_id=task_id,
        first_ms=stretch.first_ms,
        last_ms=stretch.last_ms,
    )
    for row in rows:
        scheduled = row["scheduled"]
        if scheduled == "succeeded" or (scheduled == "pending" and row["others"] == "failed"):
            continue
        if scheduled:
            counts[scheduled] -= row["times"]
        counts[row["others"]] += row["times"]
