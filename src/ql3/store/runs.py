"""Runs: creating, cancelling and reading them. Callers that write hold the Task's head."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from ql3.model.errors import NotFound
from ql3.model.fields import Record
from ql3.model.runs import ActiveRun, Attempt, NewRun, Run, RunState, StopReason
from ql3.store.database import Database, Key, build, columns

_UNFINISHED = """FROM {keys} CROSS JOIN runs t {by runs_unfinished}
    WHERE t.project_id = k.project_id AND t.task_id = k.id AND t.finished_at_ms IS NULL"""
_LATEST = """FROM {keys} CROSS JOIN runs t WHERE t.run_id IN (SELECT run_id FROM runs {by runs_of_task}
    WHERE project_id = k.project_id AND task_id = k.id ORDER BY run_id DESC LIMIT ?)"""


class RunMark(Record):
    run_id: int
    state: RunState
    created_at_ms: int


def admit(db: Database, runs: list[NewRun]) -> int:
    """The unique key turns a due time that already has its Run into a no-op."""
    return db.insert("runs", runs, "ON CONFLICT (project_id, trigger_id, scheduled_for_ms) DO NOTHING")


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
        db.execute(f"UPDATE runs SET stop_reason = ? WHERE {mine} AND stop_reason IS NULL", reason, run_ids)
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
    db: Database, project_id: str, task_id: str | None, state: RunState | None, before: int, limit: int
) -> list[Run]:
    """Newest first."""
    # Hiding the Project from the planner makes it walk the primary key, which is already in order.
    rest, parameters = "FROM runs t WHERE project_id || '' = ?", [project_id]
    if state in ("queued", "running", "retry_wait"):
        rest = "FROM runs t {by runs_unfinished} WHERE finished_at_ms IS NULL AND project_id = ?"
    elif task_id is not None:
        rest = "FROM runs t {by runs_of_task} WHERE project_id = ?"
    for column, value in (("task_id", task_id), ("state", state)):
        if value is not None:
            rest += f" AND {column} = ?"
            parameters.append(value)
    return db.select(Run, f"{rest} AND run_id < ? ORDER BY run_id DESC LIMIT ?", *parameters, before, limit)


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
    return dict(db.query("SELECT run_id, log_bytes FROM attempts WHERE run_id IN {numbers} ORDER BY number", run_ids))


def attempts(db: Database, run_id: int) -> list[Attempt]:
    rows = db.query(f"SELECT {columns(Attempt)} FROM attempts WHERE run_id = ? ORDER BY number", run_id)
    return [build(Attempt, (*row[:-1], msgspec.json.decode(row[-1]))) for row in rows]
