"""Brings a restored database to the present. What happened after its backup is unknown, so none of it is repeated."""

from ql3.deployment.folder import LOCAL_NODE
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.heads import schedule_of
from ql3.store import attempts, cursors, definitions, runs, skips
from ql3.store.database import Database, Key


def settle(db: Database, schemas: Schemas, now_ms: int) -> None:
    unfinished = db.query("SELECT run_id FROM runs WHERE finished_at_ms IS NULL")
    runs.cancel(db, [run_id for (run_id,) in unfinished], "restored", now_ms)
    lost = Outcome("lost", error="it was running when the backup was made")
    running = db.query("SELECT run_id, number FROM attempts WHERE finished_at_ms IS NULL")
    attempts.finish(db, schemas, LOCAL_NODE, dict.fromkeys(running, lost), now_ms)
    after: Key = ("", "")
    while page := definitions.active_triggers(db, after):
        passed = []
        for current in page:
            head = current.head
            if schedule := schedule_of(current.stored, schemas):
                passed.append(head.close("restored", schedule.calendar, now_ms))
                head.next_at_ms = schedule.calendar.after(head.settled_ms)
            after = head.project_id, head.trigger_id
        cursors.save(db, (current.head for current in page))
        skips.save(db, filter(None, passed))
    # Logs are not part of a backup, and its notices are old news.
    db.execute("UPDATE attempts SET log_expired = TRUE WHERE log_bytes > 0")
    db.execute("DELETE FROM tallies WHERE name = 'log_bytes'")
    db.execute("DELETE FROM outbox")
