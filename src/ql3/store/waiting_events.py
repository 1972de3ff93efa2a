"""Each follower's queue: the ends of upstream Runs that wait for a Run of their own.

A follower's cursor is the time of the oldest of them. A caller that writes holds its Task's head.
"""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from ql3.model.runs.run import Followed, Skip, SkipReason
from ql3.model.tasks.heads import TriggerHead
from ql3.store import cursors, runs
from ql3.store.database import Database, Key, columns

MAX_EVENTS = 1000
"""How many may wait for one Trigger. A further one is a Skip."""
CROWD = 16
"""A Backfill waits while so many do, which leaves room for those that are due today."""


class WaitingEvent(msgspec.Struct, kw_only=True):
    """All that a follower's Run needs of its parent, which history may lose meanwhile."""

    project_id: str
    trigger_id: str
    fired_at_ms: int
    task_id: str
    """The follower."""
    due_at_ms: int
    backfill_id: int | None
    followed: str | None
    """As JSON. Release 0.1.0 did not record it."""

    def parent(self) -> Followed | None:
        """Return the Run whose end this is, unless that was not recorded or is damaged."""
        try:
            return msgspec.json.decode(self.followed, type=Followed) if self.followed else None
        except msgspec.MsgspecError:
            return None

    @property
    def is_damaged(self) -> bool:
        """Whether its parent was recorded, and cannot be read."""
        return self.followed is not None and self.parent() is None

    @property
    def parent_run_id(self) -> int | None:
        """Return the id of its parent."""
        parent = self.parent()
        return parent.run_id if parent else None

    def skip(self, head: TriggerHead, reason: SkipReason) -> Skip:
        """Return a Skip for this event alone, since Runs may lie between it and another."""
        head.end_skip()
        skip = head.skip(reason, self.fired_at_ms, self.fired_at_ms)
        head.end_skip()
        return skip


class Line(msgspec.Struct, kw_only=True):
    """The queue of one Trigger, in brief."""

    task_id: str
    behind_run_id: int | None
    overflowed_ms: int | None
    """When it last had no room, if some of the events that filled it still wait."""
    length: int
    since_ms: int | None
    """When the oldest came that is not a Backfill's."""


def add(db: Database, events: list[WaitingEvent]) -> None:
    """Queue events."""
    db.insert("waiting_events", events)


def counts(db: Database, heads: Iterable[TriggerHead]) -> defaultdict[Key, int]:
    """Count the events that wait for each of these Triggers."""
    keys = [head.key for head in heads if head.is_follower and head.next_at_ms is not None]
    found: defaultdict[Key, int] = defaultdict(int)
    if not keys:
        return found
    rows = db.rows(
        """
        SELECT k.project_id, k.id, (
            SELECT count(*) FROM waiting_events e
            WHERE e.project_id = k.project_id AND e.trigger_id = k.id
        ) AS events
        FROM {keys:triggers}
        """,
        triggers=keys,
    )
    for row in rows:
        found[row["project_id"], row["id"]] = row["events"]
    return found


def front(db: Database, head: TriggerHead) -> list[WaitingEvent]:
    """Return the two events whose turn comes first. Those of Backfills yield to all others."""
    return db.records(
        WaitingEvent,
        f"""
        SELECT {columns(WaitingEvent)} FROM waiting_events
        WHERE project_id = $project_id AND trigger_id = $trigger_id
        ORDER BY backfill_id IS NOT NULL, fired_at_ms LIMIT 2
        """,
        project_id=head.project_id,
        trigger_id=head.trigger_id,
    )


def remove(db: Database, event: WaitingEvent) -> None:
    """Take an event that has its Run off the queue."""
    db.execute(
        """
        DELETE FROM waiting_events
        WHERE project_id = $project_id AND trigger_id = $trigger_id AND fired_at_ms = $fired_at_ms
        """,
        project_id=event.project_id,
        trigger_id=event.trigger_id,
        fired_at_ms=event.fired_at_ms,
    )


def oldest_ms(db: Database, head: TriggerHead) -> int | None:
    """Return when the oldest of a Trigger's events came."""
    found: int | None = db.value(
        """
        SELECT min(fired_at_ms) FROM waiting_events
        WHERE project_id = $project_id AND trigger_id = $trigger_id
        """,
        project_id=head.project_id,
        trigger_id=head.trigger_id,
    )
    return found


