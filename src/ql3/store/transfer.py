"""Copies a SQLite deployment's rows into a cluster.

Every table is copied unless it is named here, so that a new table cannot be forgotten.
"""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from ql3.deployment.folder import Deployment
from ql3.model.errors import Conflict
from ql3.store import logs
from ql3.store.audit import Event
from ql3.store.database import Result, columns
from ql3.store.dialects.sqlite import Sqlite

if TYPE_CHECKING:
    from ql3.store.dialects.postgres import Postgres

_LEFT_BEHIND = {"credentials", "logins", "lockouts", "keys", "nodes"}
_COPIED_IN_PART = {"audit", "facts", "log_chunks"}
_REVISIONS = {"task_revisions", "trigger_revisions"}
_MERGED = {"projects", "users", "bindings"}
"""Even an empty cluster has rows in these, and keeps them."""


def copy(old: Sqlite, db: "Postgres", source: Deployment) -> int:
    """Copy a stopped deployment into an empty cluster, and return the number of Runs."""
    _lock_empty_cluster(db)
    _check_no_job_runs(old)
    # The cluster has audit rows already, so it gives these new sequence numbers.
    for batch in old.batches(f"SELECT {columns(Event)} FROM audit ORDER BY sequence"):
        db.insert_values("audit", batch.names, batch.rows)
    serials = old.serials()
    for table in _tables_to_copy(old):
        on_conflict = "ON CONFLICT DO NOTHING" if table in _MERGED else ""
        for batch in _batches(old, table):
            db.insert_values(table, batch.names, batch.rows, on_conflict)
        if serials.get(table):
            db.continue_serial(table, serials[table])
    _copy_facts(old, db)
    _copy_logs(old, db, source)
    return int(old.value("SELECT count(*) FROM runs"))


def _batches(old: Sqlite, table: str) -> Iterator[Result]:
    """Yield a table's rows, in a form that PostgreSQL takes.

    Damaged history may hold any bytes. What is no text is replaced, and it stays damaged.
    """
    if table not in _REVISIONS:
        yield from old.batches(f"SELECT * FROM {table}")
        return
    names = old.values(
        "SELECT name FROM pragma_table_info($table) WHERE name <> 'content'", table=table
    )
    sql = f"SELECT CAST(content AS BLOB) AS content, {', '.join(names)} FROM {table}"
    for batch in old.batches(sql):
        yield batch._replace(rows=[(_as_text(content), *others) for content, *others in batch.rows])


def _as_text(content: bytes) -> str:
    return content.decode(errors="replace").replace("\0", "\N{REPLACEMENT CHARACTER}")


def _lock_empty_cluster(db: "Postgres") -> None:
    db.execute("LOCK TABLE tasks, variables, channels IN EXCLUSIVE MODE")
    in_use = db.value(
        """
        SELECT EXISTS (SELECT 1 FROM tasks)
            OR EXISTS (SELECT 1 FROM variables)
            OR EXISTS (SELECT 1 FROM channels)
        """
    )
    if in_use:
        raise Conflict(
            "the cluster has Tasks, Variables or channels already, and only an empty one can adopt"
        )


def _check_no_job_runs(old: Sqlite) -> None:
    running = old.value("SELECT count(*) FROM attempts WHERE finished_at_ms IS NULL")
    if running:
        raise Conflict(
            "{count} jobs of the deployment are still running; try again when they have ended",
            count=running,
        )


def _tables_to_copy(old: Sqlite) -> list[str]:
    """Return the tables that are copied whole, each after those that it refers to."""
    parents = {table: old.parents(table) for table in old.tables()}
    excluded = _LEFT_BEHIND | _COPIED_IN_PART
    return [table for table in TopologicalSorter(parents).static_order() if table not in excluded]


def _copy_facts(old: Sqlite, db: "Postgres") -> None:
    """Copy the facts about the data. Those about the schema and signing in are the cluster's."""
    for batch in old.batches(
        "SELECT name, value FROM facts WHERE name NOT IN ('schema', 'oldest_reader', 'link_used')"
    ):
        overwrite = "ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        db.insert_values("facts", batch.names, batch.rows, overwrite)


def _copy_logs(old: Sqlite, db: "Postgres", source: Deployment) -> None:
    """Put the deployment's log files into the database, where a cluster keeps its logs."""
    for batch in old.batches(
        "SELECT run_id, number FROM attempts WHERE log_bytes > 0 AND NOT log_expired"
    ):
        for attempt in batch.rows:
            logs.ship(db, source, attempt)
