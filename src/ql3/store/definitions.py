"""Reading Tasks and Triggers. Content comes as `Stored`, which opens only if its digest holds."""

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import Generic, Literal

import msgspec

from ql3.model.errors import Damaged, NotFound
from ql3.model.fields import MAX_INTEGER, MAX_REVISION, PAGE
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
from ql3.store.database import Database, Key, NamedRow, columns, from_row

STOPPED = ("damaged", "stale")
"""The states of Triggers that are meant to fire, and do not."""

LAST_CHARACTER = "\U0010ffff"
"""Appended to a prefix, it bounds the ids that start with that prefix."""

TaskFilter = Literal["current", "enabled", "disabled", "archived", "stopped", "all"]

_TASK_HEAD = columns(TaskHead, "t")
_TRIGGER_HEAD = columns(TriggerHead, "t")


class HistoricRevision(msgspec.Struct, Generic[D]):
    """A revision, with when and by whom it was written."""

    stored: Stored[D]
    occurred_at_ms: int
    effective_at_ms: int
    user_id: str | None


def stored_from_row(kind: type[D], row: NamedRow) -> Stored[D]:
    """Return the revision that a row holds.

    Its columns are project_id, task_id or trigger_id, revision, content (as bytes) and digest.
    """
    id_column = "task_id" if kind is Task else "trigger_id"
    return Stored(
        kind=kind,
        identity=(row["project_id"], row[id_column], row["revision"]),
        content=row["content"],
        digest=row["digest"],
    )


def _current_task(row: NamedRow) -> CurrentTask:
    head = from_row(TaskHead, row)
    stored = stored_from_row(Task, row)
    # The head's copy of the digest is what pins are compared with, so the two must agree.
    # If they do not, the revision is given a digest that no content has, and reads as damaged.
    if stored.digest != head.content_digest:
        stored.digest = ""
    return Current(head, stored)


def _current_trigger(row: NamedRow) -> CurrentTrigger:
    return Current(from_row(TriggerHead, row), stored_from_row(Trigger, row))


def tasks(db: Database, keys: Iterable[Key]) -> dict[Key, CurrentTask]:
    """Return those of these Tasks that exist."""
    rows = db.rows(
        f"""
        SELECT {_TASK_HEAD}, {{bytes:r.content}} AS content, r.content_digest AS digest
        FROM {{keys:tasks}}
        {{lookup: tasks t ON t.project_id = k.project_id AND t.task_id = k.id}}
        {{lookup: task_revisions r
            ON r.project_id = t.project_id AND r.task_id = t.task_id AND r.revision = t.revision}}
        """,
        tasks=list(keys),
    )
    return {(row["project_id"], row["task_id"]): _current_task(row) for row in rows}


def task(db: Database, project_id: str, task_id: str) -> CurrentTask:
    """Return a Task, or raise `NotFound`."""
    key = project_id, task_id
    current = tasks(db, [key]).get(key)
    if current is None:
        raise NotFound("there is no Task {task}; see `ql3 task list`", task=task_id)
    return current


def _tasks_in_order(db: Database, project_id: str, task_ids: Iterable[str]) -> list[CurrentTask]:
    found = tasks(db, [(project_id, task_id) for task_id in task_ids])
    return [found[key] for key in sorted(found)]


