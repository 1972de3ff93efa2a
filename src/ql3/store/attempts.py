"""Attempts: claiming a waiting Run for a node, and recording how the try ended."""

from collections import Counter
from typing import NamedTuple

from ql3.model import findings
from ql3.model.errors import Ql3Error
from ql3.model.runs.run import FAILURES, Outcome, Run, state_after
from ql3.model.schedules.schedule_kinds import ENDINGS, ending_event
from ql3.model.tasks.commands import Command
from ql3.model.tasks.definitions import Schemas, Task
from ql3.model.tasks.heads import Stored
from ql3.model.units import SECOND
from ql3.store import counters, cursors, definitions, health, notices, runs
from ql3.store.database import Database, Key, build, columns, encode

_WAITING = "r.finished_at_ms IS NULL AND r.state <> 'running' AND (r.node_label IS NULL OR r.node_label IN {texts})"


class Running(NamedTuple):
    run_id: int
    number: int
    stop_requested: bool
    project_id: str
    task_id: str

    @property
    def key(self) -> tuple[int, int]:
        return self.run_id, self.number


def running(db: Database, node: str) -> list[Running]:
    rows = db.query(
        "SELECT a.run_id, a.number, r.stop_reason, r.project_id, r.task_id"
        " FROM attempts a {by attempts_running} CROSS JOIN runs r"
        " WHERE a.finished_at_ms IS NULL AND a.node = ? AND r.run_id = a.run_id",
        node,
    )
    return [
        Running(run_id, number, reason is not None, *task) for run_id, number, reason, *task in rows
    ]


def startable(
    db: Database,
    labels: list[str],
    now_ms: int,
    limit: int,
    only: int | None,
    *,
    lock: bool = False,
) -> list[tuple[int, Key]]:
    """Waiting Runs whose time has come and whose Task has room, oldest first, with their Tasks.

    With `lock` it passes over the Tasks that others hold, so that their Runs do not block the rest of the queue.
    """
    rows = db.query(
        f"""SELECT r.run_id, r.project_id, r.task_id FROM runs r {{by runs_waiting}} CROSS JOIN tasks t
        WHERE {_WAITING} AND r.not_before_ms <= ? AND r.run_id = coalesce(?, r.run_id)
            AND t.project_id = r.project_id AND t.task_id = r.task_id
            AND NOT (r.exclusive AND EXISTS (SELECT 1 FROM runs o {{by runs_unfinished}}
                WHERE o.project_id = r.project_id AND o.task_id = r.task_id
                    AND o.finished_at_ms IS NULL AND o.state = 'running'))
        ORDER BY r.not_before_ms, r.run_id LIMIT ? {"{for_update} {skip_locked}" * lock}""",
        *(labels, now_ms, only, limit),
    )
    return [(row[0], row[1:]) for row in rows]


def next_start_ms(db: Database, labels: list[str], now_ms: int) -> int | None:
    sql = f"""SELECT r.not_before_ms FROM runs r {{by runs_waiting}} WHERE {_WAITING} AND r.not_before_ms > ?
        ORDER BY r.not_before_ms LIMIT 1"""
    found: int | None = db.value(sql, labels, now_ms)
    return found


def _with_tasks(db: Database, run_ids: list[int]) -> list[tuple[Run, Stored[Task]]]:
    rows = db.query(
        f"""SELECT {columns(Run, "t")}, {{utf8 d.content}} FROM runs t CROSS JOIN task_revisions d
        WHERE t.run_id IN {{numbers}} AND t.finished_at_ms IS NULL
            AND d.project_id = t.project_id AND d.task_id = t.task_id AND d.revision = t.task_revision
        ORDER BY t.run_id""",
        run_ids,
    )
    return [(build(Run, row), Stored(Task, row[:3], row[-1], row[3])) for row in rows]


