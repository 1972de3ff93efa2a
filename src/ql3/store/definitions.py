"""Reading Tasks and Triggers. Content comes as `Stored`, which opens only if its digest holds."""

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from ql3.model.errors import NotFound
from ql3.model.fields import PAGE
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

TriggersByTask = defaultdict[Key, list[CurrentTrigger]]

_TASK_HEAD = columns(TaskHead, "t")
_TRIGGER_HEAD = columns(TriggerHead, "t")


def stored_from_row(kind: type[D], row: NamedRow) -> Stored[D]:
    """Return the revision that a row holds.

    Its columns are project_id, task_id or trigger_id, revision, content (as bytes) and digest.
    A Task's has supplement (as bytes) too.
    """
    id_column = "task_id" if kind is Task else "trigger_id"
    return Stored(
        kind=kind,
        identity=(row["project_id"], row[id_column], row["revision"]),
        content=row["content"],
        digest=row["digest"],
        supplement=row["supplement"] if kind is Task else None,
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
        SELECT {_TASK_HEAD}, {{bytes:r.content}} AS content, r.content_digest AS digest,
            {{bytes:r.supplement}} AS supplement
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
        raise no_such_task(task_id)
    return current


def no_such_task(task_id: str) -> NotFound:
    """Return the error for an id that no Task has."""
    return NotFound("there is no Task {task}; see `ql3 task list`", task=task_id)


def tasks_in_order(db: Database, project_id: str, task_ids: Iterable[str]) -> list[CurrentTask]:
    """Return those of a Project's Tasks that exist, in id order."""
    found = tasks(db, [(project_id, task_id) for task_id in task_ids])
    return [found[key] for key in sorted(found)]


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


def save_favorites(db: Database, heads: list[TaskHead]) -> None:
    """Store whether Tasks are favorites. The caller holds their locks."""
    db.update("tasks", heads, columns=("favorite",), key=("project_id", "task_id"))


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


def triggers_of(db: Database, task_keys: Iterable[Key]) -> TriggersByTask:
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
