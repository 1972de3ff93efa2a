"""Reads Runs, and stores their progress. A caller that writes holds the Task's head."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from ql3.model.errors import NotFound
from ql3.model.fields import Record
from ql3.model.runs.run import (
    FAILURES,
    Attempt,
    Followed,
    Run,
    RunState,
    StopReason,
    UnfinishedRun,
    shown_state,
)
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.heads import Stored
from ql3.store import messages
from ql3.store.database import Database, Key, NamedRow, from_row


class RunMark(Record):
    """A Run in brief, for lists of Tasks."""

    run_id: int
    state: RunState
    created_at_ms: int
    stop_reason: StopReason | None = None
    attempt: int = 0
    """The number of its newest Attempt. Without one, it has no log."""

    @property
    def shown_state(self) -> str:
        """Return the word for its state that people see."""
        return shown_state(self.state, self.stop_reason)


class Activity(Record):
    """How many Runs a Task has under way."""

    running: int = 0
    stopping: int = 0
    """They still run, and have been asked to stop. `running` leaves them out."""
    waiting: int = 0
    """They are queued, or between retries."""
    running_run_id: int | None = None
    """The newest of those that are running or stopping."""


class _Progress(msgspec.Struct, kw_only=True):
    """The columns of `runs` that change when an Attempt or the Run ends."""

    run_id: int
    state: RunState
    failures: int
    not_before_ms: int
    started_at_ms: int | None
    finished_at_ms: int | None
    concluded_at_ms: int | None
    exit_code: int | None
    error: str | None
    error_parts: str | None


def run_from_row(row: NamedRow) -> Run:
    """Build a Run from a whole row of `runs`."""
    for column in ("parameters", "given_parameters"):
        row[column] = msgspec.json.decode(row[column]) if row[column] else {}
    if row["followed"]:
        row["followed"] = msgspec.json.decode(row["followed"], type=Followed)
    row["error"] = messages.from_columns(row["error"], row["error_parts"])
    row["locks"] = row["locks"].split(",") if row["locks"] else []
    row["retry_of"] = row["parent_run_id"] if row["cause"] == "retry" else None
    return from_row(Run, row)


def find(db: Database, project_id: str, run_id: int) -> Run | None:
    """Return a Run of this Project, or None."""
    rows = db.rows(
        "SELECT * FROM runs WHERE run_id = $run_id AND project_id = $project_id",
        run_id=run_id,
        project_id=project_id,
    )
    return run_from_row(rows[0]) if rows else None


def get(db: Database, project_id: str, run_id: int) -> Run:
    """Return a Run of this Project, or raise `NotFound`."""
    run = find(db, project_id, run_id)
    if run is None:
        raise NotFound("there is no Run {run}; see `ql3 run list`", run=run_id)
    return run


def by_ids(db: Database, run_ids: list[int]) -> list[Run]:
    """Return those of the Runs that history holds, oldest first."""
    rows = db.rows(
        "SELECT * FROM runs WHERE run_id {in_list:run_ids} ORDER BY run_id", run_ids=run_ids
    )
    return [run_from_row(row) for row in rows]


def after_takeovers(db: Database, run_id: int) -> int:
    """Return the id of the Run that has this one's work: itself, or the last to take it over."""
    while successor_id := db.value(
        """
        SELECT s.run_id
        FROM runs t
        {lookup: runs s ON s.run_id = t.taken_over_by}
        WHERE t.run_id = $run_id
        """,
        run_id=run_id,
    ):
        run_id = successor_id
    return run_id


def waiting(db: Database, task_keys: Iterable[Key]) -> list[Run]:
    """Return the Runs of these Tasks that are queued or between retries, oldest first."""
    rows = db.rows(
        """
        SELECT t.*
        FROM {keys:tasks}
        {lookup: runs t {index:runs_unfinished}
            ON t.project_id = k.project_id AND t.task_id = k.id AND t.finished_at_ms IS NULL}
        ORDER BY t.run_id
        """,
        tasks=list(task_keys),
    )
    return [run_from_row(row) for row in rows if row["state"] != "running"]


def unfinished(db: Database, task_keys: Iterable[Key]) -> defaultdict[Key, list[UnfinishedRun]]:
    """Return the Runs of each Task that wait or run, oldest first."""
    rows = db.rows(
        """
        SELECT t.project_id, t.task_id, t.run_id, t.state, t.backfill_id,
            coalesce(t.trigger_id, t.inherited_trigger_id) AS trigger_id
        FROM {keys:tasks}
        {lookup: runs t {index:runs_unfinished}
            ON t.project_id = k.project_id AND t.task_id = k.id AND t.finished_at_ms IS NULL}
        ORDER BY t.run_id
        """,
        tasks=list(task_keys),
    )
    found = defaultdict(list)
    for row in rows:
        run = UnfinishedRun(
            run_id=row["run_id"],
            trigger_id=row["trigger_id"],
            state=row["state"],
            backfill_id=row["backfill_id"],
        )
        found[row["project_id"], row["task_id"]].append(run)
    return found