def of_trigger(db: Database, head: TriggerHead) -> list[WaitingEvent]:
    """Return the events that wait for a Trigger, oldest first."""
    if not head.is_follower or head.next_at_ms is None:
        return []
    return db.records(
        WaitingEvent,
        f"""
        SELECT {columns(WaitingEvent)} FROM waiting_events
        WHERE project_id = $project_id AND trigger_id = $trigger_id
        ORDER BY fired_at_ms
        """,
        project_id=head.project_id,
        trigger_id=head.trigger_id,
    )


def of_task(db: Database, task_key: Key) -> list[WaitingEvent]:
    """Return the events that wait for any of a Task's Triggers, by due time."""
    project_id, task_id = task_key
    return db.records(
        WaitingEvent,
        f"""
        SELECT {columns(WaitingEvent, "e")}
        FROM triggers t {{index:triggers_of_task}}
        {{lookup: waiting_events e ON e.project_id = t.project_id AND e.trigger_id = t.trigger_id}}
        WHERE t.project_id = $project_id AND t.task_id = $task_id
        ORDER BY e.due_at_ms
        """,
        project_id=project_id,
        task_id=task_id,
    )


def count_of_backfill(db: Database, project_id: str, backfill_id: int) -> int:
    """Count the events that a Backfill's Runs have left waiting, anywhere down their chains."""
    count: int = db.value(
        """
        SELECT count(*) FROM waiting_events
        WHERE project_id = $project_id AND backfill_id = $backfill_id
        """,
        project_id=project_id,
        backfill_id=backfill_id,
    )
    return count


def crowded_tasks(db: Database, project_id: str) -> set[Key]:
    """Return a Project's Tasks that have a Trigger with a crowd of events."""
    task_ids = db.values(
        """
        SELECT task_id FROM waiting_events
        WHERE project_id = $project_id
        GROUP BY trigger_id, task_id
        HAVING count(*) >= $crowd
        """,
        project_id=project_id,
        crowd=CROWD,
    )
    return {(project_id, task_id) for task_id in task_ids}


def lines(db: Database, project_id: str) -> list[Line]:
    """Return the queues of a Project that are not empty, by Task."""
    return db.records(
        Line,
        """
        SELECT t.task_id, t.behind_run_id, e.length, e.since_ms, (
            SELECT max(s.last_ms) FROM skips s
            WHERE s.project_id = t.project_id AND s.trigger_id = t.trigger_id
                AND s.first_ms >= t.next_at_ms AND s.reason = 'overflow'
        ) AS overflowed_ms
        FROM (
            SELECT trigger_id, count(*) AS length,
                min(CASE WHEN backfill_id IS NULL THEN fired_at_ms END) AS since_ms
            FROM waiting_events
            WHERE project_id = $project_id
            GROUP BY trigger_id
        ) e
        {lookup: triggers t ON t.project_id = $project_id AND t.trigger_id = e.trigger_id}
        ORDER BY t.task_id
        """,
        project_id=project_id,
    )


def triggers_with_events(db: Database) -> list[Key]:
    """Return the Triggers of all Projects for which events wait."""
    rows = db.rows("SELECT DISTINCT project_id, trigger_id FROM waiting_events")
    return [(row["project_id"], row["trigger_id"]) for row in rows]


def give_up(db: Database, head: TriggerHead, reason: SkipReason) -> list[Skip]:
    """Empty a follower's queue, and return a Skip for each event. The caller saves the head."""
    events = of_trigger(db, head)
    if not events:
        return []
    _clear(db, head)
    cursors.hold(db, head, ahead=None)
    head.next_at_ms = None
    match head.state:
        case "damaged" | "unsupported":
            reason = head.state
    return [event.skip(head, reason) for event in events]


def bring_to_present(db: Database, head: TriggerHead, now_ms: int) -> None:
    """Give the events that a clock which ran ahead has dated the next free times, in order."""
    events = of_trigger(db, head)
    if not events:
        return
    free_ms = now_ms
    for event in events:
        if event.fired_at_ms >= now_ms:
            event.fired_at_ms = runs.free_firing_ms(db, head.key, free_ms)
            free_ms = event.fired_at_ms + 1
    _clear(db, head)
    add(db, events)
    head.next_at_ms = events[0].fired_at_ms
    head.settled_ms = max(now_ms, events[-1].fired_at_ms)


def _clear(db: Database, head: TriggerHead) -> None:
    db.execute(
        "DELETE FROM waiting_events WHERE project_id = $project_id AND trigger_id = $trigger_id",
        project_id=head.project_id,
        trigger_id=head.trigger_id,
    )