def claimable(db: Database, wanted: list[tuple[int, Key]]) -> list[tuple[Run, Stored[Task]]]:
    """Lock the Runs' Tasks, and return those of the Runs that may still start."""
    locked = definitions.lock_free_tasks(db, {key for _, key in wanted})
    active = runs.unfinished(db, locked)
    busy = {
        key for key, others in active.items() if any(other.state == "running" for other in others)
    }
    found = []
    for run, task in _with_tasks(db, [run_id for run_id, key in wanted if key in locked]):
        key = run.project_id, run.task_id
        if run.state != "running" and not (run.exclusive and key in busy):
            busy.add(key)
            found.append((run, task))
    return found


def begin(db: Database, node: str, claims: list[tuple[Run, dict[str, int]]], now_ms: int) -> None:
    """Give each Run its next Attempt, with the versions of the Variables that it receives."""
    rows = [
        (run.run_id, run.attempt + 1, node, now_ms, encode(versions)) for run, versions in claims
    ]
    db.insert_rows("attempts", "run_id, number, node, started_at_ms, variables", rows)
    changes = [("running", run.attempt + 1, now_ms, run.run_id) for run, _ in claims]
    db.update_rows("runs", "state, attempt, started_at_ms", "run_id", changes)


def finish(
    db: Database, schemas: Schemas, node: str, outcomes: dict[tuple[int, int], Outcome], now_ms: int
) -> list[tuple[int, int]]:
    """Record the outcomes of (Run, number) pairs, with all that follows: retries, chains and notices.

    Returns those that it recorded. The others had ended already.
    """
    run_ids = [run_id for run_id, _ in outcomes]
    tasks = db.query(
        "SELECT DISTINCT project_id, task_id FROM runs WHERE run_id IN {numbers}", run_ids
    )
    events = [
        (project_id, ending_event(task_id, on)) for project_id, task_id in tasks for on in ENDINGS
    ]
    followers = {(head.project_id, head.task_id) for head in cursors.awaiting(db, events)}
    heads = definitions.lock_tasks(db, [*tasks, *followers])

    ended: list[tuple[Run, Outcome, Command | None]] = []
    for run, task in _with_tasks(db, run_ids):
        if run.state == "running" and (outcome := outcomes.get((run.run_id, run.attempt))):
            ended.append((run, outcome, _command(schemas, task)))
    _end_attempts(db, ended, now_ms)
    counts: Counter[Key] = Counter()
    for run, outcome, command in ended:
        current = heads[run.project_id, run.task_id].revision == run.task_revision
        _advance(run, outcome, command, current, now_ms)
        counts.update(counters.of_attempt(run, outcome))
    names = "state, failures, not_before_ms, started_at_ms, finished_at_ms, exit_code, error"
    rows = [
        (*(getattr(run, name) for name in names.split(", ")), run.run_id) for run, _, _ in ended
    ]
    db.update_rows("runs", names, "run_id", rows)
    counters.add(db, node, counts)

    judged = [each for each in ended if each[0].state in ("succeeded", *FAILURES)]
    health.record_verdicts(db, [run for run, _, _ in judged])
    if followers:
        _arm_followers(db, [run for run, _, _ in judged], set(heads), now_ms)
    notices.report(db, [alert for each in judged if (alert := _alert(*each))], now_ms)
    for run, outcome, _ in ended:
        notices.pass_on(db, run.project_id, outcome.messages)
    return [(run.run_id, run.attempt) for run, _, _ in ended]


def awaits_late_report(db: Database, node: str, attempt: tuple[int, int]) -> bool:
    sql = "SELECT 1 FROM attempts WHERE run_id = ? AND number = ? AND node = ? AND state = 'lost' AND late_state IS NULL"
    return bool(db.value(sql, *attempt, node))