def with_revisions(db: Database, run_ids: list[int]) -> list[tuple[Run, Stored[Task]]]:
    """Return those of the Runs that are unfinished, oldest first, each with its Task revision."""
    rows = db.rows(
        """
        SELECT t.*, {bytes:d.content} AS task_content, {bytes:d.supplement} AS task_supplement
        FROM runs t
        {lookup: task_revisions d
            ON d.project_id = t.project_id AND d.task_id = t.task_id
                AND d.revision = t.task_revision}
        WHERE t.run_id {in_list:run_ids}
        ORDER BY t.run_id
        """,
        run_ids=run_ids,
    )
    found = []
    for row in rows:
        if row["finished_at_ms"] is None:
            run = run_from_row(row)
            identity = run.project_id, run.task_id, run.task_revision
            stored = Stored(
                kind=Task,
                identity=identity,
                content=row["task_content"],
                digest=run.task_content_digest,
                supplement=row["task_supplement"],
            )
            found.append((run, stored))
    return found


def latest(db: Database, task_keys: Iterable[Key], count: int) -> defaultdict[Key, list[Run]]:
    """Return the newest Runs of each Task, newest first."""
    rows = db.rows(
        """
        SELECT t.*
        FROM {keys:tasks}
        {lookup: runs t {index:runs_of_task}
            ON t.project_id = k.project_id AND t.task_id = k.id
                AND t.run_id > coalesce((
                    SELECT run_id FROM runs {index:runs_of_task}
                    WHERE project_id = k.project_id AND task_id = k.id
                    ORDER BY run_id DESC LIMIT 1 OFFSET $count), 0)}
        ORDER BY t.run_id DESC
        """,
        tasks=list(task_keys),
        count=count,
    )
    found = defaultdict(list)
    for run in map(run_from_row, rows):
        found[run.task_key].append(run)
    return found


def marks(db: Database, task_keys: Iterable[Key], count: int) -> defaultdict[Key, list[RunMark]]:
    """Return the same Runs as `latest`, in brief.

    A list of Tasks shows thousands, and reading them whole would be most of its cost.
    """
    rows = db.rows(
        """
        SELECT t.project_id, t.task_id, t.run_id, t.state, t.created_at_ms, t.stop_reason,
            t.attempt
        FROM {keys:tasks}
        {lookup: runs t {index:runs_of_task}
            ON t.project_id = k.project_id AND t.task_id = k.id
                AND t.run_id > coalesce((
                    SELECT run_id FROM runs {index:runs_of_task}
                    WHERE project_id = k.project_id AND task_id = k.id
                    ORDER BY run_id DESC LIMIT 1 OFFSET $count), 0)}
        ORDER BY t.run_id DESC
        """,
        tasks=list(task_keys),
        count=count,
    )
    found = defaultdict(list)
    for row in rows:
        mark = RunMark(
            run_id=row["run_id"],
            state=row["state"],
            created_at_ms=row["created_at_ms"],
            stop_reason=row["stop_reason"],
            attempt=row["attempt"],
        )
        found[row["project_id"], row["task_id"]].append(mark)
    return found


def activities(db: Database, task_keys: Iterable[Key]) -> dict[Key, Activity]:
    """Return what is under way, for those of these Tasks that have an unfinished Run."""
    rows = db.rows(
        """
        SELECT t.project_id, t.task_id,
            count(*) FILTER (WHERE t.state = 'running' AND t.stop_reason IS NULL) AS running,
            count(*) FILTER (WHERE t.state = 'running' AND t.stop_reason IS NOT NULL) AS stopping,
            count(*) FILTER (WHERE t.state <> 'running') AS waiting,
            max(t.run_id) FILTER (WHERE t.state = 'running') AS running_run_id
        FROM {keys:tasks}
        {lookup: runs t {index:runs_unfinished}
            ON t.project_id = k.project_id AND t.task_id = k.id AND t.finished_at_ms IS NULL}
        GROUP BY t.project_id, t.task_id
        """,
        tasks=list(task_keys),
    )
    return {(row["project_id"], row["task_id"]): from_row(Activity, row) for row in rows}


def of_trigger(db: Database, key: Key, until_ms: int) -> Run | None:
    """Return the Run of a Trigger's last firing up to `until_ms`.

    If that was taken over, this is the Run that has its work, with the time of the firing.
    """
    project_id, trigger_id = key
    rows = db.rows(
        """
        SELECT * FROM runs
        WHERE project_id = $project_id AND trigger_id = $trigger_id
            AND scheduled_for_ms <= $until_ms
        ORDER BY scheduled_for_ms DESC LIMIT 1
        """,
        project_id=project_id,
        trigger_id=trigger_id,
        until_ms=until_ms,
    )
    if not rows:
        return None
    fired = run_from_row(rows[0])
    if fired.taken_over_by is None:
        return fired
    run = get(db, project_id, after_takeovers(db, fired.run_id))
    run.scheduled_for_ms = fired.scheduled_for_ms
    return run


