"""Makes Triggers due when their event happens: a boot, or the end of another Task's Run."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from ql3.model.clock_steps import CLOCK_TOLERANCE_MS
from ql3.model.runs.run import Run, Skip, SkipReason
from ql3.model.schedules.kinds.after import Ending
from ql3.model.schedules.kinds.boot import BOOT_EVENT
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, TriggerHead
from ql3.store import cursors, definitions, runs, skips
from ql3.store.database import Database, Key, from_row


def followers_of(db: Database, task_keys: Iterable[Key]) -> set[Key]:
    """Return the Tasks with a Trigger that waits for any of these Tasks to end."""
    return {(head.project_id, head.task_id) for head in _following(db, task_keys)}


def fire_followers(
    db: Database, ended: list[Run], *, locked_tasks: Collection[Key], now_ms: int
) -> None:
    """Make the Triggers due that wait for these Runs' Tasks to succeed or to fail."""
    runs_by_task: defaultdict[Key, list[Run]] = defaultdict(list)
    for run in ended:
        runs_by_task[run.task_key].append(run)
    firings: list[tuple[TriggerHead, Run | None]] = []
    for head in _following(db, runs_by_task):
        # A follower that is not locked was created after these Runs ended.
        if head.upstream_task_id and (head.project_id, head.task_id) in locked_tasks:
            upstream_runs = runs_by_task[head.project_id, head.upstream_task_id]
            firings += [(head, run) for run in upstream_runs if _ending(run) == head.event]
    _fire(db, firings, now_ms)


def fire_boot(db: Database, node_labels: Collection[str], now_ms: int) -> None:
    """Make the boot Triggers due, except those of Tasks that are bound to other nodes."""
    task_keys = {(head.project_id, head.task_id) for head in _awaiting_boot(db)}
    locked = definitions.lock_tasks(db, task_keys)
    ours = {
        key
        for key, task in definitions.tasks(db, locked).items()
        if _node_label(task) in (None, *node_labels)
    }
    heads = [head for head in _awaiting_boot(db) if (head.project_id, head.task_id) in ours]
    _fire(db, [(head, None) for head in heads], now_ms)


def awaiting(db: Database, project_id: str, limit: int) -> list[CurrentTrigger]:
    """Return the active ones among a Project's first Triggers that wait for an event."""
    trigger_ids = db.values(
        """
        SELECT trigger_id FROM triggers {index:triggers_awaiting}
        WHERE project_id = $project_id AND event IS NOT NULL
        ORDER BY upstream_task_id
        LIMIT $limit
        """,
        project_id=project_id,
        limit=limit,
    )
    found = definitions.triggers(db, [(project_id, trigger_id) for trigger_id in trigger_ids])
    return [trigger for trigger in found.values() if trigger.head.state == "active"]


def _ending(run: Run) -> Ending:
    return "success" if run.state == "succeeded" else "failure"


def _node_label(current: CurrentTask) -> str | None:
    task = current.stored.intact()
    return task.spec.config.get("node") if task else None


def _following(db: Database, task_keys: Iterable[Key]) -> list[TriggerHead]:
    """Return the Triggers that wait for any of these Tasks to end.

    Parked ones count, so that an end is on record when a daemon takes them up again.
    """
    rows = db.rows(
        """
        SELECT t.*
        FROM {keys:tasks}
        {lookup: triggers t {index:triggers_awaiting}
            ON t.project_id = k.project_id AND t.upstream_task_id = k.id AND t.event IS NOT NULL}
        WHERE t.state = 'active' OR t.state = 'damaged' OR t.state = 'unsupported'
        """,
        tasks=list(set(task_keys)),
    )
    return [from_row(TriggerHead, row) for row in rows]


def _awaiting_boot(db: Database) -> list[TriggerHead]:
    """Return the active boot Triggers of all Projects."""
    rows = db.rows(
        """
        SELECT t.*
        FROM triggers t {index:triggers_awaiting}
        WHERE t.event = $event AND t.state = 'active'
        """,
        event=BOOT_EVENT,
    )
    return [from_row(TriggerHead, row) for row in rows]


def _fire(db: Database, firings: list[tuple[TriggerHead, Run | None]], now_ms: int) -> None:
    """Set each Trigger's cursor. An event that finds another still waiting becomes a Skip."""
    backlog: list[Skip] = []
    for head, parent in firings:
        if head.settled_ms > now_ms + CLOCK_TOLERANCE_MS:
            _return_to_present(db, head, now_ms)
        # The time is part of a Run's unique key, so two events never share one.
        fired_at_ms = max(now_ms, head.settled_ms + 1)
        head.settled_ms = fired_at_ms
        if head.next_at_ms is None:
            head.next_at_ms = fired_at_ms
            _remember_parent(db, head, parent)
            continue
        if (head.skip_first_ms or 0) < head.next_at_ms:
            head.end_skip()  # The event that waits lies between that Skip and this one.
        backlog.append(head.skip(_reason_to_skip(head), fired_at_ms, fired_at_ms))
    cursors.save(db, {id(head): head for head, _ in firings}.values())
    skips.save(db, backlog)


def _reason_to_skip(head: TriggerHead) -> SkipReason:
    """Return why the event before this one still waits."""
    match head.state:
        case "damaged" | "unsupported":
            return head.state
    return "backlog"


def _remember_parent(db: Database, head: TriggerHead, parent: Run | None) -> None:
    """Keep, beside the cursor, the Run that the one to be admitted will follow."""
    db.execute(
        """
        UPDATE triggers SET parent_run_id = $parent_run_id
        WHERE project_id = $project_id AND trigger_id = $trigger_id
        """,
        parent_run_id=parent.run_id if parent else None,
        project_id=head.project_id,
        trigger_id=head.trigger_id,
    )


def _return_to_present(db: Database, head: TriggerHead, now_ms: int) -> None:
    """Take back a cursor from the future. A boot job may be the very thing that sets the clock."""
    while runs.exists_for_firing(db, (head.project_id, head.trigger_id), now_ms):
        now_ms += 1
    head.end_skip()
    if head.next_at_ms is None:
        head.settled_ms = now_ms - 1
    else:
        head.settled_ms = now_ms
        head.next_at_ms = now_ms
