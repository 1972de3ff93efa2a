"""Attempts that are running: claiming a Run for a node, and finding a node's Attempts again."""

from typing import NamedTuple

import msgspec

from ql3.model.runs.run import Containment, Outcome, Run
from ql3.store import counters, messages, usage
from ql3.store.database import Database, encode

AttemptKey = tuple[int, int]
"""A Run's id, and the Attempt's number in it."""


class Running(NamedTuple):
    """An Attempt that the database shows as running."""

    run_id: int
    number: int
    stop_requested: bool
    project_id: str
    task_id: str
    obstacle: str | None
    """Why its job cannot be stopped, if that has been recorded."""

    @property
    def key(self) -> AttemptKey:
        """Return the Run's id and the Attempt's number."""
        return self.run_id, self.number


class Claim(msgspec.Struct, kw_only=True):
    """A Run that gets its next Attempt, and what that job is given."""

    run: Run
    variables: dict[str, int] = {}
    """The version of each Variable."""
    containment: Containment | None = None


class _NewAttempt(msgspec.Struct, kw_only=True):
    run_id: int
    number: int
    node: str
    started_at_ms: int
    variables: str
    containment: Containment | None


class _ClaimedRun(msgspec.Struct, kw_only=True):
    """A Run as a claim leaves it. How its last Attempt ended stays with that Attempt alone."""

    run_id: int
    state: str = "running"
    attempt: int
    started_at_ms: int | None
    exit_code: int | None = None
    error: str | None = None
    error_parts: str | None = None


_CLAIMED_COLUMNS = [name for name in _ClaimedRun.__struct_fields__ if name != "run_id"]


def running(db: Database, node: str) -> list[Running]:
    """Return the Attempts that are running on a node."""
    rows = db.rows(
        """
        SELECT a.run_id, a.number, r.stop_reason, r.project_id, r.task_id, r.error
        FROM attempts a {index:attempts_running}
        {lookup: runs r ON r.run_id = a.run_id}
        WHERE a.finished_at_ms IS NULL AND a.node = $node
        """,
        node=node,
    )
    return [
        Running(
            run_id=row["run_id"],
            number=row["number"],
            stop_requested=row["stop_reason"] is not None,
            project_id=row["project_id"],
            task_id=row["task_id"],
            obstacle=row["error"],
        )
        for row in rows
    ]


def ignoring_fence(db: Database, node: str) -> list[int]:
    """Return the ids of a node's running Runs whose supervisor is of release 0.1.0."""
    return db.values(
        """
        SELECT run_id FROM attempts {index:attempts_running}
        WHERE finished_at_ms IS NULL AND node = $node AND ignores_fence
        """,
        node=node,
    )


def begin(db: Database, node: str, claims: list[Claim], now_ms: int) -> None:
    """Give each Run its next Attempt."""
    new_attempts = [
        _NewAttempt(
            run_id=claim.run.run_id,
            number=claim.run.attempt + 1,
            node=node,
            started_at_ms=now_ms,
            variables=encode(claim.variables),
            containment=claim.containment,
        )
        for claim in claims
    ]
    db.insert("attempts", new_attempts)
    claimed_runs = [
        _ClaimedRun(run_id=attempt.run_id, attempt=attempt.number, started_at_ms=now_ms)
        for attempt in new_attempts
    ]
    db.update("runs", claimed_runs, columns=_CLAIMED_COLUMNS, key=("run_id",))


def take_back(db: Database, before: list[Run]) -> list[AttemptKey]:
    """Undo the claims of Runs that never reached the runner, and return the Attempts removed.

    `before` has the Runs as they were. It leaves out those that have been asked to stop since, and
    those whose Tasks have changed. No row is locked, so this is for SQLite alone.
    """
    unchanged_ids = db.values(
        """
        SELECT r.run_id FROM runs r
        {lookup: tasks t ON t.project_id = r.project_id AND t.task_id = r.task_id}
        WHERE r.run_id {in_list:run_ids} AND r.state = 'running' AND r.stop_reason IS NULL
            AND r.task_revision = t.revision
        """,
        run_ids=[run.run_id for run in before],
    )
    db.execute(
        "DELETE FROM attempts WHERE run_id {in_list:run_ids} AND finished_at_ms IS NULL",
        run_ids=unchanged_ids,
    )
    restored = [
        _ClaimedRun(
            run_id=run.run_id,
            state=run.state,
            attempt=run.attempt,
            started_at_ms=run.started_at_ms,
            exit_code=run.exit_code,
            error=run.error,
            error_parts=messages.to_column(run.error),
        )
        for run in before
        if run.run_id in unchanged_ids
    ]
    db.update("runs", restored, columns=_CLAIMED_COLUMNS, key=("run_id",))
    return [(run.run_id, run.attempt + 1) for run in restored]


