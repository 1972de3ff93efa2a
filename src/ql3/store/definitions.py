"""Reading Tasks and Triggers. Content comes back as `Stored`, which opens only if its digest holds."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, Literal

import msgspec

from ql3.model.errors import Damaged, NotFound
from ql3.model.fields import MAX_REVISION, PAGE
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import (
    Current,
    CurrentTask,
    CurrentTrigger,
    D,
    Stored,
    TaskHead,
    TriggerHead,
)
from ql3.store.database import Database, Key, Row, columns

_TASKS = f"""SELECT {columns(TaskHead, "t")}, {{utf8 r.content}}, r.content_digest FROM %s
    CROSS JOIN task_revisions r WHERE (r.project_id, r.task_id, r.revision) = (t.project_id, t.task_id, t.revision)"""
_TRIGGERS = f"""SELECT {columns(TriggerHead, "t")}, {{utf8 r.content}}, r.content_digest FROM %s
    CROSS JOIN trigger_revisions r
    WHERE (r.project_id, r.trigger_id, r.revision) = (t.project_id, t.trigger_id, t.revision)"""
_BY_KEYS = "{keys} CROSS JOIN"
_LOCK_TASKS = f"""FROM {_BY_KEYS} tasks t WHERE t.project_id = k.project_id AND t.task_id = k.id
    ORDER BY t.project_id, t.task_id {{for_update}}"""
STOPPED = ("damaged", "stale")

TaskFilter = Literal["current", "enabled", "disabled", "archived", "stopped", "all"]
_TASK_FILTERS: dict[TaskFilter, str] = {
    "current": "NOT t.archived",
    "enabled": "t.archived = FALSE AND t.enabled = TRUE",
    "disabled": "t.archived = FALSE AND t.enabled = FALSE",
    "archived": "t.archived = TRUE AND t.enabled = FALSE",
    "stopped": "TRUE",
    "all": "TRUE",
}


class HistoricRevision(msgspec.Struct, Generic[D]):
    stored: Stored[D]
    occurred_at_ms: int
    effective_at_ms: int
    user_id: str | None


def _task(row: Row) -> CurrentTask:
    head = TaskHead(*row[:-2])
    # The head's copy of the digest is what pins are compared with, so the two must agree.
    return Current(
        head, Stored(Task, row[:3], row[-2], row[-1] if row[-1] == head.content_digest else "")
    )


def _trigger(row: Row) -> CurrentTrigger:
    return Current(TriggerHead(*row[:-2]), Stored(Trigger, (row[0], row[1], row[3]), *row[-2:]))


def tasks(db: Database, keys: Iterable[Key]) -> dict[Key, CurrentTask]:
    sql = _TASKS % f"{_BY_KEYS} tasks t" + " AND t.project_id = k.project_id AND t.task_id = k.id"
    return {row[:2]: _task(row) for row in db.query(sql, list(keys))}


def task(db: Database, project_id: str, task_id: str) -> CurrentTask:
    if found := tasks(db, [(project_id, task_id)]):
        return found[project_id, task_id]
    raise NotFound(f"there is no Task {task_id}; see `ql3 task list`")


def task_page(
    db: Database,
    project_id: str,
    after: str,
    limit: int,
    only: TaskFilter = "all",
    text: str = "",
    label: str = "",
) -> list[CurrentTask]:
    wanted, patterns = _TASK_FILTERS[only], []
    if text:
        wanted += r" AND (t.task_id {ilike} ? ESCAPE '\' OR t.name <> t.task_id AND t.name {ilike} ? ESCAPE '\')"
        patterns += [containing(text)] * 2
    if label:
        wanted += " AND replace(t.labels, ?, '') <> t.labels"  # LIKE ignores case on SQLite alone.
        patterns.append(f"\n{label}\n" if "=" in label else f"\n{label}=")
    parameters = project_id, after, *patterns, limit
    if only == "stopped":
        sql = f"""SELECT DISTINCT s.task_id FROM triggers s {{by triggers_stopped}} CROSS JOIN tasks t
            WHERE s.state = '%s' AND s.project_id = ? AND s.task_id > ?
                AND t.project_id = s.project_id AND t.task_id = s.task_id AND {wanted} ORDER BY s.task_id LIMIT ?"""
        keys = sorted(
            {
                (project_id, row[0])
                for state in STOPPED
                for row in db.query(sql % state, *parameters)
            }
        )[:limit]
        return [each for _, each in sorted(tasks(db, keys).items())]
    heads = "tasks t" if only in ("current", "all") else "tasks t {by tasks_by_state}"
    sql = (
        _TASKS % heads
        + f" AND t.project_id = ? AND t.task_id > ? AND {wanted} ORDER BY t.task_id LIMIT ?"
    )
    return [_task(row) for row in db.query(sql, *parameters)]


def containing(text: str) -> str:
    return "%" + text.replace("\\", r"\\").replace("%", r"\%").replace("_", r"\_") + "%"


def tasks_from(db: Database, project_id: str, *sources: str) -> list[CurrentTask]:
    sql = "SELECT project_id, task_id FROM tasks WHERE project_id = ? AND source = ?"
    keys = [key for source in sources for key in db.query(sql, project_id, source)]
    return [each for _, each in sorted(tasks(db, keys).items())]


def count_from(db: Database, project_id: str, source: str) -> int:
    """Of those that are not archived."""
    sql = "SELECT count(*) FROM tasks WHERE project_id = ? AND source = ? AND archived = FALSE"
    return int(db.value(sql, project_id, source))


def tasks_named(
    db: Database, project_id: str, prefix: str, limit: int = 2**31
) -> list[CurrentTask]:
    """Those whose ids start so, and that are not archived."""
    sql = (
        _TASKS % "tasks t"
        + " AND t.project_id = ? AND t.task_id > ? AND t.task_id < ? AND NOT t.archived"
    )
    rows = db.query(
        sql + " ORDER BY t.task_id LIMIT ?", project_id, prefix, prefix + "\U0010ffff", limit
    )
    return [_task(row) for row in rows]


def lock_tasks(db: Database, keys: Iterable[Key]) -> dict[Key, TaskHead]:
    """Lock heads in id order, and return them as they are under the lock.

    What a head guards must be read by a later statement: this one's snapshot predates the lock.
    """
    heads = db.query(f"SELECT {columns(TaskHead, 't')} {_LOCK_TASKS}", list(set(keys)))
    return {row[:2]: TaskHead(*row) for row in heads}


def lock_free_tasks(db: Database, keys: set[Key]) -> set[Key]:
    """Lock those of the heads that no other writer holds, without waiting, and say which."""
    if not db.ROW_LOCKS:
        return keys
    return set(
        db.query(f"SELECT t.project_id, t.task_id {_LOCK_TASKS} {{skip_locked}}", list(keys))
    )


def triggers(db: Database, keys: Iterable[Key]) -> dict[Key, CurrentTrigger]:
    sql = (
        _TRIGGERS % f"{_BY_KEYS} triggers t"
        + " AND t.project_id = k.project_id AND t.trigger_id = k.id"
    )
    return {row[:2]: _trigger(row) for row in db.query(sql, list(keys))}


def triggers_of(db: Database, task_keys: Iterable[Key]) -> defaultdict[Key, list[CurrentTrigger]]:
    sql = (
        _TRIGGERS % f"{_BY_KEYS} triggers t {{by triggers_of_task}}"
        + " AND t.project_id = k.project_id AND t.task_id = k.id"
    )
    found = defaultdict(list)
    for row in sorted(db.query(sql, list(task_keys))):
        found[row[0], row[2]].append(_trigger(row))
    return found


def trigger_page(
    db: Database, project_id: str, after: str, limit: int, *, hidden: bool
) -> list[CurrentTrigger]:
    """`hidden` includes removed Triggers and those of archived Tasks."""
    shown = """ AND t.state <> 'removed'
        AND NOT (SELECT archived FROM tasks a WHERE a.project_id = t.project_id AND a.task_id = t.task_id)"""
    sql = (
        _TRIGGERS % "triggers t"
        + " AND t.project_id = ? AND t.trigger_id > ?"
        + shown * (not hidden)
    )
    return [
        _trigger(row)
        for row in db.query(sql + " ORDER BY t.trigger_id LIMIT ?", project_id, after, limit)
    ]


def active_triggers(db: Database, after: Key, settled_after_ms: int = -1) -> list[CurrentTrigger]:
    """A page of the whole deployment's active Triggers."""
    sql = (
        _TRIGGERS % "triggers t"
        + " AND (t.project_id, t.trigger_id) > (?, ?) AND t.settled_ms > ? AND t.state = 'active'"
    )
    rows = db.query(
        sql + " ORDER BY t.project_id, t.trigger_id LIMIT ?", *after, settled_after_ms, PAGE
    )
    return [_trigger(row) for row in rows]