# A label is found with replace(), because LIKE ignores case on SQLite alone.
_TASK_PAGE = r"""
    SELECT t.task_id
    FROM tasks t
    WHERE t.project_id = $project_id AND t.task_id > $after
        AND ($with_archived OR NOT t.archived)
        AND ($pattern = '' OR t.task_id {ilike} $pattern ESCAPE '\'
            OR t.name <> t.task_id AND t.name {ilike} $pattern ESCAPE '\')
        AND ($label = '' OR replace(t.labels, $label, '') <> t.labels)
    ORDER BY t.task_id
    LIMIT $limit
"""
_TASK_PAGE_BY_STATE = r"""
    SELECT t.task_id
    FROM tasks t {index:tasks_by_state}
    WHERE t.project_id = $project_id AND t.task_id > $after
        AND t.archived = $archived AND t.enabled = $enabled
        AND ($pattern = '' OR t.task_id {ilike} $pattern ESCAPE '\'
            OR t.name <> t.task_id AND t.name {ilike} $pattern ESCAPE '\')
        AND ($label = '' OR replace(t.labels, $label, '') <> t.labels)
    ORDER BY t.task_id
    LIMIT $limit
"""
# It repeats the condition of the partial index, which a parameter alone does not imply.
_TASK_PAGE_BY_TRIGGER_STATE = r"""
    SELECT DISTINCT s.task_id
    FROM triggers s {index:triggers_stopped}
    {lookup: tasks t ON t.project_id = s.project_id AND t.task_id = s.task_id}
    WHERE s.project_id = $project_id AND s.state = $state AND s.task_id > $after
        AND (s.state = 'stale' OR s.state = 'damaged')
        AND ($pattern = '' OR t.task_id {ilike} $pattern ESCAPE '\'
            OR t.name <> t.task_id AND t.name {ilike} $pattern ESCAPE '\')
        AND ($label = '' OR replace(t.labels, $label, '') <> t.labels)
    ORDER BY s.task_id
    LIMIT $limit
"""


def task_page(
    db: Database,
    project_id: str,
    after: str,
    limit: int,
    only: TaskFilter = "all",
    text: str = "",
    label: str = "",
) -> list[CurrentTask]:
    """Return a page of Tasks in id order.

    `text` is sought in ids and names. `label` is a key, or `key=value`.
    """
    search = {
        "project_id": project_id,
        "after": after,
        "limit": limit,
        "pattern": containing(text) if text else "",
        "label": _label_line(label) if label else "",
    }
    if only in ("current", "all"):
        task_ids = db.values(_TASK_PAGE, with_archived=only == "all", **search)
    elif only == "stopped":
        # The index holds the Tasks of each state in order, so each state is paged by itself.
        stopped = set()
        for state in STOPPED:
            stopped.update(db.values(_TASK_PAGE_BY_TRIGGER_STATE, state=state, **search))
        task_ids = sorted(stopped)[:limit]
    else:
        task_ids = db.values(
            _TASK_PAGE_BY_STATE, archived=only == "archived", enabled=only == "enabled", **search
        )
    return _tasks_in_order(db, project_id, task_ids)


def containing(text: str) -> str:
    """Return the LIKE pattern, with a backslash as its escape, that finds a text literally."""
    escaped = text.replace("\\", r"\\").replace("%", r"\%").replace("_", r"\_")
    return f"%{escaped}%"


def labels_column(labels: dict[str, str]) -> str:
    """Return labels as a head holds them: `key=value` lines between newlines."""
    lines = "".join(f"{key}={value}\n" for key, value in labels.items())
    return f"\n{lines}"


def _label_line(label: str) -> str:
    """Return what `labels_column` holds for a label, which is a key or `key=value`."""
    return f"\n{label}\n" if "=" in label else f"\n{label}="


def tasks_from(db: Database, project_id: str, *sources: str) -> list[CurrentTask]:
    """Return the Tasks of these sources in id order, archived ones included."""
    task_ids = db.values(
        """
        SELECT t.task_id
        FROM {keys:sources}
        {lookup: tasks t {index:tasks_by_source} ON t.project_id = k.project_id AND t.source = k.id}
        """,
        sources=[(project_id, source) for source in sources],
    )
    return _tasks_in_order(db, project_id, task_ids)


def count_from(db: Database, project_id: str, source: str) -> int:
    """Return how many Tasks of a source are not archived."""
    count: int = db.value(
        """
        SELECT count(*)
        FROM tasks
        WHERE project_id = $project_id AND source = $source AND archived = FALSE
        """,
        project_id=project_id,
        source=source,
    )
    return count


def tasks_named(
    db: Database, project_id: str, prefix: str, limit: int = MAX_INTEGER
) -> list[CurrentTask]:
    """Return the Tasks whose ids start with a prefix and that are not archived, in id order."""
    task_ids = db.values(
        """
        SELECT task_id
        FROM tasks
        WHERE project_id = $project_id AND task_id > $prefix AND task_id < $end AND NOT archived
        ORDER BY task_id
        LIMIT $limit
        """,
        project_id=project_id,
        prefix=prefix,
        end=prefix + LAST_CHARACTER,
        limit=limit,
    )
    return _tasks_in_order(db, project_id, task_ids)