def exists_for_firing(db: Database, trigger_key: Key, at_ms: int) -> bool:
    """Tell whether a Trigger has a Run for exactly this time."""
    project_id, trigger_id = trigger_key
    found = db.value(
        """
        SELECT 1 FROM runs
        WHERE project_id = $project_id AND trigger_id = $trigger_id AND scheduled_for_ms = $at_ms
        """,
        project_id=project_id,
        trigger_id=trigger_id,
        at_ms=at_ms,
    )
    return found is not None


def free_firing_ms(db: Database, trigger_key: Key, from_ms: int) -> int:
    """Return the first time from `from_ms` on for which a Trigger has no Run."""
    while exists_for_firing(db, trigger_key, from_ms):
        from_ms += 1
    return from_ms


def attempts(db: Database, run_id: int) -> list[Attempt]:
    """Return a Run's Attempts, oldest first."""
    rows = db.rows("SELECT * FROM attempts WHERE run_id = $run_id ORDER BY number", run_id=run_id)
    return [_attempt_from_row(row) for row in rows]


def last_failures(db: Database, run_ids: list[int]) -> dict[int, Attempt]:
    """Return the newest failed Attempt of each of these Runs that has one."""
    rows = db.rows(
        "SELECT * FROM attempts WHERE run_id {in_list:run_ids} ORDER BY number", run_ids=run_ids
    )
    return {row["run_id"]: _attempt_from_row(row) for row in rows if row["state"] in FAILURES}


def _attempt_from_row(row: NamedRow) -> Attempt:
    row["variables"] = msgspec.json.decode(row["variables"])
    row["error"] = messages.from_columns(row["error"], row["error_parts"])
    return from_row(Attempt, row)


def log_sizes(db: Database, run_ids: list[int]) -> dict[int, int]:
    """Return the size of the log of each Run's newest Attempt."""
    rows = db.rows(
        "SELECT run_id, log_bytes FROM attempts WHERE run_id {in_list:run_ids} ORDER BY number",
        run_ids=run_ids,
    )
    return {row["run_id"]: row["log_bytes"] for row in rows}


def save_progress(db: Database, advanced_runs: list[Run]) -> None:
    """Store the states of Runs, with their times and results."""
    rows = [
        _Progress(
            run_id=run.run_id,
            state=run.state,
            failures=run.failures,
            not_before_ms=run.not_before_ms,
            started_at_ms=run.started_at_ms,
            finished_at_ms=run.finished_at_ms,
            concluded_at_ms=run.concluded_at_ms,
            exit_code=run.exit_code,
            error=run.error,
            error_parts=messages.to_column(run.error),
        )
        for run in advanced_runs
    ]
    columns = [name for name in _Progress.__struct_fields__ if name != "run_id"]
    db.update("runs", rows, columns=columns, key=("run_id",))


def save_takeovers(db: Database, ended_runs: list[Run]) -> None:
    """Store why Runs were stopped, and which Runs carry on their work."""
    db.update("runs", ended_runs, columns=("stop_reason", "taken_over_by"), key=("run_id",))


def any_backfill_is_unfinished(db: Database) -> bool:
    """Tell whether a Backfill may have Runs to admit. Each step of the dispatcher asks."""
    found = db.value(
        "SELECT 1 FROM backfills {index:backfills_unfinished} WHERE finished_at_ms IS NULL LIMIT 1"
    )
    return found is not None


def release_from_future(db: Database, now_ms: int) -> None:
    """Let Runs start whose waiting time was set by a clock that ran ahead."""
    # Looking first keeps an idle daemon from taking the write lock.
    run_ids = db.values(
        """
        SELECT run_id FROM runs {index:runs_waiting}
        WHERE finished_at_ms IS NULL AND state <> 'running' AND locks IS NULL
            AND not_before_ms > $now_ms AND coalesce(started_at_ms, created_at_ms) > $now_ms
        UNION ALL
        SELECT run_id FROM runs {index:runs_waiting_with_locks}
        WHERE finished_at_ms IS NULL AND state <> 'running' AND locks IS NOT NULL
            AND not_before_ms > $now_ms AND coalesce(started_at_ms, created_at_ms) > $now_ms
        """,
        now_ms=now_ms,
    )
    if run_ids:
        db.execute(
            """
            UPDATE runs SET not_before_ms = $now_ms
            WHERE run_id {in_list:run_ids} AND finished_at_ms IS NULL AND state <> 'running'
            """,
            run_ids=run_ids,
            now_ms=now_ms,
        )