def maybe_standing_by(db: Database) -> set[int]:
    """Return the ids of the Runs of a node's last claim, if that went beyond its slots.

    Only the daemon knows which of them have started, until its next commit.
    """
    run_ids = db.values(
        """
        SELECT t.run_id FROM (
            SELECT o.node, max(o.started_at_ms) AS claimed_at_ms
            FROM attempts o {index:attempts_running}
            {lookup: nodes n ON n.name = o.node}
            WHERE o.finished_at_ms IS NULL
            GROUP BY o.node, n.concurrency, n.started_at_ms
            HAVING count(*) > n.concurrency AND max(o.started_at_ms) >= n.started_at_ms
        ) latest
        {lookup: attempts t {index:attempts_running} ON t.finished_at_ms IS NULL
            AND t.node = latest.node AND t.started_at_ms = latest.claimed_at_ms}
        """
    )
    return set(run_ids)


def record_obstacle(db: Database, attempt: AttemptKey, obstacle: str | None) -> None:
    """Say why a running Attempt's job cannot be stopped. A running Run has no other error."""
    run_id, number = attempt
    db.execute(
        """
        UPDATE runs SET error = $error, error_parts = $error_parts
        WHERE run_id = $run_id AND attempt = $number AND state = 'running'
        """,
        error=obstacle,
        error_parts=messages.to_column(obstacle),
        run_id=run_id,
        number=number,
    )


def awaits_late_report(db: Database, node: str, attempt: AttemptKey) -> bool:
    """Tell whether a node's Attempt was given up as lost, and its real end is not yet noted."""
    run_id, number = attempt
    found = db.value(
        """
        SELECT 1 FROM attempts
        WHERE run_id = $run_id AND number = $number AND node = $node
            AND state = 'lost' AND late_state IS NULL
        """,
        run_id=run_id,
        number=number,
        node=node,
    )
    return found is not None


def report_late(db: Database, node: str, attempt: AttemptKey, outcome: Outcome) -> None:
    """Note how an Attempt that was given up as lost really ended. Its Run stays as it is."""
    run_id, number = attempt
    usage.forget(db, run_id)
    rows = db.rows(
        """
        SELECT r.project_id, CASE WHEN a.log_expired THEN 0 ELSE a.log_bytes END AS counted_bytes
        FROM attempts a
        JOIN runs r ON r.run_id = a.run_id
        WHERE a.run_id = $run_id AND a.number = $number
        """,
        run_id=run_id,
        number=number,
    )
    growth = {
        (row["project_id"], counters.LOG_BYTES): outcome.log_bytes - row["counted_bytes"]
        for row in rows
    }
    counters.add(db, node, growth)
    db.execute(
        """
        UPDATE attempts
        SET late_state = $state, late_exit_code = $exit_code,
            log_bytes = $log_bytes, log_dropped_bytes = $log_dropped_bytes,
            log_expired = FALSE, log_removal = NULL
        WHERE run_id = $run_id AND number = $number
        """,
        state=outcome.state,
        exit_code=outcome.exit_code,
        log_bytes=outcome.log_bytes,
        log_dropped_bytes=outcome.log_dropped_bytes,
        run_id=run_id,
        number=number,
    )


def must_yield(db: Database, run_id: int) -> bool:
    """Tell whether the job of a Run that was given up as lost should be stopped.

    It should if someone asked for that, if it must not overlap, since its Task or another with its
    lock may start at any moment, or if its Task has since got a Run that must not.
    """
    found = db.value(
        """
        SELECT 1 FROM runs t
        WHERE t.run_id = $run_id AND (
            t.stop_reason IS NOT NULL OR t.exclusive OR t.locks IS NOT NULL OR EXISTS (
                SELECT 1 FROM runs o {index:runs_unfinished}
                WHERE o.project_id = t.project_id AND o.task_id = t.task_id
                    AND o.finished_at_ms IS NULL AND (o.exclusive OR o.locks IS NOT NULL)
            )
        )
        """,
        run_id=run_id,
    )
    return found is not None