def lock_tasks(db: Database, keys: Iterable[Key]) -> dict[Key, TaskHead]:
    """Lock heads in id order, and return them as they are under the lock.

    What a head guards must be read by a later statement: this one's snapshot predates the lock.
    """
    heads = db.records(
        TaskHead,
        f"""
        SELECT {_TASK_HEAD}
        FROM {{keys:tasks}}
        {{lookup: tasks t ON t.project_id = k.project_id AND t.task_id = k.id}}
        {{for_update}}
        """,
        tasks=sorted(set(keys)),
    )
    return {(head.project_id, head.task_id): head for head in heads}


def lock_free_tasks(db: Database, keys: set[Key]) -> set[Key]:
    """Lock those of the heads that no other writer holds, without waiting, and return which."""
    if not db.ROW_LOCKS:
        return keys
    rows = db.rows(
        """
        SELECT t.project_id, t.task_id
        FROM {keys:tasks}
        {lookup: tasks t ON t.project_id = k.project_id AND t.task_id = k.id}
        {for_update} {skip_locked}
        """,
        tasks=sorted(keys),
    )
    return {(row["project_id"], row["task_id"]) for row in rows}


def triggers(db: Database, keys: Iterable[Key]) -> dict[Key, CurrentTrigger]:
    """Return those of these Triggers that exist."""
    rows = db.rows(
        f"""
        SELECT {_TRIGGER_HEAD}, {{bytes:r.content}} AS content, r.content_digest AS digest
        FROM {{keys:triggers}}
        {{lookup: triggers t ON t.project_id = k.project_id AND t.trigger_id = k.id}}
        {{lookup: trigger_revisions r ON r.project_id = t.project_id
            AND r.trigger_id = t.trigger_id AND r.revision = t.revision}}
        """,
        triggers=list(keys),
    )
    return {(row["project_id"], row["trigger_id"]): _current_trigger(row) for row in rows}


def triggers_of(db: Database, task_keys: Iterable[Key]) -> defaultdict[Key, list[CurrentTrigger]]:
    """Return the Triggers of each of these Tasks in id order, removed ones included."""
    rows = db.rows(
        f"""
        SELECT {_TRIGGER_HEAD}, {{bytes:r.content}} AS content, r.content_digest AS digest
        FROM {{keys:tasks}}
        {{lookup: triggers t {{index:triggers_of_task}}
            ON t.project_id = k.project_id AND t.task_id = k.id}}
        {{lookup: trigger_revisions r ON r.project_id = t.project_id
            AND r.trigger_id = t.trigger_id AND r.revision = t.revision}}
        """,
        tasks=list(task_keys),
    )
    by_task = defaultdict(list)
    for row in sorted(rows, key=itemgetter("project_id", "trigger_id")):
        by_task[row["project_id"], row["task_id"]].append(_current_trigger(row))
    return by_task


def triggers_of_task(db: Database, task_key: Key) -> list[CurrentTrigger]:
    """Return one Task's Triggers in id order, removed ones included."""
    return triggers_of(db, [task_key])[task_key]


def trigger_page(
    db: Database, project_id: str, after: str, limit: int, *, hidden: bool
) -> list[CurrentTrigger]:
    """Return a page of Triggers. `hidden` includes removed ones and those of archived Tasks."""
    rows = db.rows(
        f"""
        SELECT {_TRIGGER_HEAD}, {{bytes:r.content}} AS content, r.content_digest AS digest
        FROM triggers t
        {{lookup: trigger_revisions r ON r.project_id = t.project_id
            AND r.trigger_id = t.trigger_id AND r.revision = t.revision}}
        WHERE t.project_id = $project_id AND t.trigger_id > $after
            AND ($hidden OR t.state <> 'removed' AND NOT (
                SELECT a.archived
                FROM tasks a
                WHERE a.project_id = t.project_id AND a.task_id = t.task_id
            ))
        ORDER BY t.trigger_id
        LIMIT $limit
        """,
        project_id=project_id,
        after=after,
        hidden=hidden,
        limit=limit,
    )
    return [_current_trigger(row) for row in rows]


