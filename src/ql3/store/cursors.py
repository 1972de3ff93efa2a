"""Trigger cursors: finding what is due, and moving on from it."""

from collections.abc import Iterable
from typing import NamedTuple

from ql3.model.clock_steps import CLOCK_TOLERANCE_MS
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import Stored, TriggerHead
from ql3.store import skips
from ql3.store.database import Database, Key, columns

_CURRENT_PIN = """
    a.project_id = t.project_id AND a.task_id = t.task_id AND a.revision = t.task_revision AND a.enabled
    AND p.project_id = t.project_id AND NOT p.archived"""


class DueTrigger(NamedTuple):
    head: TriggerHead
    trigger: Stored[Trigger]
    task: Stored[Task]


def due(db: Database, now_ms: int, limit: int, offset: int = 0) -> list[DueTrigger]:
    """The first check of the fence: only Triggers that pin their Task's current, enabled head."""
    rows = db.query(
        f"""SELECT {columns(TriggerHead, "t")},
            {{utf8 r.content}}, r.content_digest, {{utf8 d.content}}, d.content_digest
        FROM triggers t {{by triggers_due}} CROSS JOIN tasks a CROSS JOIN projects p
            CROSS JOIN trigger_revisions r CROSS JOIN task_revisions d
        WHERE t.state = 'active' AND t.next_at_ms <= ? AND {_CURRENT_PIN}
            AND r.project_id = t.project_id AND r.trigger_id = t.trigger_id AND r.revision = t.revision
            AND d.project_id = a.project_id AND d.task_id = a.task_id AND d.revision = a.revision
        ORDER BY t.next_at_ms LIMIT ? OFFSET ?""",
        *(now_ms, limit, offset),
    )
    return [
        DueTrigger(
            TriggerHead(*row[:-4]),
            Stored(Trigger, (row[0], row[1], row[3]), *row[-4:-2]),
            Stored(Task, (row[0], row[2], row[4]), *row[-2:]),
        )
        for row in rows
    ]


def still_current(db: Database, candidates: list[DueTrigger]) -> list[DueTrigger]:
    """The second check of the fence. Call it with the Tasks' heads locked, in the admitting transaction."""
    rows = db.query(
        f"""SELECT t.project_id, t.trigger_id, t.revision, t.next_at_ms, t.settled_ms, a.revision, t.state
        FROM {{keys}} CROSS JOIN triggers t CROSS JOIN tasks a CROSS JOIN projects p
        WHERE t.project_id = k.project_id AND t.trigger_id = k.id AND {_CURRENT_PIN}""",
        [(head.project_id, head.trigger_id) for head, _, _ in candidates],
    )
    # In the statement, a test of the state would tempt PostgreSQL to walk the whole due index.
    current = {row[:-1] for row in rows if row[-1] == "active"}
    return [
        each
        for each in candidates
        if (
            *each.trigger.identity,
            each.head.next_at_ms,
            each.head.settled_ms,
            each.head.task_revision,
        )
        in current
    ]


def has_run(db: Database, head: TriggerHead, due_ms: int) -> bool:
    """Only a clock that stepped back brings a cursor to such a time."""
    sql = "SELECT 1 FROM runs WHERE project_id = ? AND trigger_id = ? AND scheduled_for_ms = ?"
    return bool(db.value(sql, head.project_id, head.trigger_id, due_ms))


def save(db: Database, heads: Iterable[TriggerHead]) -> None:
    rows = [
        (
            head.next_at_ms,
            head.settled_ms,
            head.skip_reason,
            head.skip_first_ms,
            head.project_id,
            head.trigger_id,
        )
        for head in heads
    ]
    db.update_rows(
        "triggers",
        "next_at_ms, settled_ms, skip_reason, skip_first_ms",
        "project_id, trigger_id",
        rows,
    )


def park(db: Database, heads: Iterable[TriggerHead]) -> None:
    """Take damaged Triggers out of the scheduler's way. Their cursors keep the time since when."""
    rows = [("damaged", head.project_id, head.trigger_id) for head in heads]
    db.update_rows("triggers", "state", "project_id, trigger_id", rows)


def next_due_ms(db: Database) -> int | None:
    sql = f"""SELECT t.next_at_ms FROM triggers t {{by triggers_due}} CROSS JOIN tasks a CROSS JOIN projects p
        WHERE t.state = 'active' AND t.next_at_ms >= 0 AND {_CURRENT_PIN} ORDER BY t.next_at_ms LIMIT 1"""
    found: int | None = db.value(sql)
    return found


def awaiting(db: Database, events: Iterable[Key]) -> list[TriggerHead]:
    """The active Triggers that wait for any of these (Project, event) pairs."""
    return db.select(
        TriggerHead,
        "FROM {keys} {join_keys triggers event triggers_awaiting} WHERE t.state = 'active'",
        list(set(events)),
    )


def arm(db: Database, heads: list[TriggerHead], now_ms: int) -> None:
    """Make Triggers due, because their event happened. A head may appear once for each time it did."""
    backlog = []
    for head in heads:
        if head.settled_ms > now_ms + CLOCK_TOLERANCE_MS:
            _restart_events(db, head, now_ms)
        # The due time is part of a Run's unique key, so two events never share one.
        head.settled_ms = due_ms = max(now_ms, head.settled_ms + 1)
        if head.next_at_ms is None:
            head.next_at_ms = due_ms
        else:
            if (
                head.skip_first_ms or 0
            ) < head.next_at_ms:  # The event that waits lies between the two.
                head.end_skip()
            backlog.append(head.skip("backlog", due_ms, due_ms))
    save(db, {id(head): head for head in heads}.values())
    skips.save(db, backlog)


def _restart_events(db: Database, head: TriggerHead, now_ms: int) -> None:
    """An event is due by whatever the clock shows. A boot job may be the very thing that sets it."""
    while has_run(db, head, now_ms):
        now_ms += 1
    head.end_skip()
    if head.next_at_ms is None:
        head.settled_ms = now_ms - 1
    else:
        head.settled_ms = head.next_at_ms = now_ms
