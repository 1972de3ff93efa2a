"""Trigger cursors: finding what is due, and moving on from it."""

from collections.abc import Iterable

import msgspec

from ql3.model.runs.run import UnfinishedRun
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import Stored, TriggerHead, TriggerState
from ql3.store.database import Database, Key, columns


class DueTrigger(msgspec.Struct, kw_only=True):
    """A Trigger as a scan found it, with its revision and the Task revision that it pins."""

    head: TriggerHead
    trigger: Stored[Trigger]
    task: Stored[Task]

    @property
    def task_key(self) -> Key:
        """Return the Project and the id of its Task."""
        return self.head.project_id, self.head.task_id


class _ScannedHead(TriggerHead):
    """A row of the scan: a Trigger's head, and after it the two revisions that it points to."""

    trigger_content: bytes
    trigger_digest: str
    task_content: bytes
    task_digest: str
    task_supplement: bytes | None


class _Position(msgspec.Struct, frozen=True):
    """What must not have changed since the scan, for a Trigger to be admitted."""

    project_id: str
    trigger_id: str
    revision: int
    state: TriggerState
    next_at_ms: int | None
    settled_ms: int


def due(db: Database, now_ms: int, limit: int, offset: int = 0) -> list[DueTrigger]:
    """Return the Triggers that are due, oldest first.

    This is the first check of the fence: each pins its Task's current, enabled head. A follower
    that waits its turn is passed over until the Run in its way has moved on.
    """
    rows = db.records(
        _ScannedHead,
        f"""
        SELECT {columns(TriggerHead, "t")},
            {{bytes:r.content}} AS trigger_content, r.content_digest AS trigger_digest,
            {{bytes:d.content}} AS task_content, d.content_digest AS task_digest,
            {{bytes:d.supplement}} AS task_supplement
        FROM triggers t {{index:triggers_due}}
        {{lookup: tasks a ON a.project_id = t.project_id AND a.task_id = t.task_id}}
        {{lookup: projects p ON p.project_id = t.project_id}}
        {{lookup: trigger_revisions r
            ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
                AND r.revision = t.revision}}
        {{lookup: task_revisions d
            ON d.project_id = t.project_id AND d.task_id = t.task_id
                AND d.revision = t.task_revision}}
        WHERE t.state = 'active' AND t.next_at_ms <= $now_ms
            AND a.revision = t.task_revision AND a.enabled AND NOT p.archived
            AND (t.behind_state IS NULL OR t.behind_state <> coalesce(
                (SELECT state FROM runs WHERE run_id = t.behind_run_id), 'expired'))
        ORDER BY t.next_at_ms LIMIT $limit OFFSET $offset
        """,
        now_ms=now_ms,
        limit=limit,
        offset=offset,
    )
    return [_due_trigger(row) for row in rows]


def parked(db: Database, after: Key, limit: int) -> list[DueTrigger]:
    """Return a page of the Triggers that some daemon could not read when they fell due."""
    after_project_id, after_trigger_id = after
    rows = db.records(
        _ScannedHead,
        f"""
        SELECT {columns(TriggerHead, "t")},
            {{bytes:r.content}} AS trigger_content, r.content_digest AS trigger_digest,
            {{bytes:d.content}} AS task_content, d.content_digest AS task_digest,
            {{bytes:d.supplement}} AS task_supplement
        FROM triggers t {{index:triggers_parked}}
        {{lookup: trigger_revisions r
            ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
                AND r.revision = t.revision}}
        {{lookup: task_revisions d
            ON d.project_id = t.project_id AND d.task_id = t.task_id
                AND d.revision = t.task_revision}}
        WHERE (t.state = 'damaged' OR t.state = 'unsupported')
            AND (t.project_id, t.trigger_id) > ($after_project_id, $after_trigger_id)
        ORDER BY t.project_id, t.trigger_id LIMIT $limit
        """,
        after_project_id=after_project_id,
        after_trigger_id=after_trigger_id,
        limit=limit,
    )
    return [_due_trigger(row) for row in rows]


def parked_count(db: Database) -> int:
    """Return how many Triggers are parked, in all Projects."""
    count: int = db.value(
        """
        SELECT count(*) FROM triggers {index:triggers_parked}
        WHERE state = 'damaged' OR state = 'unsupported'
        """
    )
    return count


def _due_trigger(row: _ScannedHead) -> DueTrigger:
    trigger_identity = row.project_id, row.trigger_id, row.revision
    task_identity = row.project_id, row.task_id, row.task_revision
    return DueTrigger(
        head=row,
        trigger=Stored(Trigger, trigger_identity, row.trigger_content, row.trigger_digest),
        task=Stored(Task, task_identity, row.task_content, row.task_digest, row.task_supplement),
    )


