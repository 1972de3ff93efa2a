"""The counts and exceptions behind `status`."""

from ql3.model.runs.run import Run, Skip
from ql3.model.tasks.heads import TriggerHead
from ql3.store.database import Database
from ql3.store.definitions import STOPPED
from ql3.store.runs import RUNNING


def task_counts(db: Database, project_id: str) -> tuple[int, int]:
    """How many Tasks are not archived, and how many are enabled."""
    sql = "SELECT count(*) FROM tasks {by tasks_by_state} WHERE project_id = ? AND archived = FALSE AND enabled = ?"
    enabled, disabled = (db.value(sql, project_id, each) for each in (True, False))
    return enabled + disabled, enabled


_UNFINISHED = "FROM runs {by runs_unfinished} WHERE finished_at_ms IS NULL AND project_id = ?"


def running_count(db: Database, project_id: str | None) -> int:
    return int(
        db.value(
            f"SELECT count(*) {RUNNING} AND t.project_id = coalesce(?, t.project_id)", project_id
        )
    )


def unfinished_count(db: Database, project_id: str) -> int:
    """From the index alone. To tell the states apart, `unfinished_counts` has to read each Run."""
    return int(db.value(f"SELECT count(*) {_UNFINISHED}", project_id))


def unfinished_counts(db: Database, project_id: str) -> dict[str, int]:
    sql = f"SELECT count(*) {_UNFINISHED} AND state = 'retry_wait'"
    counts = {"running": running_count(db, project_id), "retry_wait": db.value(sql, project_id)}
    counts["queued"] = unfinished_count(db, project_id) - sum(counts.values())
    return {state: count for state, count in counts.items() if count}


_STOPPED = "FROM triggers t {by triggers_stopped} WHERE project_id = ? AND "


def stopped_counts(db: Database, project_id: str) -> dict[str, int]:
    counts = {
        state: db.value(f"SELECT count(*) {_STOPPED} state = '{state}'", project_id)
        for state in STOPPED
    }
    return {state: count for state, count in counts.items() if count}


def stopped_triggers(db: Database, project_id: str, limit: int) -> list[TriggerHead]:
    rest = f"{_STOPPED} (state = 'stale' OR state = 'damaged') ORDER BY state LIMIT ?"
    return db.select(TriggerHead, rest, project_id, limit)


def upcoming(db: Database, project_id: str, limit: int) -> list[TriggerHead]:
    rest = "FROM triggers t {by triggers_due} WHERE state = 'active' AND next_at_ms >= 0 AND project_id = ?"
    return db.select(TriggerHead, f"{rest} ORDER BY next_at_ms LIMIT ?", project_id, limit)


def failing(db: Database, project_id: str, limit: int) -> list[Run]:
    """The last verdict of each enabled Task for which it was a failure, newest first."""
    # Hiding the Project from the planner makes it walk the primary key, which is already in order.
    return db.select(
        Run,
        """FROM failing f CROSS JOIN tasks a CROSS JOIN runs t WHERE f.project_id || '' = ? AND t.run_id = f.run_id
            AND a.project_id = f.project_id AND a.task_id = f.task_id AND a.enabled ORDER BY f.run_id DESC LIMIT ?""",
        *(project_id, limit),
    )


def missed(db: Database, project_id: str, since_ms: int, limit: int) -> list[Skip]:
    """Missed due times of enabled Tasks that have had no Run since."""
    return db.select(
        Skip,
        """FROM skips t {by skips_by_age} CROSS JOIN tasks a WHERE t.last_ms >= ? AND t.project_id = ?
            AND t.reason = 'missed' AND a.project_id = t.project_id AND a.task_id = t.task_id AND a.enabled
            AND t.last_ms > coalesce((SELECT created_at_ms FROM runs {by runs_of_task}
                WHERE project_id = t.project_id AND task_id = t.task_id ORDER BY run_id DESC LIMIT 1), 0)
        ORDER BY t.last_ms DESC LIMIT ?""",
        *(since_ms, project_id, limit),
    )


def record_verdicts(db: Database, judged: list[Run]) -> None:
    last = {(run.project_id, run.task_id): run for run in judged}
    db.execute(
        "DELETE FROM failing WHERE run_id IN (SELECT f.run_id FROM {keys} CROSS JOIN failing f"
        " WHERE f.project_id = k.project_id AND f.task_id = k.id)",
        list(last),
    )
    rows = [(run.run_id, *key) for key, run in last.items() if run.state != "succeeded"]
    db.insert_rows("failing", "run_id, project_id, task_id", rows)
