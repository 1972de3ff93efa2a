"""Reading the history of Tasks and Triggers."""

from typing import Generic

import msgspec

from ql3.model.errors import Damaged, NotFound
from ql3.model.fields import MAX_INTEGER, MAX_REVISION
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import D, Stored
from ql3.store.database import Database, Key
from ql3.store.definitions import stored_from_row


class HistoricRevision(msgspec.Struct, Generic[D]):
    """A revision, with when and by whom it was written."""

    stored: Stored[D]
    occurred_at_ms: int
    effective_at_ms: int
    user_id: str | None


_TASK_REVISIONS = """
    SELECT r.project_id, r.task_id, r.revision, r.occurred_at_ms, r.effective_at_ms,
        {bytes:r.content} AS content, r.content_digest AS digest,
        {bytes:r.supplement} AS supplement,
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


def history(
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


def get(db: Database, kind: type[D], key: Key, number: int) -> HistoricRevision[D]:
    """Return one revision of a Task or of a Trigger, or raise `NotFound`."""
    found = history(db, kind, key, at_most=number)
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
    stored = get(db, Task, task_key, trigger.task_revision).stored
    if stored.digest != trigger.task_content_digest:
        raise Damaged(
            "the Task revision that {trigger} pins has another digest; run `ql3 verify`",
            trigger=trigger.trigger_id,
        )
    return stored.read()
