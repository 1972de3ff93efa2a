"""Takes back the Skips that a Blackout wrote ahead, once they may no longer come true."""

from collections.abc import Iterable

from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.heads import schedule_of
from ql3.store import cursors, definitions, skips
from ql3.store.database import Database, Key


def take_back(db: Database, schemas: Schemas, task_keys: Iterable[Key], now_ms: int) -> None:
    """Give the coming due times of these Tasks back to the daemon. The caller holds their heads."""
    rows = db.rows(
        """
        SELECT t.project_id, t.trigger_id
        FROM {keys:tasks}
        {lookup: triggers t {index:triggers_of_task}
            ON t.project_id = k.project_id AND t.task_id = k.id}
        {lookup: skips s ON s.project_id = t.project_id AND s.trigger_id = t.trigger_id
            AND s.first_ms = t.skip_first_ms}
        WHERE t.skip_reason = 'blackout' AND s.last_ms > $now_ms
        """,
        tasks=list(task_keys),
        now_ms=now_ms,
    )
    if not rows:
        return
    keys = [(row["project_id"], row["trigger_id"]) for row in rows]
    for key, trigger in definitions.triggers(db, keys).items():
        if schedule := schedule_of(trigger.stored, schemas):
            trigger.head.next_at_ms = schedule.calendar.after(now_ms)
            cursors.save(db, [trigger.head])
            skips.forget_future(db, key, now_ms, schedule.calendar.before(now_ms + 1) or now_ms)


def skipped_tasks(db: Database, now_ms: int) -> list[Key]:
    """Return the Tasks that have such a Skip."""
    rows = db.rows(
        """
        SELECT DISTINCT project_id, task_id FROM skips {index:skips_by_age}
        WHERE NOT protected AND last_ms > $now_ms AND reason = 'blackout'
        """,
        now_ms=now_ms,
    )
    return [(row["project_id"], row["task_id"]) for row in rows]