def active_triggers(db: Database, after: Key, settled_after_ms: int = -1) -> list[CurrentTrigger]:
    """Return a page of the whole deployment's active Triggers."""
    after_project_id, after_trigger_id = after
    rows = db.rows(
        f"""
        SELECT {_TRIGGER_HEAD}, {{bytes:r.content}} AS content, r.content_digest AS digest
        FROM triggers t
        {{lookup: trigger_revisions r ON r.project_id = t.project_id
            AND r.trigger_id = t.trigger_id AND r.revision = t.revision}}
        WHERE (t.project_id, t.trigger_id) > ($after_project_id, $after_trigger_id)
            AND t.settled_ms > $settled_after_ms AND t.state = 'active'
        ORDER BY t.project_id, t.trigger_id
        LIMIT $limit
        """,
        after_project_id=after_project_id,
        after_trigger_id=after_trigger_id,
        settled_after_ms=settled_after_ms,
        limit=PAGE,
    )
    return [_current_trigger(row) for row in rows]


def save_trigger_heads(db: Database, heads: Iterable[TriggerHead]) -> None:
    """Write Trigger heads whole. The caller holds the locks of their Tasks."""
    db.upsert("triggers", "project_id, trigger_id", list(heads))


_TASK_REVISIONS = """
    SELECT r.project_id, r.task_id, r.revision, r.occurred_at_ms, r.effective_at_ms,
        {bytes:r.content} AS content, r.content_digest AS digest,
        (SELECT a.user_id FROM audit a WHERE a.event_id = r.mutation_id) AS user_id
    FROM task_revisions r
    WHERE r.project_id = $project_id AND r.task_id = $id
        AND r.revision <= $at_most AND r.effective_at_ms < $effective_before_ms
    ORDER BY r.revision DESC
    LIMIT $limit
"""
_TRIGGER_REVISIONS = """
    SELECT r.project_id, r.trigger_id, r.revision, r.occurred_at_ms, r.effective_at_ms,
        {bytes:r.content} AS content, r.content_digest AS digest,
        (SELECT a.user_id FROM audit a WHERE a.event_id = r.mutation_id) AS user_id
    FROM trigger_revisions r
    WHERE r.project_id = $project_id AND r.trigger_id = $id
        AND r.revision <= $at_most AND r.effective_at_ms < $effective_before_ms
    ORDER BY r.revision DESC
    LIMIT $limit
"""


def revisions(
    db: Database,
    kind: type[D],
    key: Key,
    *,
    at_most: int = MAX_REVISION,
    effective_before_ms: int = MAX_INTEGER,
    limit: int = 1,
) -> list[HistoricRevision[D]]:
    """Return the revisions of a Task or of a Trigger, newest first."""
    project_id, definition_id = key
    rows = db.rows(
        _TASK_REVISIONS if kind is Task else _TRIGGER_REVISIONS,
        project_id=project_id,
        id=definition_id,
        at_most=at_most,
        effective_before_ms=effective_before_ms,
        limit=limit,
    )
    return [
        HistoricRevision(
            stored=stored_from_row(kind, row),
            occurred_at_ms=row["occurred_at_ms"],
            effective_at_ms=row["effective_at_ms"],
            user_id=row["user_id"],
        )
        for row in rows
    ]


def revision(db: Database, kind: type[D], key: Key, number: int) -> HistoricRevision[D]:
    """Return one revision of a Task or of a Trigger, or raise `NotFound`."""
    found = revisions(db, kind, key, at_most=number)
    if found and found[0].stored.revision == number:
        return found[0]
    _, definition_id = key
    if kind is Task:
        raise NotFound(
            "Task {task} has no revision {revision}; see `ql3 task history`",
            task=definition_id,
            revision=number,
        )
    raise NotFound(
        "Trigger {trigger} has no revision {revision}; see `ql3 trigger history`",
        trigger=definition_id,
        revision=number,
    )


def pinned_task(db: Database, trigger: Trigger) -> Task:
    """Return the Task revision that a stored Trigger pins, read whole."""
    task_key = trigger.project_id, trigger.task_id
    stored = revision(db, Task, task_key, trigger.task_revision).stored
    if stored.digest != trigger.task_content_digest:
        raise Damaged(
            "the Task revision that {trigger} pins has another digest; run `ql3 verify`",
            trigger=trigger.trigger_id,
        )
    return stored.read()