def save_trigger_heads(db: Database, heads: Iterable[TriggerHead]) -> None:
    db.upsert("triggers", "project_id, trigger_id", list(heads))


def revisions(
    db: Database,
    kind: type[D],
    key: Key,
    *,
    at_most: int = MAX_REVISION,
    effective_before_ms: int = 2**62,
    limit: int = 1,
) -> list[HistoricRevision[D]]:
    """Newest first."""
    noun = kind.NOUN.lower()
    rows = db.query(
        f"SELECT r.revision, {{utf8 r.content}}, r.content_digest, r.occurred_at_ms, r.effective_at_ms, a.user_id"
        f" FROM {noun}_revisions r LEFT JOIN audit a ON a.event_id = r.mutation_id"
        f" WHERE r.project_id = ? AND r.{noun}_id = ? AND r.revision <= ? AND r.effective_at_ms < ?"
        " ORDER BY r.revision DESC LIMIT ?",
        *(*key, at_most, effective_before_ms, limit),
    )
    return [
        HistoricRevision(Stored(kind, (*key, row[0]), row[1], row[2]), *row[3:]) for row in rows
    ]


def revision(db: Database, kind: type[D], key: Key, number: int) -> HistoricRevision[D]:
    for found in revisions(db, kind, key, at_most=number):
        if found.stored.identity[2] == number:
            return found
    raise NotFound(
        f"{kind.NOUN} {key[1]} has no revision {number}; see `ql3 {kind.NOUN.lower()} history`"
    )


def pinned_task(db: Database, trigger: Trigger) -> Task:
    """The Task revision that a stored Trigger pins, read whole."""
    stored = revision(db, Task, (trigger.project_id, trigger.task_id), trigger.task_revision).stored
    if stored.digest != trigger.task_content_digest:
        raise Damaged(
            f"the Task revision that {trigger.trigger_id} pins has another digest; run `ql3 verify`"
        )
    return stored.read()