def still_current(db: Database, scanned: list[DueTrigger]) -> list[DueTrigger]:
    """Return those of the Triggers that are as the scan found them, and still pin the head.

    This is the second check of the fence. Call it in the admitting transaction, with the Tasks'
    heads locked.
    """
    positions = db.records(
        _Position,
        """
        SELECT t.project_id, t.trigger_id, t.revision, t.state, t.next_at_ms, t.settled_ms
        FROM {keys:triggers}
        {lookup: triggers t ON t.project_id = k.project_id AND t.trigger_id = k.id}
        {lookup: tasks a ON a.project_id = t.project_id AND a.task_id = t.task_id}
        {lookup: projects p ON p.project_id = t.project_id}
        WHERE a.revision = t.task_revision AND a.enabled AND NOT p.archived
        """,
        triggers=[(found.head.project_id, found.head.trigger_id) for found in scanned],
    )
    current = set(positions)
    return [found for found in scanned if _position_of(found.head) in current]


def _position_of(head: TriggerHead) -> _Position:
    return _Position(
        project_id=head.project_id,
        trigger_id=head.trigger_id,
        revision=head.revision,
        state=head.state,
        next_at_ms=head.next_at_ms,
        settled_ms=head.settled_ms,
    )


def times_with_runs(db: Database, heads: Iterable[TriggerHead]) -> dict[Key, list[int]]:
    """Return, in order, the times from each cursor on that have Runs, as after a clock step."""
    rows = db.rows(
        """
        SELECT t.project_id, t.trigger_id, r.scheduled_for_ms
        FROM {keys:triggers}
        {lookup: triggers t ON t.project_id = k.project_id AND t.trigger_id = k.id}
        {lookup: runs r
            ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id
                AND r.scheduled_for_ms >= t.next_at_ms}
        """,
        triggers=[(head.project_id, head.trigger_id) for head in heads],
    )
    times: dict[Key, list[int]] = {}
    for row in sorted(rows, key=lambda row: row["scheduled_for_ms"]):
        times.setdefault((row["project_id"], row["trigger_id"]), []).append(row["scheduled_for_ms"])
    return times


def save(db: Database, heads: Iterable[TriggerHead]) -> None:
    """Store the cursors of these Triggers."""
    db.update(
        "triggers",
        list(heads),
        columns=("next_at_ms", "settled_ms", "skip_reason", "skip_first_ms"),
        key=("project_id", "trigger_id"),
    )


def save_states(db: Database, heads: Iterable[TriggerHead]) -> None:
    """Store that Triggers were parked or resumed. A parked cursor keeps the time since when."""
    db.update("triggers", list(heads), columns=("state",), key=("project_id", "trigger_id"))


def hold(db: Database, head: TriggerHead, ahead: UnfinishedRun | None) -> None:
    """Keep the scan from a follower while a Run stays in its present state. None ends that."""
    db.execute(
        """
        UPDATE triggers SET behind_run_id = $run_id, behind_state = $state
        WHERE project_id = $project_id AND trigger_id = $trigger_id
        """,
        run_id=ahead.run_id if ahead else None,
        state=ahead.state if ahead else None,
        project_id=head.project_id,
        trigger_id=head.trigger_id,
    )


def reconsider(db: Database, head: TriggerHead) -> None:
    """Have the scan find a held follower once more, since a new event may go before the others."""
    db.execute(
        """
        UPDATE triggers SET behind_state = NULL
        WHERE project_id = $project_id AND trigger_id = $trigger_id
        """,
        project_id=head.project_id,
        trigger_id=head.trigger_id,
    )


def held_by(db: Database, head: TriggerHead) -> int | None:
    """Return the Run that a follower was last found to wait for."""
    run_id: int | None = db.value(
        """
        SELECT behind_run_id FROM triggers
        WHERE project_id = $project_id AND trigger_id = $trigger_id
        """,
        project_id=head.project_id,
        trigger_id=head.trigger_id,
    )
    return run_id


def count_coming(db: Database, *, now_ms: int, within_ms: int, limit: int) -> int:
    """Count the active Triggers that will soon fall due, up to a limit."""
    count: int = db.value(
        """
        SELECT count(*) FROM (
            SELECT 1 FROM triggers {index:triggers_due}
            WHERE state = 'active' AND next_at_ms > $now_ms AND next_at_ms <= $until_ms
            ORDER BY next_at_ms LIMIT $limit
        ) coming
        """,
        now_ms=now_ms,
        until_ms=now_ms + within_ms,
        limit=limit,
    )
    return count


def next_due_ms(db: Database) -> int | None:
    """Return the earliest cursor that the scan would find."""
    found: int | None = db.value(
        """
        SELECT t.next_at_ms
        FROM triggers t {index:triggers_due}
        {lookup: tasks a ON a.project_id = t.project_id AND a.task_id = t.task_id}
        {lookup: projects p ON p.project_id = t.project_id}
        WHERE t.state = 'active' AND t.next_at_ms >= 0
            AND a.revision = t.task_revision AND a.enabled AND NOT p.archived
            AND (t.behind_state IS NULL OR t.behind_state <> coalesce(
                (SELECT state FROM runs WHERE run_id = t.behind_run_id), 'expired'))
        ORDER BY t.next_at_ms LIMIT 1
        """
    )
    return found
