"""Runs: creating, cancelling and reading them. Callers that write hold the Task's head."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from ql3.model.errors import NotFound
from ql3.model.fields import Record
from ql3.model.runs.run import ActiveRun, Attempt, NewRun, Run, RunState, StopReason
from ql3.store.database import Database, Key, build, columns

_UNFINISHED = "FROM {keys} {join_keys runs task_id runs_unfinished} WHERE t.finished_at_ms IS NULL"
_LATEST = """FROM {keys} CROSS JOIN runs t {by runs_of_task} WHERE t.project_id = k.project_id AND t.task_id = k.id
    AND t.run_id > coalesce((SELECT run_id FROM runs {by runs_of_task}
        WHERE project_id = k.project_id AND task_id = k.id ORDER BY run_id DESC LIMIT 1 OFFSET ?), 0)"""
RUNNING = "FROM attempts a {by attempts_running} CROSS JOIN runs t WHERE a.finished_at_ms IS NULL AND t.run_id = a.run_id"
_RECENT = 1000


class RunMark(Record):
    run_id: int
    state: RunState
    created_at_ms: int


def admit(db: Database, runs: list[NewRun]) -> int:
    """The unique key turns a due time that already has its Run into a no-op."""
    return db.insert(
        "runs", runs, "ON CONFLICT (project_id, trigger_id, scheduled_for_ms) DO NOTHING"
    )


def start(db: Database, run: NewRun) -> Run:
    values = msgspec.structs.astuple(run)
    sql = f"INSERT INTO runs ({columns(NewRun)}) VALUES ({', '.join('?' * len(values))}) RETURNING run_id"
    return get(db, run.project_id, db.value(sql, *values))


def unfinished(db: Database, task_keys: Iterable[Key]) -> defaultdict[Key, list[ActiveRun]]:
    found = defaultdict(list)
    sql = f"SELECT t.project_id, t.task_id, t.run_id, t.trigger_id, t.state {_UNFINISHED}"
    for row in sorted(db.query(sql, list(task_keys))):
        found[row[:2]].append(ActiveRun(*row[2:]))
    return found


def cancel(db: Database, run_ids: list[int], reason: StopReason, now_ms: int) -> None:
    """A waiting Run ends here. For a running one this is the intent, on which its node acts."""
    if run_ids:
        mine = "run_id IN {numbers} AND finished_at_ms IS NULL"
        db.execute(
            f"UPDATE runs SET stop_reason = ? WHERE {mine} AND stop_reason IS NULL", reason, run_ids
        )
        sql = f"UPDATE runs SET state = 'cancelled', finished_at_ms = ? WHERE {mine} AND state <> 'running'"
        db.execute(sql, now_ms, run_ids)


def cancel_waiting(db: Database, task_keys: Iterable[Key], reason: StopReason, now_ms: int) -> None:
    rows = db.query(f"SELECT t.run_id {_UNFINISHED} AND t.state <> 'running'", list(task_keys))
    cancel(db, [run_id for (run_id,) in rows], reason, now_ms)


def release_from_future(db: Database, now_ms: int) -> None:
    """Let Runs start whose waiting time was set by a clock that ran ahead."""
    ahead = """finished_at_ms IS NULL AND state <> 'running'
        AND coalesce(started_at_ms, created_at_ms) > ? AND not_before_ms > ?"""
    if db.value(f"SELECT 1 FROM runs WHERE {ahead} LIMIT 1", now_ms, now_ms):
        db.execute(f"UPDATE runs SET not_before_ms = ? WHERE {ahead}", now_ms, now_ms, now_ms)


def get(db: Database, project_id: str, run_id: int) -> Run:
    if run := db.first(Run, "FROM runs t WHERE run_id = ? AND project_id = ?", run_id, project_id):
        return run
    raise NotFound(f"there is no Run {run_id}; see `ql3 run list`")


def page(
    db: Database,
    project_id: str,
    task_id: str | None,
    state: RunState | None,
    before: int,
    limit: int,
) -> list[Run]:
    """Newest first. A state that is common fills the page from the recent Runs, and a rare one has a short index."""
    # Hiding a column from the planner keeps it off that column's indexes. The primary key is already in order.
    hidden = "t.project_id || '' = ?" + " AND t.task_id || '' = ?" * (task_id is not None)
    own = "t.project_id = ?" + " AND t.task_id = ?" * (task_id is not None)
    scope = [project_id] if task_id is None else [project_id, task_id]
    walk = (
        f"FROM runs t WHERE {hidden}"
        if task_id is None
        else f"FROM runs t {{by runs_of_task}} WHERE {own}"
    )
    newest = "AND t.run_id < ? ORDER BY t.run_id DESC LIMIT ?"
    if state is None:
        return db.select(Run, f"{walk} {newest}", *scope, before, limit)
    floor = (
        0
        if state == "succeeded"
        else db.value(f"SELECT t.run_id {walk} {newest} OFFSET ?", *scope, before, 1, _RECENT)
    )
    found = db.select(
        Run,
        f"{walk} AND t.state || '' = ? AND t.run_id >= ? {newest}",
        *scope,
        state,
        floor or 0,
        before,
        limit,
    )
    if not floor or len(found) == limit:
        return found
    if state == "running":
        rare = f"{RUNNING} AND {hidden}"
    elif state in ("queued", "retry_wait"):
        rare = f"FROM runs t {{by runs_unfinished}} WHERE t.finished_at_ms IS NULL AND {own}"
        newest = newest.replace("t.run_id", "t.run_id + 0")
    else:
        rare = f"FROM runs t WHERE {hidden}"
    return found + db.select(
        Run, f"{rare} AND t.state = ? {newest}", *scope, state, floor, limit - len(found)
    )


def latest(db: Database, task_keys: Iterable[Key], count: int) -> defaultdict[Key, list[Run]]:
    """The newest Runs of each Task, newest first."""
    found = defaultdict(list)
    for run in sorted(db.select(Run, _LATEST, list(task_keys), count), key=lambda run: -run.run_id):
        found[run.project_id, run.task_id].append(run)
    return found


def marks(db: Database, task_keys: Iterable[Key], count: int) -> defaultdict[Key, list[RunMark]]:
    """The same Runs in brief. A list of Tasks shows thousands, and reading them whole would be most of its cost."""
    found = defaultdict(list)
    sql = f"SELECT {columns(RunMark, 't')}, k.project_id, k.id {_LATEST}"
    for row in sorted(db.query(sql, list(task_keys), count), reverse=True):
        found[row[-2:]].append(RunMark(*row[:-2]))
    return found


def of_trigger(db: Database, key: Key, until_ms: int) -> Run | None:
    """The Run with the latest due time up to `until_ms`."""
    rest = "FROM runs t WHERE project_id = ? AND trigger_id = ? AND scheduled_for_ms <= ?"
    return db.first(Run, f"{rest} ORDER BY scheduled_for_ms DESC LIMIT 1", *key, until_ms)


def log_sizes(db: Database, run_ids: list[int]) -> dict[int, int]:
    return dict(
        db.query(
            "SELECT run_id, log_bytes FROM attempts WHERE run_id IN {numbers} ORDER BY number",
            run_ids,
        )
    )


def attempts(db: Database, run_id: int) -> list[Attempt]:
    rows = db.query(
        f"SELECT {columns(Attempt)} FROM attempts WHERE run_id = ? ORDER BY number", run_id
    )
    return [build(Attempt, (*row[:-1], msgspec.json.decode(row[-1]))) for row in rows]
