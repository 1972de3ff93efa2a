"""Copies a SQLite deployment's rows into a cluster. Credentials, passwords, peppers and nodes stay behind."""

from typing import TYPE_CHECKING

from ql3.deployment.folder import Deployment
from ql3.model.errors import Conflict
from ql3.store import logs, schema
from ql3.store.audit import Event
from ql3.store.database import columns
from ql3.store.dialects.sqlite import Sqlite

if TYPE_CHECKING:
    from ql3.store.dialects.postgres import Postgres

_MERGED = ("projects", "users", "bindings")
# Parents come before the rows that refer to them.
_COPIED = (
    *(
        "task_revisions",
        "tasks",
        "trigger_revisions",
        "triggers",
        "runs",
        "attempts",
        "failing",
        "skips",
        "tallies",
    ),
    *("variables", "variable_versions", "channels", "outbox", "alerts", "adoptions"),
)


def copy(old: Sqlite, db: "Postgres", source: Deployment) -> int:
    """Returns the number of Runs."""
    db.execute("LOCK TABLE tasks, variables, channels IN EXCLUSIVE MODE")
    if any(
        db.value(f"SELECT 1 FROM {table} LIMIT 1") for table in ("tasks", "variables", "channels")
    ):
        raise Conflict(
            "the cluster has Tasks, Variables or channels already, and only an empty one can adopt"
        )
    if running := old.value("SELECT count(*) FROM attempts WHERE finished_at_ms IS NULL"):
        raise Conflict(
            f"{running} jobs of the deployment are still running; try again when they have ended"
        )
    for names, rows in old.pages("audit", columns(Event)):
        db.insert_rows("audit", names, rows)
    for table in (*_MERGED, *_COPIED):
        for names, rows in old.pages(table):
            db.insert_rows(table, names, rows, "ON CONFLICT DO NOTHING" * (table in _MERGED))
    db.continue_serial("runs", "run_id")
    db.continue_serial("outbox", "message_id")
    schema.set_fact(db, "entry_id", schema.fact(old, "entry_id"))
    schema.set_fact(db, "history_from_ms", schema.fact(old, "history_from_ms"))
    for _, rows in old.pages("attempts WHERE log_bytes > 0 AND NOT log_expired", "run_id, number"):
        for attempt in rows:
            logs.ship(db, source, attempt)
    return int(old.value("SELECT count(*) FROM runs"))
