"""Reads that lay Runs out over time."""

import msgspec

from ql3.model.runs.run import RunState
from ql3.store import runs
from ql3.store.database import Database, Key

MEASURED_TASKS = 1000
"""How many Tasks get a series of their own in the metrics."""


class FiredRun(msgspec.Struct):
    """When a Trigger fired, and the state of the Run that has its work, after any takeovers."""

    scheduled_for_ms: int
    state: RunState
    attempts: int
    taken_over_by: int | None


def fired_runs(
    db: Database, trigger_key: Key, *, since_ms: int, before_ms: int, limit: int
) -> list[FiredRun]:
    """Return a Trigger's latest Runs within a span of time, newest first."""
    project_id, trigger_id = trigger_key
    fired = db.records(
        FiredRun,
        """
        SELECT scheduled_for_ms, state, attempt AS attempts, taken_over_by
        FROM runs
        WHERE project_id = $project_id AND trigger_id = $trigger_id
            AND scheduled_for_ms >= $since_ms AND scheduled_for_ms < $before_ms
        ORDER BY scheduled_for_ms DESC LIMIT $limit
        """,
        project_id=project_id,
        trigger_id=trigger_id,
        since_ms=since_ms,
        before_ms=before_ms,
        limit=limit,
    )
    for run in fired:
        if run.taken_over_by:
            for takeover in runs.by_ids(db, [runs.after_takeovers(db, run.taken_over_by)]):
                run.state = takeover.state
                run.attempts += takeover.attempt
    return fired


def last_successes(db: Database, project_id: str) -> dict[str, int]:
    """Return when each of the first enabled Tasks by id last succeeded, or 0 for never."""
    rows = db.rows(
        """
        SELECT t.task_id, (
            SELECT finished_at_ms FROM runs {index:runs_of_task}
            WHERE project_id = t.project_id AND task_id = t.task_id AND state = 'succeeded'
            ORDER BY run_id DESC LIMIT 1
        ) AS succeeded_at_ms
        FROM tasks t
        WHERE t.project_id = $project_id AND t.enabled
        ORDER BY t.task_id LIMIT $limit
        """,
        project_id=project_id,
        limit=MEASURED_TASKS,
    )
    return {row["task_id"]: row["succeeded_at_ms"] or 0 for row in rows}
