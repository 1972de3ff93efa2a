"""Records how Attempts ended, with all that follows from it: retries, followers and notices."""

from collections import Counter
from typing import NamedTuple

import msgspec

from ql3.model.errors import Ql3Error
from ql3.model.runs.endings import DEFAULT_NOTIFY, advance, is_idle, times_of
from ql3.model.runs.run import FAILURES, AttemptState, Outcome, Run
from ql3.model.tasks.commands import Command
from ql3.model.tasks.definitions import Schemas, Task
from ql3.model.tasks.heads import Stored, TaskHead
from ql3.store import (
    cancellations,
    conclusions,
    counters,
    definitions,
    expectations,
    messages,
    notices,
    runs,
    takeovers,
    trigger_events,
)
from ql3.store.attempts import AttemptKey
from ql3.store.conclusions import Conclusion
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
    log_dropped_bytes: int
    origin: str | None


def finish(
    db: Database, schemas: Schemas, node: str, outcomes: dict[AttemptKey, Outcome], now_ms: int
) -> dict[AttemptKey, Outcome]:
    """Record the outcomes of Attempts, and return them as recorded. Others had ended already."""
    run_ids = [run_id for run_id, _ in outcomes]
    task_keys = _tasks_of(db, run_ids)
    followers = trigger_events.followers_of(db, task_keys)
    heads = definitions.lock_tasks(db, task_keys | followers)

    endings = []
    for run, task in runs.with_revisions(db, run_ids):
        outcome = outcomes.get((run.run_id, run.attempt))
        if run.state == "running" and outcome:
            endings.append(_ending(run, outcome, _command(schemas, task)))
    _save_attempts(db, endings, now_ms)

    for run, outcome, command in endings:
        advance(run, outcome, command=command, now_ms=now_ms)
    advanced = [ending.run for ending in endings]
    runs.save_progress(db, advanced)

    # A Run that will try again says nothing about its Task, and a cancelled one says only what
    # its earlier Attempts did.
    conclusive = [ending for ending in endings if ending.run.state in ("succeeded", *FAILURES)]
    cancelled = [run for run in advanced if run.state == "cancelled"]
    if idle := [run for run in cancelled if run.stop_reason == "idle"]:
        runs.save_takeovers(db, idle)
    concluded = cancellations.restore_failures(db, cancelled, now_ms)
    concluded += map(_conclusion, conclusive)
    conclusions.record(db, concluded, followers=followers, now_ms=now_ms)
    expected = [each.run for each in conclusive if _may_be_expected(each, heads[each.run.task_key])]
    expectations.record_successes(db, expected, now_ms)
    _count(db, node, endings, concluded)

    waiting = [run for run in advanced if run.finished_at_ms is None]
    outdated = [run for run in waiting if run.task_revision != heads[run.task_key].revision]
    takeovers.supersede(db, schemas, outdated, now_ms)
    new_messages = [
        notices.NewMessage(project_id=run.project_id, task_id=run.task_id, title=title, text=text)
        for run, outcome, _ in endings
        for title, text in outcome.messages
    ]
    notices.pass_on_all(db, new_messages)
    return {(run.run_id, run.attempt): outcome for run, outcome, _ in endings}


def _ending(run: Run, outcome: Outcome, command: Command | None) -> _Ending:
    """Return an Attempt's ending. An idle job ends as cancelled: no success, and no failure."""
    if is_idle(outcome, command):
        run.stop_reason = run.stop_reason or "idle"
        outcome = outcome._replace(state="cancelled")
    return _Ending(run, outcome, command)


def _may_be_expected(ending: _Ending, head: TaskHead) -> bool:
    """Tell whether a Run is a success that its Task may expect, if only since a later edit."""
    run, _, command = ending
    if run.state != "succeeded":
        return False
    return not command or bool(command.expect_success_ms) or run.task_revision != head.revision


def _count(db: Database, node: str, endings: list[_Ending], concluded: list[Conclusion]) -> None:
    counts: Counter[Key] = Counter()
    for run, outcome, _ in endings:
        counts.update(counters.of_attempt(run, outcome))
    counters.add(db, node, counts, [conclusion.run for conclusion in concluded])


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
            log_dropped_bytes=outcome.log_dropped_bytes,
            origin=outcome.origin,
        )
        ended.append(attempt)
    key = ("run_id", "number")
    columns = [name for name in _EndedAttempt.__struct_fields__ if name not in key]
    db.update("attempts", ended, columns=columns, key=key)


def _conclusion(ending: _Ending) -> Conclusion:
    run, outcome, command = ending
    printed = outcome.log_bytes > 0 or outcome.log_dropped_bytes > 0
    return Conclusion(
        run=run,
        notify=command.notify if command else DEFAULT_NOTIFY,
        log=(run.run_id, run.attempt) if printed else None,
    )
