"""Records how Attempts ended, with all that follows from it: retries, followers and notices."""

from collections import Counter
from typing import NamedTuple

import msgspec

from ql3.model import findings
from ql3.model.errors import Ql3Error
from ql3.model.runs.endings import advance, times_of
from ql3.model.runs.run import FAILURES, AttemptState, Outcome, Run, RunState
from ql3.model.tasks.commands import Command
from ql3.model.tasks.definitions import Schemas, Task
from ql3.model.tasks.heads import Stored
from ql3.store import counters, definitions, failures, messages, notices, runs, trigger_events
from ql3.store.attempts import AttemptKey
from ql3.store.database import Database, Key


class _Ending(NamedTuple):
    run: Run
    outcome: Outcome
    command: Command | None
    """None if the Run's Task revision cannot be read."""


class _EndedAttempt(msgspec.Struct, kw_only=True):
    run_id: int
    number: int
    state: AttemptState
    started_at_ms: int
    finished_at_ms: int
    exit_code: int | None
    error: str | None
    error_parts: str | None
    cpu_ms: int | None
    peak_memory_bytes: int | None
    log_bytes: int
    origin: str | None


class _AdvancedRun(msgspec.Struct, kw_only=True):
    run_id: int
    state: RunState
    failures: int
    not_before_ms: int
    started_at_ms: int | None
    finished_at_ms: int | None
    exit_code: int | None
    error: str | None
    error_parts: str | None


def finish(
    db: Database, schemas: Schemas, node: str, outcomes: dict[AttemptKey, Outcome], now_ms: int
) -> list[AttemptKey]:
    """Record the outcomes of Attempts, and return those recorded. The others had ended already."""
    run_ids = [run_id for run_id, _ in outcomes]
    task_keys = _tasks_of(db, run_ids)
    followers = trigger_events.followers_of(db, task_keys)
    heads = definitions.lock_tasks(db, task_keys | followers)

    endings = []
    for run, task in runs.with_revisions(db, run_ids):
        outcome = outcomes.get((run.run_id, run.attempt))
        if run.state == "running" and outcome:
            endings.append(_Ending(run, outcome, _command(schemas, task)))
    _save_attempts(db, endings, now_ms)

    counts: Counter[Key] = Counter()
    for run, outcome, command in endings:
        task_unchanged = heads[run.task_key].revision == run.task_revision
        advance(run, outcome, command=command, task_unchanged=task_unchanged, now_ms=now_ms)
        counts.update(counters.of_attempt(run, outcome))
    _save_runs(db, [ending.run for ending in endings])
    counters.add(db, node, counts)

    # A cancelled Run says nothing about its Task, and neither does one that will try again.
    conclusive = [ending for ending in endings if ending.run.state in ("succeeded", *FAILURES)]
    concluded_runs = [ending.run for ending in conclusive]
    failures.record_results(db, concluded_runs)
    if followers:
        trigger_events.fire_followers(db, concluded_runs, locked_tasks=heads.keys(), now_ms=now_ms)
    notices.report(db, [alert for alert in map(_alert, conclusive) if alert], now_ms)
    for run, outcome, _ in endings:
        notices.pass_on(db, run.project_id, outcome.messages)
    return [(ending.run.run_id, ending.run.attempt) for ending in endings]


def _tasks_of(db: Database, run_ids: list[int]) -> set[Key]:
    rows = db.rows(
        "SELECT project_id, task_id FROM runs WHERE run_id {in_list:run_ids}",
        run_ids=run_ids,
    )
    return {(row["project_id"], row["task_id"]) for row in rows}


def _command(schemas: Schemas, task: Stored[Task]) -> Command | None:
    try:
        return schemas.commands.read(task.read().spec)
    except Ql3Error:
        return None


def _save_attempts(db: Database, endings: list[_Ending], now_ms: int) -> None:
    ended = []
    for run, outcome, _ in endings:
        times = times_of(run, outcome, now_ms)
        attempt = _EndedAttempt(
            run_id=run.run_id,
            number=run.attempt,
            state=outcome.state,
            started_at_ms=times.started_at_ms,
            finished_at_ms=times.finished_at_ms,
            exit_code=outcome.exit_code,
            error=outcome.error,
            error_parts=messages.to_column(outcome.error),
            cpu_ms=outcome.cpu_ms,
            peak_memory_bytes=outcome.peak_memory_bytes,
            log_bytes=outcome.log_bytes,
            origin=outcome.origin,
        )
        ended.append(attempt)
    key = ("run_id", "number")
    columns = [name for name in _EndedAttempt.__struct_fields__ if name not in key]
    db.update("attempts", ended, columns=columns, key=key)


def _save_runs(db: Database, advanced_runs: list[Run]) -> None:
    rows = [
        _AdvancedRun(
            run_id=run.run_id,
            state=run.state,
            failures=run.failures,
            not_before_ms=run.not_before_ms,
            started_at_ms=run.started_at_ms,
            finished_at_ms=run.finished_at_ms,
            exit_code=run.exit_code,
            error=run.error,
            error_parts=messages.to_column(run.error),
        )
        for run in advanced_runs
    ]
    columns = [name for name in _AdvancedRun.__struct_fields__ if name != "run_id"]
    db.update("runs", rows, columns=columns, key=("run_id",))


def _alert(ending: _Ending) -> notices.Alert | None:
    """Return what the Project's channels may hear of a Run's end, by its Task's `notify`."""
    run, outcome, command = ending
    notify = command.notify if command else "problems"
    if notify == "never":
        return None
    printed = outcome.log_bytes > 0
    return notices.Alert(
        project_id=run.project_id,
        topic="failure",
        finding=findings.of_finished(run),
        resolves=run.state == "succeeded",
        always=notify == "always" or (notify == "output" and printed),
        log=(run.run_id, run.attempt) if printed else None,
    )
