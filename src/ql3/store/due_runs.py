"""Finds a Task's Runs, whatever their cause, and its Skips by their due time.

A scheduled Run's due time is that of its firing, so the unique key finds it. A partial index finds
the others.
"""

from typing import NamedTuple

from ql3.model.fields import MAX_INTEGER, PAGE
from ql3.model.runs.due_states import DueRun
from ql3.model.runs.run import Skip, SkipReason
from ql3.store.database import Database, Key, columns, from_row

_DUE_RUN = columns(DueRun, "r")

_PAGE = f"""
    SELECT * FROM (
        SELECT {_DUE_RUN}
        FROM {{keys:tasks}}
        {{lookup: triggers t {{index:triggers_of_task}}
            ON t.project_id = k.project_id AND t.task_id = k.id}}
        {{lookup: runs r ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
            AND r.cause = 'schedule' AND r.scheduled_for_ms >= $first_ms
            AND r.scheduled_for_ms <= coalesce((
                SELECT scheduled_for_ms FROM runs
                WHERE project_id = t.project_id AND trigger_id = t.trigger_id
                    AND scheduled_for_ms >= $first_ms AND scheduled_for_ms <= $last_ms
                    AND cause = 'schedule'
                ORDER BY scheduled_for_ms LIMIT 1 OFFSET $limit), $last_ms)}}
        UNION ALL
        SELECT * FROM (
            SELECT {_DUE_RUN} FROM runs r {{index:runs_by_due_time}}
            WHERE r.project_id = $project_id AND r.task_id = $task_id AND r.cause <> 'schedule'
                AND r.due_at_ms >= $first_ms AND r.due_at_ms <= $last_ms
            ORDER BY r.due_at_ms LIMIT $limit) others
    ) found
    ORDER BY due_at_ms, run_id LIMIT $limit
"""


class Tally(NamedTuple):
    """How many different due times of a range have succeeded."""

    on_schedule: int
    backfilled: int
    has_unscheduled_failure: bool
    """Whether a Run failed that no schedule made, as may one for a time before the Task existed."""


def page(
    db: Database, task_key: Key, first_ms: int, last_ms: int, limit: int = PAGE
) -> list[DueRun]:
    """Return the first Runs for a range of due times, with all Runs of each time among them."""
    found = _first_runs(db, task_key, first_ms, last_ms, limit)
    if len(found) < limit:
        return found
    cut_ms = found[-1].due_at_ms
    return [run for run in found if run.due_at_ms < cut_ms] + at(db, task_key, cut_ms)


def at(db: Database, task_key: Key, due_ms: int) -> list[DueRun]:
    """Return the Runs for one due time, oldest first."""
    return _first_runs(db, task_key, due_ms, due_ms, limit=MAX_INTEGER)


def _first_runs(
    db: Database, task_key: Key, first_ms: int, last_ms: int, limit: int
) -> list[DueRun]:
    project_id, task_id = task_key
    return db.records(
        DueRun,
        _PAGE,
        tasks=[task_key],
        project_id=project_id,
        task_id=task_id,
        first_ms=first_ms,
        last_ms=last_ms,
        limit=limit,
    )


def tallies(db: Database, task_keys: list[Key], first_ms: int, last_ms: int) -> dict[Key, Tally]:
    """Count each Task's successes in a range of due times."""
    rows = db.rows(
        """
        SELECT k.project_id, k.id AS task_id,
            (
                SELECT count(DISTINCT r.scheduled_for_ms)
                FROM triggers t {index:triggers_of_task}
                {lookup: runs r ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
                    AND r.scheduled_for_ms >= $first_ms AND r.scheduled_for_ms <= $last_ms
                    AND r.cause = 'schedule' AND r.state = 'succeeded'}
                WHERE t.project_id = k.project_id AND t.task_id = k.id
            ) AS on_schedule,
            (
                SELECT count(DISTINCT due_at_ms) FROM runs {index:runs_by_due_time}
                WHERE project_id = k.project_id AND task_id = k.id AND cause <> 'schedule'
                    AND due_at_ms >= $first_ms AND due_at_ms <= $last_ms
                    AND cause = 'backfill' AND state = 'succeeded'
            ) AS backfilled,
            EXISTS (
                SELECT 1 FROM runs {index:runs_by_due_time}
                WHERE project_id = k.project_id AND task_id = k.id AND cause <> 'schedule'
                    AND due_at_ms >= $first_ms AND due_at_ms <= $last_ms
                    AND finished_at_ms IS NOT NULL AND state <> 'succeeded'
            ) AS has_unscheduled_failure
        FROM {keys:tasks}
        """,
        tasks=task_keys,
        first_ms=first_ms,
        last_ms=last_ms,
    )
    return {
        (row["project_id"], row["task_id"]): Tally(
            on_schedule=row["on_schedule"],
            backfilled=row["backfilled"],
            has_unscheduled_failure=bool(row["has_unscheduled_failure"]),
        )
        for row in rows
    }


def next_skip(
    db: Database, trigger_key: Key, due_ms: int, *, reason: SkipReason | None = None
) -> Skip | None:
    """Return a Trigger's Skip that holds a due time, or else its first one after that."""
    project_id, trigger_id = trigger_key
    rows = db.rows(
        """
        SELECT * FROM skips
        WHERE project_id = $project_id AND trigger_id = $trigger_id AND last_ms >= $due_ms
            AND reason = coalesce($reason, reason)
            AND first_ms >= coalesce((
                SELECT first_ms FROM skips
                WHERE project_id = $project_id AND trigger_id = $trigger_id AND first_ms <= $due_ms
                ORDER BY first_ms DESC LIMIT 1), $due_ms)
        ORDER BY first_ms LIMIT 1
        """,
        project_id=project_id,
        trigger_id=trigger_id,
        due_ms=due_ms,
        reason=reason,
    )
    return from_row(Skip, rows[0]) if rows else None


def held(db: Database, task_key: Key) -> list[int]:
    """Return the due times for which a fan-in is complete, and waits for more work to end."""
    project_id, task_id = task_key
    return db.values(
        "SELECT due_at_ms FROM fan_in_holds WHERE project_id = $project_id AND task_id = $task_id",
        project_id=project_id,
        task_id=task_id,
    )
