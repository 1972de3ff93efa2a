"""The counts and the exceptions behind `status`."""

from typing import NamedTuple

import msgspec

from ql3.model.tasks.heads import TriggerHead
from ql3.store.database import Database, from_row


class TaskCounts(NamedTuple):
    """How many Tasks of a Project are not archived, and how many of those are enabled."""

    total: int
    enabled: int


class Block(msgspec.Struct):
    """An unfinished Run, and since when its Task's due times have been skipped."""

    run_id: int
    task_id: str
    since_ms: int


def task_counts(db: Database, project_id: str) -> TaskCounts:
    """Count a Project's Tasks."""
    sql = """
        SELECT count(*) FROM tasks {index:tasks_by_state}
        WHERE project_id = $project_id AND archived = FALSE AND enabled = $enabled
    """
    enabled = db.value(sql, project_id=project_id, enabled=True)
    disabled = db.value(sql, project_id=project_id, enabled=False)
    return TaskCounts(total=enabled + disabled, enabled=enabled)


def has_enabled_task(db: Database, project_id: str) -> bool:
    """Tell whether a Project has an enabled Task, without counting them."""
    sql = """
        SELECT task_id FROM tasks {index:tasks_by_state}
        WHERE project_id = $project_id AND archived = FALSE AND enabled = TRUE
        ORDER BY task_id LIMIT 1
    """
    return bool(db.values(sql, project_id=project_id))


def running_run_ids(db: Database, project_id: str) -> list[int]:
    """Return the ids of a Project's running Runs."""
    return db.values(
        """
        SELECT r.run_id
        FROM attempts a {index:attempts_running}
        {lookup: runs r ON r.run_id = a.run_id}
        WHERE a.finished_at_ms IS NULL AND r.project_id || '' = $project_id
        """,
        project_id=project_id,
    )


def running_count(db: Database, project_id: str) -> int:
    """Count a Project's running Runs."""
    return len(running_run_ids(db, project_id))


def blocking(db: Database, run_ids: list[int]) -> list[Block]:
    """Return those of these unfinished Runs for which due times have been skipped, up to now.

    The wait counts from the first such Skip, whatever Skips of other kinds or takeovers followed.
    If the clock was set back, that Skip may be dated before the Run.
    """
    return db.records(
        Block,
        """
        SELECT r.run_id, r.task_id, min(s.first_ms) AS since_ms
        FROM runs r
        {lookup: triggers t {index:triggers_of_task}
            ON t.project_id = r.project_id AND t.task_id = r.task_id}
        {lookup: skips s ON s.project_id = t.project_id AND s.trigger_id = t.trigger_id}
        WHERE r.run_id {in_list:run_ids} AND t.state = 'active'
            AND (r.exclusive OR r.state <> 'running')
            AND (s.behind_run_id = r.run_id OR r.cause = 'takeover' AND (
                s.behind_run_id = r.parent_run_id
                OR s.behind_run_id < r.run_id
                    AND (s.first_ms >= r.due_at_ms OR s.first_ms >= t.skip_first_ms)
            ))
            AND NOT EXISTS (
                SELECT 1 FROM runs later
                WHERE later.project_id = t.project_id AND later.trigger_id = t.trigger_id
                    AND later.scheduled_for_ms > s.last_ms AND later.run_id > s.behind_run_id
            )
        GROUP BY r.run_id, r.task_id
        ORDER BY r.run_id
        """,
        run_ids=run_ids,
    )


def unfinished_count(db: Database, project_id: str) -> int:
    """Count a Project's Runs that wait or run, from the index alone."""
    count: int = db.value(
        """
        SELECT count(*) FROM runs {index:runs_unfinished}
        WHERE finished_at_ms IS NULL AND project_id = $project_id
        """,
        project_id=project_id,
    )
    return count


def unfinished_counts(db: Database, project_id: str) -> dict[str, int]:
    """Count the same Runs by state, which takes reading each of them."""
    retrying = db.value(
        """
        SELECT count(*) FROM runs {index:runs_unfinished}
        WHERE finished_at_ms IS NULL AND project_id = $project_id AND state = 'retry_wait'
        """,
        project_id=project_id,
    )
    running = running_count(db, project_id)
    queued = unfinished_count(db, project_id) - running - retrying
    counts = {"running": running, "retry_wait": retrying, "queued": queued}
    return {state: count for state, count in counts.items() if count}


def stopped_counts(db: Database, project_id: str) -> dict[str, int]:
    """Count a Project's Triggers that are stale, damaged or unsupported, by state."""
    rows = db.rows(
        """
        SELECT count(*) AS triggers, state FROM triggers {index:triggers_stopped}
        WHERE project_id = $project_id
            AND (state = 'stale' OR state = 'damaged' OR state = 'unsupported')
        GROUP BY state
        """,
        project_id=project_id,
    )
    return {row["state"]: row["triggers"] for row in rows}


def stopped_triggers(db: Database, project_id: str, limit: int) -> list[TriggerHead]:
    """Return a Project's Triggers that are damaged, stale or unsupported, in that order."""
    rows = db.rows(
        """
        SELECT * FROM triggers {index:triggers_stopped}
        WHERE project_id = $project_id
            AND (state = 'stale' OR state = 'damaged' OR state = 'unsupported')
        ORDER BY state LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )
    return [from_row(TriggerHead, row) for row in rows]


def stopped_trigger_ids(db: Database, project_id: str) -> list[str]:
    """Return the ids of all those Triggers."""
    return db.values(
        """
        SELECT trigger_id FROM triggers {index:triggers_stopped}
        WHERE project_id = $project_id
            AND (state = 'stale' OR state = 'damaged' OR state = 'unsupported')
        ORDER BY state, task_id
        """,
        project_id=project_id,
    )


def upcoming(db: Database, project_id: str, limit: int) -> list[TriggerHead]:
    """Return a Project's Triggers that are due next, but no follower that waits its turn."""
    rows = db.rows(
        """
        SELECT * FROM triggers {index:triggers_due}
        WHERE state = 'active' AND next_at_ms >= 0 AND project_id || '' = $project_id
            AND behind_run_id IS NULL
        ORDER BY next_at_ms LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )
    return [from_row(TriggerHead, row) for row in rows]
