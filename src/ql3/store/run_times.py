"""Finds the neighbouring due times that have Runs, which for a manual Run no schedule knows.

As in `due_runs`, the unique key finds scheduled Runs, and a partial index finds the others.
"""

from collections.abc import Collection

from ql3.store.database import Database, Key


def before(db: Database, task_keys: Collection[Key], at_ms: int) -> int | None:
    """Return the last due time before `at_ms` for which any of these Tasks has a Run."""
    sql = _nearest_statement(extreme="max", side="<")
    found: int | None = db.value(sql, tasks=list(task_keys), at_ms=at_ms)
    return found


def after(db: Database, task_keys: Collection[Key], at_ms: int) -> int | None:
    """Return the first due time after `at_ms` for which any of these Tasks has a Run."""
    sql = _nearest_statement(extreme="min", side=">")
    found: int | None = db.value(sql, tasks=list(task_keys), at_ms=at_ms)
    return found


def _nearest_statement(*, extreme: str, side: str) -> str:
    return f"""
        SELECT {extreme}(due_ms) FROM (
            SELECT (
                SELECT {extreme}(scheduled_for_ms) FROM runs
                WHERE project_id = t.project_id AND trigger_id = t.trigger_id
                    AND cause = 'schedule' AND scheduled_for_ms {side} $at_ms
            ) AS due_ms
            FROM {{keys:tasks}}
            {{lookup: triggers t {{index:triggers_of_task}}
                ON t.project_id = k.project_id AND t.task_id = k.id}}
            UNION ALL
            SELECT (
                SELECT {extreme}(due_at_ms) FROM runs {{index:runs_by_due_time}}
                WHERE project_id = k.project_id AND task_id = k.id
                    AND cause <> 'schedule' AND due_at_ms {side} $at_ms
            )
            FROM {{keys:tasks}}
        ) nearest
    """