def report_late(db: Database, node: str, attempt: tuple[int, int], outcome: Outcome) -> None:
    """Note how an Attempt that was given up as lost really ended. Its Run stays as it is."""
    mine = "a.run_id = ? AND a.number = ?"
    counted = "CASE WHEN a.log_expired THEN 0 ELSE a.log_bytes END"
    sql = f"SELECT r.project_id, {counted} FROM attempts a CROSS JOIN runs r WHERE {mine} AND r.run_id = a.run_id"
    for project_id, log_bytes in db.query(sql, *attempt):
        counters.add(db, node, {(project_id, counters.LOG_BYTES): outcome.log_bytes - log_bytes})
    changes = "late_state = ?, late_exit_code = ?, log_bytes = ?, log_expired = FALSE"
    db.execute(
        f"UPDATE attempts AS a SET {changes} WHERE {mine}",
        outcome.state,
        outcome.exit_code,
        outcome.log_bytes,
        *attempt,
    )


def must_yield(db: Database, run_id: int) -> bool:
    """Whether a job that was given up as lost was asked to stop, or would overlap another that its Task forbids."""
    sql = """SELECT 1 FROM runs t WHERE t.run_id = ? AND (t.stop_reason IS NOT NULL OR t.exclusive AND EXISTS (
        SELECT 1 FROM runs o {by runs_unfinished}
        WHERE o.project_id = t.project_id AND o.task_id = t.task_id AND o.finished_at_ms IS NULL))"""
    return bool(db.value(sql, run_id))


def _command(schemas: Schemas, task: Stored[Task]) -> Command | None:
    try:
        return schemas.commands.read(task.read().spec)
    except Ql3Error:
        return None


def _times(run: Run, outcome: Outcome, now_ms: int) -> tuple[int, int]:
    claimed = run.started_at_ms or now_ms
    started = claimed + (outcome.start_offset_ms or 0)
    return started, max(
        started, now_ms
    ) if outcome.end_offset_ms is None else claimed + outcome.end_offset_ms


def _end_attempts(
    db: Database, ended: list[tuple[Run, Outcome, Command | None]], now_ms: int
) -> None:
    rows = [
        (end.state, *_times(run, end, now_ms), end.exit_code, end.error, end.cpu_ms, end.peak_memory_bytes,
         end.log_bytes, end.origin, run.run_id, run.attempt)
        for run, end, _ in ended
    ]  # fmt: skip
    names = "state, started_at_ms, finished_at_ms, exit_code, error, cpu_ms, peak_memory_bytes, log_bytes, origin"
    db.update_rows("attempts", names, "run_id, number", rows)


def _advance(
    run: Run, outcome: Outcome, command: Command | None, current: bool, now_ms: int
) -> None:
    run.state = state_after(run, outcome.state, command.retries if command else 0, current)
    run.failures += outcome.state in FAILURES
    run.exit_code, run.error = outcome.exit_code, outcome.error
    started, finished = _times(run, outcome, now_ms)
    run.started_at_ms = None if outcome.state == "withdrawn" else started
    if run.state == "retry_wait" and command:
        run.not_before_ms = now_ms + command.backoff_ms(run.failures)
    elif run.state == "queued":
        # A machine that cannot start anything must not pile up Attempts at full speed.
        run.not_before_ms = run.not_before_ms if run.attempt == 1 else now_ms + run.attempt * SECOND
    else:
        run.finished_at_ms = finished


def _arm_followers(db: Database, ended: list[Run], locked: set[Key], now_ms: int) -> None:
    events = Counter(
        (
            run.project_id,
            ending_event(run.task_id, "success" if run.state == "succeeded" else "failure"),
        )
        for run in ended
    )
    # A follower that is not locked was created after these Runs ended.
    heads = [
        head for head in cursors.awaiting(db, events) if (head.project_id, head.task_id) in locked
    ]
    cursors.arm(
        db,
        [head for head in heads for _ in range(events[head.project_id, head.event or ""])],
        now_ms,
    )


def _alert(run: Run, outcome: Outcome, command: Command | None) -> notices.Alert | None:
    wish = command.notify if command else "problems"
    if wish == "never":
        return None
    wanted = wish == "always" or (wish == "output" and outcome.log_bytes > 0)
    log = (run.run_id, run.attempt) if outcome.log_bytes else None
    return notices.Alert(
        run.project_id, "failure", findings.of_finished(run), run.state == "succeeded", wanted, log
    )
